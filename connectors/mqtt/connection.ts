import { randomBytes } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import type { Socket } from 'node:net';
import type { IClientOptions, IConnackPacket, IPublishPacket, MqttClient } from 'mqtt';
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

type Library = typeof import('mqtt');

/** Handed an error, mqtt.js goes on to the next packet without sending a PUBACK. It has no other way. */
const WITHHOLD_PUBACK = new Error('acknowledged later');

/** Retained messages come only with a subscription that the session does not have yet. */
const RETAINED_ONCE = 1;

/** One connection, which never reconnects: a PUBACK means something only where its message arrived. */
export class Connection {
  readonly version: 4 | 5;
  /** Aborts when the connection fails or the caller's signal aborts. */
  readonly ended: AbortSignal;
  failure: BridgeError | undefined;
  greeting: IConnackPacket | undefined;
  private readonly options: MqttOptions;
  private readonly library: Library;
  private readonly client: MqttClient;
  private readonly ending: AbortController = new AbortController();
  private readonly unfollow: () => void;
  private onPublish: ((packet: IPublishPacket) => void) | undefined;
  private paused: boolean = true;
  /** Lets mqtt.js go on. While it is held the socket is not read. */
  private proceed: (() => void) | undefined;
  private heardLately: boolean = false;
  private keepAlive: NodeJS.Timeout | undefined;

  /** Resumes the session `client_id`. It is paused until `read`. */
  static resume(options: MqttOptions, window: number, signal: AbortSignal): Promise<Connection> {
    const properties = { receiveMaximum: window, sessionExpiryInterval: options.session_expiry };
    return Connection.open(options, { clientId: options.client_id, clean: false, properties }, signal);
  }

  /** Connects under another id, in a session that ends with the connection. */
  static async visit(options: MqttOptions, signal: AbortSignal): Promise<Connection> {
    const clientId = `${options.client_id}-${randomBytes(3).toString('hex')}`;
    // Some brokers name a session after its user. There a clean start would erase the bridge's messages.
    const trial = await Connection.resume({ ...options, client_id: clientId }, 1, signal);
    await trial.close();
    if (trial.greeting?.sessionPresent) throw oneSessionPerUser(options);
    return Connection.open(options, { clientId, clean: true }, signal);
  }

  private static async open(
    options: MqttOptions,
    session: IClientOptions,
    signal: AbortSignal,
  ): Promise<Connection> {
    const library = (await import('mqtt')).default as unknown as Library;
    const attempt = (protocolVersion: 4 | 5): Promise<Connection> =>
      new Connection(library, options, { ...session, protocolVersion }, signal).greeted();
    return attempt(options.version ?? 5).catch((error: unknown) => {
      if (options.version || !(error instanceof BridgeError) || error.code !== VERSION_REFUSED) throw error;
      return attempt(4);
    });
  }

  private constructor(library: Library, options: MqttOptions, session: IClientOptions, signal: AbortSignal) {
    this.library = library;
    this.options = options;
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
      this.fail(disconnectError(reasonCode, this.words(reasonCode), options));
    });
    (this.client.stream as Partial<Socket>).setNoDelay?.(true);
  }

  /** Starts the flow of messages, or with no handler discards it. Nothing is acknowledged by itself. */
  read(onPublish?: (packet: IPublishPacket) => void): void {
    this.onPublish = onPublish;
    this.resume();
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

  async subscribe(filter: string): Promise<void> {
    const { qos } = this.options;
    const answer = new Promise<number | undefined>((resolve) => {
      this.client.subscribe(filter, { qos, rh: RETAINED_ONCE }, (_error, _grants, packet) => {
        resolve(packet?.granted[0] as number | undefined);
      });
    });
    const granted = await unlessAborted(answer, this.ended);
    if (granted === undefined) throw this.fail(new Error(`it ended while subscribing to "${filter}"`));
    if (granted >= 0x80) throw subscriptionRefused(filter, this.words(granted), this.options);
    if (granted < qos) throw qosRefused(filter, this.options);
  }

  async unsubscribe(filter: string): Promise<void> {
    await unlessAborted(this.client.unsubscribeAsync(filter), this.ended);
  }

  async close(): Promise<void> {
    this.unfollow();
    this.ending.abort();
    clearInterval(this.keepAlive);
    // Closing a socket with unread bytes resets it, which could take the last PUBACKs along.
    this.read();
    if (this.greeting && !this.failure) await closeGracefully(() => this.client.endAsync());
    this.client.stream.destroy();
  }

  private async greeted(): Promise<Connection> {
    try {
      const greeting = new Promise<IConnackPacket>((resolve) => this.client.once('connect', resolve));
      this.greeting = await unlessAborted(greeting, this.ended);
    } catch (error) {
      await this.close();
      throw error;
    }
    const seconds = this.client.keepalive || this.options.keep_alive;
    this.keepAlive = setInterval(() => this.stayAlive(), (seconds * 1000) / 3);
    return this;
  }

  private handle(packet: IPublishPacket, done: (error?: Error) => void): void {
    if (this.paused) {
      this.proceed = (): void => this.handle(packet, done);
      return;
    }
    this.heardLately = true;
    this.onPublish?.(packet);
    done(packet.qos === 1 ? WITHHOLD_PUBACK : undefined);
  }

  /** The answer to a ping waits behind every unread message, and mqtt.js would take that for a dead broker. */
  private stayAlive(): void {
    if (this.failure || !(this.heardLately || this.proceed)) return;
    this.heardLately = false;
    this.client.sendPing();
    this.client.reschedulePing(true);
  }

  private fail(error: Error): BridgeError {
    const explain = this.greeting ? connectionLost : handshakeError;
    const failure = this.failure ?? (error instanceof BridgeError ? error : explain(error, this.options));
    this.failure = failure;
    this.ending.abort(failure);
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
    wsOptions: { ...tls },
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
