import type { TlsSettings } from '../../../src/plugin.ts';
import type { BrokerAddress } from '../options.ts';
import { type ConnectStage, explainLinkFailure, explainRefusal } from './diagnosis.ts';
import { type ConnectionSettings, errorName, KafkajsConnection } from './kafkajs.ts';
import type { RawRequest, Requests } from './requests.ts';
import { BrokerSocket } from './socket.ts';
import { WireWriter } from './wire.ts';

const MAX_CONNECT_MS = 10_000;

export interface LinkSettings extends ConnectionSettings {
  readonly tls: TlsSettings | undefined;
  readonly requestTimeoutMs: number;
}

/** One connection to one broker. It opens at once, and is never opened again after it has closed. */
export class Link {
  readonly ready: Promise<void>;
  private readonly wire: BrokerSocket;
  private readonly connection: KafkajsConnection;
  /** The calls under way, each with the timer that ends the link if the broker stays silent. */
  private readonly calls = new Map<NodeJS.Timeout, (error: unknown) => void>();
  private stage: ConnectStage = 'connecting';
  private failure: unknown;

  /** `advertised` says that the address came from the cluster, not from the user. */
  constructor(
    private readonly address: BrokerAddress,
    private readonly advertised: boolean,
    private readonly settings: LinkSettings,
  ) {
    this.wire = new BrokerSocket(address, settings.tls);
    this.wire.socket.on('error', (error) => this.close(error));
    this.wire.socket.on('end', () => {
      // During a TLS handshake, Node follows this with an error that says more.
      if (this.stage !== 'connecting') this.close(new Error('the connection was closed'));
    });
    this.wire.onActivity = (): void => {
      for (const timer of this.calls.keys()) timer.refresh();
    };
    this.connection = new KafkajsConnection(address, this.wire.socket, settings);
    this.ready = this.guard(Math.min(settings.requestTimeoutMs, MAX_CONNECT_MS), () => this.open());
    this.ready.catch((error) => this.close(error));
  }

  get isClosed(): boolean {
    return this.failure !== undefined;
  }

  supports(request: RawRequest): boolean {
    return this.connection.supports(request);
  }

  /** `waitMs` is how long the broker may hold the request on purpose. */
  send<Name extends keyof Requests>(
    name: Name,
    fields: Requests[Name]['request'],
    { unchecked = false, waitMs = 0 } = {},
  ): Promise<Requests[Name]['response']> {
    return this.call(waitMs, () => this.connection.send(name, fields, unchecked));
  }

  sendRaw(request: RawRequest): Promise<Buffer> {
    return this.call(0, () => this.connection.sendRaw(request));
  }

  /** Reads the response into `buffer` without a copy. The link may carry nothing else meanwhile. */
  sendDirect({ apiKey, apiVersion, body }: RawRequest, buffer: Buffer, waitMs: number): Promise<Buffer> {
    const correlationId = 0;
    const header = new WireWriter().int16(apiKey).int16(apiVersion).int32(correlationId);
    const headerBytes = header.string(this.settings.clientId).finish();
    const size = new WireWriter().int32(headerBytes.length + body.length).finish();
    return this.call(waitMs, async () => {
      await this.connection.logIn();
      const response = await this.wire.exchange(Buffer.concat([size, headerBytes, body]), buffer);
      return response.subarray(Int32Array.BYTES_PER_ELEMENT);
    });
  }

  /** Calls under way reject at once. */
  close(cause: unknown = new Error('the connection was given up')): void {
    if (this.isClosed) return;
    const { address, advertised, settings, stage } = this;
    const refusal = this.connection.loginRefusal;
    const { greeting } = this.wire;
    this.failure = explainLinkFailure({ cause, refusal, stage, greeting, address, advertised, settings });
    for (const reject of this.calls.values()) reject(this.failure);
    // Only an error makes kafkajs clear its timers.
    this.wire.socket.destroy(new Error('closed'));
  }

  private async open(): Promise<void> {
    await this.connection.connect();
    this.stage = 'greeting';
    await this.connection.negotiate();
    this.stage = 'login';
    await this.connection.logIn();
    this.stage = 'first request';
  }

  private async call<Result>(waitMs: number, work: () => Promise<Result>): Promise<Result> {
    await this.ready;
    const result = await this.guard(this.settings.requestTimeoutMs + waitMs, work);
    this.stage = 'working';
    return result;
  }

  /** An error code in a response leaves the link open. Any other failure closes it. */
  private guard<Result>(silenceMs: number, work: () => Promise<Result>): Promise<Result> {
    if (this.isClosed) return Promise.reject(this.failure);
    const timer = setTimeout(() => this.close(new Error(`no answer in ${silenceMs / 1000} s`)), silenceMs);
    return new Promise<Result>((resolve, reject) => {
      this.calls.set(timer, reject);
      work().then(resolve, (error) => {
        if (errorName(error) && !this.connection.loginRefusal) reject(explainRefusal(error));
        else this.close(error);
      });
    }).finally(() => {
      clearTimeout(timer);
      this.calls.delete(timer);
    });
  }
}
