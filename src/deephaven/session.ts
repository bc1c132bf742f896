import {
  type Client,
  type ClientDuplexStream,
  type ClientUnaryCall,
  Metadata,
  type StatusObject,
  status,
} from '@grpc/grpc-js';
import { BridgeError } from '../core/errors.ts';
import { ChannelPool } from './channel.ts';
import { CallError, disconnected, hasStatus } from './errors.ts';
import type { DeephavenOptions } from './options.ts';
import {
  exportTicket,
  type MethodName,
  method,
  type RequestOf,
  type ResponseOf,
  type TableDescription,
  type Ticket,
} from './protocol.ts';

export const NO_TIME_LIMIT = Number.POSITIVE_INFINITY;
const DEFAULT_TOKEN_LIFE_MS = 300_000;

/** By the server's URL, for all sessions. One that begins while the process is busy would take that for network delay. */
const quickestAnswersMs = new Map<string, number>();

export interface CallLimits {
  /** How long the call may make no progress. Absent means the `timeout` option. */
  readonly timeout?: number;
  readonly signal?: AbortSignal;
}

interface RunningCall {
  /** Rejects unless the call ends with OK. */
  readonly finished: Promise<void>;
  /** Starts the time limit afresh. */
  touch(): void;
}

/** An object on the server that lives until it is released. Only its own session can name it. */
export interface Export {
  readonly session: DeephavenSession;
  readonly id: number;
  readonly ticket: Ticket;
  /** Idempotent, and never rejects. */
  release(): Promise<void>;
}

/** One login: the calls made with its token, which the server replaces from time to time, and its exports. */
export class DeephavenSession {
  /** Whether the server has opened a session for these calls. */
  hasToken = false;
  /** The server keeps a stub of each export until the session ends. */
  exportsMade = 0;
  /** A newer session took its place while the connection was sound. */
  wasRotated = false;
  readonly uploadChannels: ChannelPool;
  private readonly running = new Set<(reason: unknown) => void>();
  private stopped = false;
  private holds = 0;
  private onIdle: (() => void) | undefined;
  private keepAlive: NodeJS.Timeout | undefined;

  constructor(
    private channel: Client,
    private readonly options: DeephavenOptions,
    /** The credentials at first, and then the latest token. */
    private authorization: string,
  ) {
    this.uploadChannels = new ChannelPool(options);
  }

  /** The server's quickest answer so far, which is the closest to the network's own delay. */
  get roundTripMs(): number {
    return quickestAnswersMs.get(this.options.url) ?? Number.POSITIVE_INFINITY;
  }

  async logIn(): Promise<void> {
    const { values } = await this.call('GetConfigurationConstants', {});
    if (!this.hasToken) {
      const message =
        'Deephaven sent no session token; let the proxy pass the authorization header both ways';
      throw new BridgeError('NO_SESSION_TOKEN', message, { retry: true });
    }
    const tokenLife = Number(values['http.session.durationMs']?.text) || DEFAULT_TOKEN_LIFE_MS;
    // If the session is lost all the same, the next real call says so.
    const ping = (): unknown => this.call('GetConfigurationConstants', {}).catch(() => {});
    this.keepAlive = setInterval(ping, Math.min(tokenLife, DEFAULT_TOKEN_LIFE_MS) / 4).unref();
  }

  async call<Name extends MethodName>(
    name: Name,
    request: RequestOf<Name>,
    limits: CallLimits = {},
  ): Promise<ResponseOf<Name>> {
    this.assertUsable(limits);
    return this.unary(name, request, limits);
  }

  async *stream<Name extends MethodName>(
    name: Name,
    request: RequestOf<Name>,
    limits: CallLimits = {},
  ): AsyncGenerator<ResponseOf<Name>> {
    this.assertUsable(limits);
    const { path, encode, decode } = method(name);
    const call = this.channel.makeServerStreamRequest(path, encode, decode, request, this.headers());
    const { finished, touch } = this.follow(name, call, limits);
    try {
      for await (const response of call) {
        touch();
        yield response;
        touch();
      }
    } catch (error) {
      // The status says more than the stream's own error.
      await finished;
      throw error;
    } finally {
      call.cancel();
    }
    await finished;
  }

  /** Starts a DoPut, whose messages the caller encodes. */
  put(
    channel: Client = this.channel,
  ): RunningCall & { readonly stream: ClientDuplexStream<Buffer, unknown> } {
    this.assertUsable({});
    const { path, decode } = method('DoPut');
    const stream = channel.makeBidiStreamRequest(path, (bytes: Buffer) => bytes, decode, this.headers());
    return { stream: stream.resume(), ...this.follow('DoPut', stream, {}) };
  }

  /** Keeps the session from being replaced until the returned function is called, once. */
  hold(): () => void {
    this.holds++;
    return (): void => {
      if (--this.holds === 0) this.onIdle?.();
    };
  }

