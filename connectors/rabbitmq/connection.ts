import type { Channel, ChannelModel, SocketOptions } from 'amqplib';
import { BridgeError } from '../../src/plugin.ts';
import type { Address } from '../common/address.ts';
import { CONNECT_TIMEOUT_MS } from '../common/network-errors.ts';
import { closeGracefully, follow, unlessAborted } from '../common/waiting.ts';
import { connectionLost, handshakeError } from './errors.ts';
import { FrameReader } from './frames.ts';
import type { RabbitMqOptions } from './options.ts';

/** While deliveries are left waiting, Node still wakes up for each packet until it holds this much. */
const STREAM_BYTES = 4096;

/** One connection, which never reconnects: a delivery tag means something only on its own channel. */
export class AmqpConnection {
  readonly frames: FrameReader;
  /** Aborts when the connection fails or the caller's signal aborts. */
  readonly ended: AbortSignal;
  /** Resolves if the connection fails. */
  readonly failed: Promise<void>;
  failure: BridgeError | undefined;
  private readonly channels: Set<Channel> = new Set();
  private readonly unfollow: () => void;

  /** Connects to the first address that answers. */
  static async open(options: RabbitMqOptions, signal: AbortSignal): Promise<AmqpConnection> {
    const failures: BridgeError[] = [];
    for (const address of options.url) {
      const socket = new AbortController();
      try {
        const model = await unlessAborted(dial(address, options, socket.signal), signal);
        return new AmqpConnection(model, address, socket, signal);
      } catch (error) {
        socket.abort();
        signal.throwIfAborted();
        const failure = handshakeError(error, address);
        if (!failure.retry) throw failure;
        failures.push(failure);
      }
    }
    const [{ code, cause }] = failures;
    throw new BridgeError(code, failures.map(({ message }) => message).join(' '), { retry: true, cause });
  }

  private constructor(
    private readonly model: ChannelModel,
    readonly address: Address,
    private readonly socket: AbortController,
    signal: AbortSignal,
  ) {
    const ending = new AbortController();
    this.frames = new FrameReader(model);
    this.ended = ending.signal;
    this.unfollow = follow(signal, ending);
    this.failed = new Promise((resolve) => {
      const fail = (error?: Error): void => {
        this.failure ??= connectionLost(error ?? 'it was closed', address);
        ending.abort(this.failure);
        resolve();
      };
      model.on('error', fail).on('close', fail);
    });
  }

  /** The broker's version, such as `4.2.5`. */
  get version(): string {
    return String(this.model.connection.serverProperties.version);
  }

  async channel(): Promise<Channel> {
    const channel = await unlessAborted(this.model.createChannel(), this.ended);
    this.channels.add(channel);
    // The request that caused an error is rejected with it too.
    return channel.on('error', () => {}).on('close', () => this.channels.delete(channel));
  }

  /** Makes requests on a channel of their own, because a refusal closes the channel. */
  async request<Answer>(send: (channel: Channel) => Promise<Answer>): Promise<Answer> {
    const channel = await this.channel();
    const answer = await unlessAborted(send(channel), this.ended);
    await unlessAborted(channel.close(), this.ended);
    return answer;
  }

  async close(): Promise<void> {
    this.unfollow();
    this.frames.resume();
    if (!this.failure) {
      await closeGracefully(async () => {
        // Channels first, or the connection's close could overtake their last acknowledgements.
        await Promise.all([...this.channels].map((channel) => channel.close()));
        await this.model.close();
      });
    }
    this.socket.abort();
  }
}

async function dial(address: Address, options: RabbitMqOptions, signal: AbortSignal): Promise<ChannelModel> {
  const { connect, credentials } = await import('amqplib');
  const url = new URL(address.url);
  if (!url.searchParams.has('heartbeat')) url.searchParams.set('heartbeat', String(options.heartbeat / 1000));
  const username = options.username ?? address.username ?? 'guest';
  const password = options.password ?? address.password ?? (username === 'guest' ? 'guest' : '');
  const socketOptions: SocketOptions & { signal: AbortSignal; highWaterMark: number } = {
    ...options.tls,
    credentials:
      options.mechanism === 'external' ? credentials.external() : credentials.plain(username, password),
    clientProperties: { connection_name: `dh-bridge ${options.queue}` },
    noDelay: true,
    highWaterMark: STREAM_BYTES,
    timeout: CONNECT_TIMEOUT_MS,
    signal,
  };
  // A failure before the caller listens must not be an unhandled event.
  return (await connect(url.href, socketOptions)).on('error', () => {});
}
