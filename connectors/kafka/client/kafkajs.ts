// Every use of kafkajs's internals, which is why its version is pinned. It gives us connections, version
// negotiation, SASL and the group's requests. Its consumer is left out: that cannot wait for a drain
// before it rejoins, commits in whatever generation is current, and polls when it is paused.
import type { Socket } from 'node:net';
import type * as kafkajs from 'kafkajs';
import assignerProtocol from 'kafkajs/src/consumer/assignerProtocol.js';
import Connection from 'kafkajs/src/network/connection.js';
import Encoder from 'kafkajs/src/protocol/encoder.js';
import errors from 'kafkajs/src/protocol/error.js';
import apiKeys from 'kafkajs/src/protocol/requests/apiKeys.js';
import protocol from 'kafkajs/src/protocol/requests/index.js';
import type { Log } from '../../../src/plugin.ts';
import type { BrokerAddress } from '../options.ts';
import type { RawRequest, Requests } from './requests.ts';

interface Exchange {
  request: { apiKey: number; apiVersion: number; encode(): Promise<unknown> };
  response: { decode(bytes: Buffer): Promise<unknown>; parse(decoded: unknown): Promise<unknown> };
}

type Versions = Record<number, { minVersion: number; maxVersion: number } | undefined>;

interface InnerConnection {
  requestQueue: { pending: unknown[]; scheduleCheckPendingRequests(): void };
  /** Zero for a login that lasts. */
  sessionLifetime: { toNumber(): number };
  connect(): Promise<void>;
  setVersions(versions: Versions): void;
  setSupportAuthenticationProtocol(supported: boolean): void;
  authenticate(): Promise<void>;
  send(exchange: Exchange): Promise<unknown>;
}

const MAX_LOGIN_MARGIN_MS = 10_000;

const { requests, lookup } = protocol;

export const { MemberMetadata, MemberAssignment }: typeof kafkajs.AssignerProtocol = assignerProtocol;

export const errorOfCode: (code: number) => Error = errors.createErrorFromCode;

/** The protocol's name for an error that a broker answered with, such as `NOT_COORDINATOR`. */
export function errorName(error: unknown): string | undefined {
  return (error as { type?: string } | undefined)?.type;
}

export interface ConnectionSettings {
  readonly clientId: string;
  readonly sasl: kafkajs.SASLOptions | kafkajs.Mechanism | undefined;
  readonly log: Log;
}

/** Kafka's protocol over a socket that is already being opened. */
export class KafkajsConnection {
  /** The broker's last refusal. kafkajs hides it in an error that a broken socket also gives. */
  loginRefusal: Error | undefined;
  private readonly inner: InnerConnection;
  private versions: Versions = {};

  constructor(address: BrokerAddress, socket: Socket, { clientId, sasl, log }: ConnectionSettings) {
    this.inner = new Connection({
      ...address,
      clientId,
      sasl,
      logger: quietLogger(log),
      // Deadlines are the caller's, for kafkajs would check them ten times a second.
      enforceRequestTimeout: false,
      connectionTimeout: 2 ** 31 - 1,
      socketFactory: ({ onConnect }: { onConnect(): void }): Socket =>
        socket.once('encrypted' in socket ? 'secureConnect' : 'connect', onConnect),
    });
    this.stopIdleTimer();
    this.noteLoginRefusals();
    this.scaleLoginMargin();
  }

  connect(): Promise<void> {
    return this.inner.connect();
  }

  async negotiate(): Promise<void> {
    const { apiVersions } = (await this.inner.send(requests.ApiVersions.protocol({ version: 0 })())) as {
      apiVersions: { apiKey: number; minVersion: number; maxVersion: number }[];
    };
    this.versions = Object.fromEntries(apiVersions.map((api) => [api.apiKey, api]));
    this.inner.setVersions(this.versions);
    this.inner.setSupportAuthenticationProtocol(true);
  }

  /** Does nothing without SASL, or while the last login is still good. */
  logIn(): Promise<void> {
    return this.inner.authenticate();
  }

  supports({ apiKey, apiVersion }: RawRequest): boolean {
    const range = this.versions[apiKey];
    return range !== undefined && range.minVersion <= apiVersion && apiVersion <= range.maxVersion;
  }

  /** With `unchecked`, error codes are left in the response instead of being thrown. */
  async send<Name extends keyof Requests>(
    name: Name,
    fields: Requests[Name]['request'],
    unchecked = false,
  ): Promise<Requests[Name]['response']> {
    const { request, response }: Exchange = lookup(this.versions)(apiKeys[name], requests[name])(fields);
    const parse = unchecked ? unchanged : response.parse;
    return (await this.inner.send({ request, response: { decode: response.decode, parse } })) as never;
  }

  async sendRaw({ apiKey, apiVersion, body }: RawRequest): Promise<Buffer> {
    const request = {
      apiKey,
      apiVersion,
      encode: async (): Promise<unknown> => new Encoder().writeBuffer(body),
    };
    return (await this.inner.send({ request, response: { decode: unchanged, parse: unchanged } })) as Buffer;
  }

  /** With nothing queued, kafkajs sets a negative timeout again and again: 1 ms each, and a warning on Node 24. */
  private stopIdleTimer(): void {
    const queue = this.inner.requestQueue;
    const schedule = queue.scheduleCheckPendingRequests.bind(queue);
    queue.scheduleCheckPendingRequests = (): void => {
      if (queue.pending.length > 0) schedule();
    };
  }

  /** Its fixed margin renews a short login before every request, which brokers refuse. */
  private scaleLoginMargin(): void {
    Object.defineProperty(this.inner, 'reauthenticationThreshold', {
      get: () => Math.min(MAX_LOGIN_MARGIN_MS, Math.floor(this.inner.sessionLifetime.toNumber() / 5)),
    });
  }

  private noteLoginRefusals(): void {
    const send = this.inner.send.bind(this.inner);
    this.inner.send = (exchange): Promise<unknown> =>
      send(exchange).catch((error) => {
        const isLogin = [apiKeys.SaslHandshake, apiKeys.SaslAuthenticate].includes(exchange.request.apiKey);
        if (isLogin && errorName(error)) this.loginRefusal = error;
        throw error;
      });
  }
}

async function unchanged<Value>(value: Value): Promise<Value> {
  return value;
}

/** Whatever kafkajs logs as an error it also throws, and its debug lines hold whole responses. */
function quietLogger(log: Log): Omit<kafkajs.Logger, 'setLogLevel' | 'namespace'> & { namespace(): unknown } {
  const write = (message: string): void => log.debug(`kafkajs: ${message}`);
  const logger = {
    error: write,
    warn: write,
    info: write,
    debug(): void {},
    namespace: (): unknown => logger,
  };
  return logger;
}