  /** Makes an export with `define`. If that fails, none is left behind. */
  async export(define: (target: Export) => Promise<unknown>): Promise<Export> {
    const letGo = this.hold();
    const id = ++this.exportsMade;
    const ticket = exportTicket(id);
    let released: Promise<void> | undefined;
    // A Release that fails needs no second try: closing the session frees everything.
    const release = (): Promise<void> =>
      (released ??= this.call('Release', { id: ticket }).then(letGo, letGo));
    const target = { session: this, id, ticket, release };
    try {
      await define(target);
    } catch (error) {
      void release();
      throw error;
    }
    return target;
  }

  /** Makes an export that lasts as long as the session, and does not keep that from being replaced. */
  async exportForGood(define: (ticket: Ticket) => Promise<unknown>): Promise<Ticket> {
    const ticket = exportTicket(++this.exportsMade);
    await define(ticket);
    return ticket;
  }

  async lookUp(ticket: Ticket): Promise<TableDescription | 'missing' | 'no table'> {
    try {
      return await this.call('GetExportedTableCreationResponse', ticket);
    } catch (error) {
      if (hasStatus(error, status.NOT_FOUND)) return 'missing';
      if (hasStatus(error, status.FAILED_PRECONDITION)) return 'no table';
      throw error;
    }
  }

  whenIdle(listener: () => void): void {
    if (this.holds === 0) listener();
    else this.onIdle = listener;
  }

  /** Fails the calls under way, and all later ones. */
  stop(): void {
    this.stopped = true;
    this.onIdle = undefined;
    clearInterval(this.keepAlive);
    for (const abandon of this.running) abandon(disconnected());
    this.uploadChannels.close();
  }

  /** Once this resolves, no write of this session can start any more. Its token can close it over any channel. */
  async close(channel: Client, limits: CallLimits = {}): Promise<void> {
    this.stop();
    if (!this.hasToken) return;
    this.channel = channel;
    try {
      await this.unary('CloseSession', {}, limits);
    } catch (error) {
      if (!hasStatus(error, status.UNAUTHENTICATED)) throw error;
    }
  }

  private async unary<Name extends MethodName>(
    name: Name,
    request: RequestOf<Name>,
    limits: CallLimits,
  ): Promise<ResponseOf<Name>> {
    const { path, encode, decode } = method(name);
    let response: ResponseOf<Name> | undefined;
    const call = this.channel.makeUnaryRequest(path, encode, decode, request, this.headers(), (_, value) => {
      response = value;
    });
    const began = performance.now();
    await this.follow(name, call, limits).finished;
    quickestAnswersMs.set(this.options.url, Math.min(this.roundTripMs, performance.now() - began));
    if (!response) throw this.failure(name, status.INTERNAL, 'the answer was empty');
    return response;
  }

  private follow(name: MethodName, call: ClientUnaryCall, limits: CallLimits): RunningCall {
    const { timeout = this.options.timeout, signal } = limits;
    let timer: NodeJS.Timeout | undefined;
    const finished = new Promise<void>((resolve, reject) => {
      const abandon = (reason: unknown): void => {
        reject(reason);
        call.cancel();
      };
      const abort = (): void => abandon(signal?.reason);
      if (timeout !== NO_TIME_LIMIT) {
        timer = setTimeout(() => abandon(this.failure(name, status.DEADLINE_EXCEEDED, '')), timeout);
      }
      this.running.add(abandon);
      signal?.addEventListener('abort', abort);
      call.on('error', () => {});
      call.on('metadata', (headers: Metadata) => this.takeToken(headers));
      call.on('status', (ended: StatusObject) => {
        clearTimeout(timer);
        timer = undefined;
        this.running.delete(abandon);
        signal?.removeEventListener('abort', abort);
        this.takeToken(ended.metadata);
        if (ended.code === status.OK) resolve();
        else reject(new CallError(name, this.options.url, ended));
      });
    });
    // A stream may fail before its owner gets round to waiting for it.
    finished.catch(() => {});
    return { finished, touch: (): unknown => timer?.refresh() };
  }

  private failure(name: MethodName, code: status, details: string): CallError {
    return new CallError(name, this.options.url, { code, details, metadata: new Metadata() });
  }

  private assertUsable({ signal }: CallLimits): void {
    if (this.stopped) throw disconnected();
    signal?.throwIfAborted();
  }

  private headers(): Metadata {
    const headers = new Metadata();
    for (const [name, value] of Object.entries(this.options.headers ?? {})) headers.set(name, value);
    headers.set('authorization', this.authorization);
    return headers;
  }

  private takeToken(received: Metadata): void {
    const [token] = received.get('authorization');
    if (typeof token !== 'string') return;
    this.authorization = token;
    this.hasToken = true;
    // A CallError keeps the trailers, and the token must not reach the log through it.
    received.remove('authorization');
  }
}
