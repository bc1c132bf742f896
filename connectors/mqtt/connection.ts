import { randomBytes } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import type { Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import type {
  IClientOptions,
  IClientSubscribeOptions,
  IConnackPacket,
  IPublishPacket,
  MqttClient,
} from 'mqtt';
import { BridgeError } from '../../src/plugin.ts';
import { CONNECT_TIMEOUT_MS } from '../common/network-errors.ts';
import { closeGracefully, follow, unlessAborted } from '../common/waiting.ts';
import {
  connectionLost,
  disconnectError,
  handshakeError,
  oneSessionPerUser,
  qosRefused,
  subscriptionRefused,
  VERSION_REFUSED,
} from './errors.ts';
import type { MqttOptions } from './options.ts';
import type { Omission, PayloadFile } from './payload-file.ts';
import { PayloadLimiter } from './payload-limiter.ts';
import { PublishReader } from './publish-reader.ts';

type Library = typeof import('mqtt');

/** Handed an error, mqtt.js goes on to the next packet without sending a PUBACK. It has no other way. */
const WITHHOLD_PUBACK = new Error('acknowledged later');

const NO_SUBSCRIPTION_EXISTED = 0x11;
const NOT_AUTHORIZED = 0x87;
const TOPIC_FILTER_INVALID = 0x8f;
const LARGEST_PACKET_BYTES = 2 ** 28 + 5;
/** How long a peer that has closed its socket gets to answer a write with a reset. */
const RESET_WAIT_MS = 1000;

/** When an MQTT 5 broker answers a SUBSCRIBE with its retained messages. On 3.1.1 it always does. */
export const RetainHandling = { Always: 0, IfNew: 1, Never: 2 } as const;

export interface Publish extends IPublishPacket {
  /** Set if the payload was left out. */
  omission?: Omission;
}

export interface ReadLimits {
  /** For `readAhead`. */
  readonly bufferBytes: number;
  readonly payloadBytes: number;
  /** Takes a larger payload. */
  openFile(topic: string, bytes: number): PayloadFile;
}

/** One connection, which never reconnects: a PUBACK means something only where its message arrived. */
export class Connection {
  readonly version: 4 | 5;
  /** Aborts when the connection fails or the caller's signal aborts. */
  readonly ended: AbortSignal;
  failure: BridgeError | undefined;
  connack: IConnackPacket | undefined;
  /** Whether the broker ended the connection, and said that it was for something that this client may not do. */
  wasForbidden: boolean = false;
  private readonly client: MqttClient;
  private readonly ending: AbortController = new AbortController();
  /** Unlike `ending`, it lets the pipeline drain after the caller's signal has aborted. */
  private readonly closing: AbortController = new AbortController();
  private readonly limiter: PayloadLimiter;
  private publishes: number = 0;
  /** What `readAhead` has taken off the socket. */
  private readonly early: Publish[] = [];
  private earlyBytes: number = 0;
  /** For each PINGREQ that has no answer yet, whoever waits for it. */
  private readonly pings: ((() => void) | undefined)[] = [];
  private readonly unfollow: () => void;
  private onPublish: ((packet: Publish) => void) | undefined;
  private paused: boolean = true;
  /** The callback that mqtt.js is waiting for during a pause. Until it is called, the socket is not read. */
  private proceed: (() => void) | undefined;
  private heardLately: boolean = false;
  private keepAlive: NodeJS.Timeout | undefined;

  /** Resumes the session `client_id`. It is paused until `read`. */
  static resume(
    options: MqttOptions,
    limits: ReadLimits,
    window: number,
    signal: AbortSignal,
  ): Promise<Connection> {
    const properties = { receiveMaximum: window, sessionExpiryInterval: options.session_expiry };
    return Connection.open(
      options,
      limits,
      { clientId: options.client_id, clean: false, properties },
      signal,
    );
  }

  /** Connects under another id, in a session that ends with the connection. */
  static async openTemporary(
    options: MqttOptions,
    limits: ReadLimits,
    signal: AbortSignal,
  ): Promise<Connection> {
    const clientId = `${options.client_id}-${randomBytes(3).toString('hex')}`;
    // Some brokers name a session after its user. There a clean start would erase the bridge's messages.
    const trial = await Connection.resume({ ...options, client_id: clientId }, limits, 1, signal);
    await trial.close();
    if (trial.connack?.sessionPresent) throw oneSessionPerUser(options);
    return Connection.open(options, limits, { clientId, clean: true }, signal);
  }

  private static async open(
    options: MqttOptions,
    limits: ReadLimits,
    session: IClientOptions,
    signal: AbortSignal,
  ): Promise<Connection> {
    const library = (await import('mqtt')).default as unknown as Library;
    const attempt = (protocolVersion: 4 | 5): Promise<Connection> =>
      new Connection(library, options, limits, { ...session, protocolVersion }, signal).connected();
    return attempt(options.version ?? 5).catch((error: unknown) => {
      if (options.version || !(error instanceof BridgeError) || error.code !== VERSION_REFUSED) throw error;
      return attempt(4);
    });
  }

  private constructor(
    private readonly library: Library,
    private readonly options: MqttOptions,
    private readonly limits: ReadLimits,
    session: IClientOptions,
    signal: AbortSignal,
  ) {
    this.version = session.protocolVersion as 4 | 5;
    this.ended = this.ending.signal;
    // Each subscription under way listens to it.
    setMaxListeners(0, this.ended);
    this.client = library.connect({ ...clientOptions(options), ...session });
    this.unfollow = follow(signal, this.ending);
    this.client.handleMessage = (packet, done): void => this.handle(packet, done);
    this.client.on('error', (error) => this.fail(error));
    this.client.stream.on('error', (error: Error) => this.fail(error));
    this.client.on('close', () => this.fail(new Error('the connection was closed')));
    this.client.on('disconnect', ({ reasonCode = 0 }) => {
      this.wasForbidden = reasonCode === NOT_AUTHORIZED || reasonCode === TOPIC_FILTER_INVALID;
      this.fail(disconnectError(reasonCode, this.words(reasonCode), options));
    });
    this.client.on('packetsend', ({ cmd }) => cmd === 'pingreq' && this.pings.push(undefined));
    this.client.on('packetreceive', ({ cmd }) => cmd === 'pingresp' && this.pings.shift()?.());
    (this.client.stream as Partial<Socket>).setNoDelay?.(true);
    this.limiter = new PayloadLimiter(this.version, limits.payloadBytes, limits.openFile);
    this.filterInput();
  }

  /** Whether `readAhead` met more than it could keep. Only a new connection gets those messages again. */
  get hasDropped(): boolean {
    return this.earlyBytes > this.limits.bufferBytes;
  }

  /** Awaits an answer that may lie behind messages, before `read`, and keeps those for it. */
  readAhead<Answer>(answer: Promise<Answer>): Promise<Answer> {
    this.onPublish = (packet): void => {
      this.earlyBytes += packet.length ?? 0;
      if (!this.hasDropped) this.early.push(packet);
    };
    this.resume();
    return answer.finally(() => this.pause());
  }

  /** Starts the flow of messages, or with no handler discards it. Nothing is acknowledged by itself. */
  read(onPublish?: (packet: Publish) => void): void {
    this.onPublish = onPublish;
    this.paused = false;
    for (const packet of this.early.splice(0)) this.onPublish?.(packet);
    if (!this.paused) this.resume();
  }

  /** Passes on no more messages and aborts `ended`. Those that were passed on can still be acknowledged. */
  stopReading(): void {
    this.onPublish = undefined;
    this.ending.abort();
  }

  pause(): void {
    this.paused = true;
  }

  resume(): void {
    const { proceed } = this;
    this.paused = false;
    this.proceed = undefined;
    proceed?.();
  }

  write(packets: Buffer): void {
    if (!this.failure && this.client.stream.writable) this.client.stream.write(packets);
  }

  /** Resolves once all that the broker sent before its answer has been read. */
  ping(signal: AbortSignal): Promise<void> {
    const answer = new Promise<void>((resolve) => {
      const unanswered = this.pings.length;
      this.client.sendPing();
      if (this.pings.length > unanswered) this.pings[unanswered] = resolve;
    });
    return unlessAborted(answer, signal);
  }

  /** Rejects unless the broker still serves this connection. */
  async confirm(): Promise<void> {
    const { signal } = this.closing;
    const answered = this.ping(signal).then(() => true);
    while (!(await Promise.race([answered, sleep(RESET_WAIT_MS, false)]))) {
      if (!this.proceed) continue;
      // The answer lies behind messages that there is no room for, but after a reset the next write fails.
      this.client.sendPing();
      await sleep(RESET_WAIT_MS / 10, undefined, { signal });
      return;
    }
  }

  async subscribe(filter: string, how: Partial<IClientSubscribeOptions> = {}): Promise<void> {
    const { qos = this.options.qos } = how;
    const answer = new Promise<number | undefined>((resolve) => {
      this.client.subscribe(filter, { ...how, qos }, (_error, _grants, packet) => {
        resolve(packet?.granted[0] as number | undefined);
      });
    });
    const granted = await unlessAborted(answer, this.ended);
    if (granted === undefined) throw this.fail(new Error(`it ended while subscribing to "${filter}"`));
    if (granted >= 0x80) throw subscriptionRefused(filter, this.words(granted), this.options);
    if (granted < qos) throw qosRefused(filter, this.options);
  }

  /** False if an MQTT 5 broker says that there was no such subscription. */
  async unsubscribe(filter: string): Promise<boolean> {
    const answer = await unlessAborted(this.client.unsubscribeAsync(filter), this.ended);
    return answer?.cmd !== 'unsuback' || answer.granted?.[0] !== NO_SUBSCRIPTION_EXISTED;
  }

  async close(): Promise<void> {
    this.unfollow();
    this.ending.abort();
    this.closing.abort();
    clearInterval(this.keepAlive);
    // Closing a socket with unread bytes resets it, which could take the last PUBACKs along.
    this.read();
    if (this.connack && !this.failure) await closeGracefully(() => this.client.endAsync());
    this.client.stream.destroy();
    this.limiter.close();
  }

  private async connected(): Promise<Connection> {
    try {
      const connack = new Promise<IConnackPacket>((resolve) => this.client.once('connect', resolve));
      this.connack = await unlessAborted(connack, this.ended);
    } catch (error) {
      await this.close();
      throw error;
    }
    const seconds = this.client.keepalive || this.options.keep_alive;
    this.keepAlive = setInterval(() => this.stayAlive(), (seconds * 1000) / 3);
    return this;
  }

  /** mqtt.js builds its own socket and pipes it to its parser, so the way in between is the socket's `push`. */
  private filterInput(): void {
    const { stream } = this.client;
    const push = stream.push.bind(stream);
    const reader = new PublishReader(this.version, {
      isReady: (): boolean => !this.paused && !this.proceed,
      receive: (packet): void => this.deliver(packet),
    });
    this.client.on('packetreceive', () => reader.noteRead());
    stream.push = (chunk: Buffer | null): boolean => {
      if (chunk === null) return push(null);
      const bytes = reader.filter(this.limiter.filter(chunk));
      this.heardLately ||= this.limiter.isWithinPacket;
      return bytes.length === 0 || push(bytes);
    };
  }

  private handle(packet: Publish, done: (error?: Error) => void): void {
    if (this.paused) {
      this.proceed = (): void => this.handle(packet, done);
      return;
    }
    this.deliver(packet);
    done(packet.qos === 1 ? WITHHOLD_PUBACK : undefined);
  }

  private deliver(packet: Publish): void {
    this.heardLately = true;
    const { omissions } = this.limiter;
    this.publishes++;
    if (omissions.size > 0) {
      packet.omission = omissions.get(this.publishes);
      omissions.delete(this.publishes);
    }
    this.onPublish?.(packet);
  }

  /** The answer to a ping waits behind every unread message, and mqtt.js would take that for a dead broker. */
  private stayAlive(): void {
    if (this.failure || !(this.heardLately || this.proceed)) return;
    this.heardLately = false;
    this.client.sendPing();
    this.client.reschedulePing(true);
  }

  private fail(error: Error): BridgeError {
    const explain = this.connack ? connectionLost : handshakeError;
    const failure = this.failure ?? (error instanceof BridgeError ? error : explain(error, this.options));
    this.failure = failure;
    this.ending.abort(failure);
    this.closing.abort(failure);
    return failure;
  }

  private words(reason: number): string {
    return (this.library.ReasonCodes as Record<number, string>)[reason] || `code ${reason}`;
  }
}

function clientOptions({ url: address, tls, ...options }: MqttOptions): IClientOptions {
  const { protocol, hostname, pathname, search } = address.url;
  return {
    ...tls,
    // By default a larger frame would end the connection, again at each redelivery.
    wsOptions: { ...tls, maxPayload: LARGEST_PACKET_BYTES },
    protocol: protocol.slice(0, -1) as IClientOptions['protocol'],
    hostname: protocol.startsWith('ws') ? hostname : address.host,
    port: address.port,
    path: pathname + search,
    username: options.username ?? address.username,
    password: options.password ?? address.password,
    keepalive: options.keep_alive,
    connectTimeout: CONNECT_TIMEOUT_MS,
    reconnectPeriod: 0,
    resubscribe: false,
    // The cache would allocate 65,536 buffers for the few packets that mqtt.js writes here.
    writeCache: false,
    // Its own logger is called a dozen times for each message, even when it is off.
    log: (): void => {},
  };
}
