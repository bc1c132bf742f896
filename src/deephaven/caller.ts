import {
  type Client,
  type ClientDuplexStream,
  type ClientUnaryCall,
  Metadata,
  type StatusObject,
  status,
} from '@grpc/grpc-js';
import { CallError, disconnected } from './errors.ts';
import type { DeephavenOptions } from './options.ts';
import { type MethodName, method, type RequestOf, type ResponseOf } from './protocol.ts';

export const NO_TIME_LIMIT = Number.POSITIVE_INFINITY;

export interface Limits {
  /** How long the call may make no progress. Absent means the `timeout` option. */
  readonly timeout?: number;
  readonly signal?: AbortSignal;
}

interface Progress {
  /** Rejects unless the call ends with OK. */
  readonly finished: Promise<void>;
  /** Starts the time limit afresh. */
  touch(): void;
}

export interface Put extends Progress {
  readonly stream: ClientDuplexStream<Buffer, unknown>;
}

/** Makes calls with one session's token, which the server replaces from time to time. */
export class Caller {
  private readonly options: DeephavenOptions;
  private channel: Client;
  private authorization: string;
  private readonly running = new Set<(reason: unknown) => void>();
  private stopped = false;
  /** Whether the server has opened a session for these calls. */
  hasToken = false;
  /** The quickest answer so far, which a busy server does not distort for long. */
  roundTripMs = Number.POSITIVE_INFINITY;

  constructor(channel: Client, options: DeephavenOptions, credentials: string) {
    this.channel = channel;
    this.options = options;
    this.authorization = credentials;
  }

  async call<Name extends MethodName>(
    name: Name,
    request: RequestOf<Name>,
    limits: Limits = {},
  ): Promise<ResponseOf<Name>> {
    this.assertUsable(limits);
    return this.unary(name, request, limits);
  }

  async *stream<Name extends MethodName>(
    name: Name,
    request: RequestOf<Name>,
    limits: Limits = {},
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
  put(channel: Client = this.channel): Put {
    this.assertUsable({});
    const { path, decode } = method('DoPut');
    const stream = channel.makeBidiStreamRequest(path, (bytes: Buffer) => bytes, decode, this.headers());
    return { stream: stream.resume(), ...this.follow('DoPut', stream, {}) };
  }

  /** Fails the calls under way, and all later ones. */
  stop(): void {
    this.stopped = true;
    for (const abandon of this.running) abandon(disconnected());
  }

  /** Ends the session on the server, which its token can do over any connection. */
  protected async logOut(channel: Client, limits: Limits): Promise<void> {
    this.channel = channel;
    await this.unary('CloseSession', {}, limits);
  }

  private async unary<Name extends MethodName>(
    name: Name,
    request: RequestOf<Name>,
    limits: Limits,
  ): Promise<ResponseOf<Name>> {
    const { path, encode, decode } = method(name);
    let response: ResponseOf<Name> | undefined;
    const call = this.channel.makeUnaryRequest(path, encode, decode, request, this.headers(), (_, value) => {
      response = value;
    });
    const began = performance.now();
    await this.follow(name, call, limits).finished;
    this.roundTripMs = Math.min(this.roundTripMs, performance.now() - began);
    if (!response) throw this.failure(name, status.INTERNAL, 'the answer was empty');
    return response;
  }

  private follow(name: MethodName, call: ClientUnaryCall, limits: Limits): Progress {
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

  private assertUsable({ signal }: Limits): void {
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
    // Errors keep their trailers, and errors get logged.
    received.remove('authorization');
  }
}
