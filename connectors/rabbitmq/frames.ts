// The one place that reaches inside amqplib, which is pinned for that reason.
import type { Readable } from 'node:stream';
import type { Channel, ChannelModel } from 'amqplib';
import { type Delivery, DeliveryParser } from './delivery.ts';

/** A frame is its type, channel and size, then its payload, and then this byte. */
const FRAME_END = 0xce;
const CHANNEL_AT = 1;
const SIZE_AT = 3;
const PAYLOAD_AT = 7;
const COALESCE_MS = 8;

interface Internals {
  readonly unparsed: { readonly bytes: Buffer; keepOnly(rest: Buffer): void };
  readonly stream: Readable;
  /** Gives the next frame. After reading more bytes it calls itself. */
  recvFrame(): object | false;
}

/**
 * Adds what amqplib lacks: a way to stop reading, and deliveries that stay where they were read. Its own parser
 * rounds the 64-bit values of headers, and makes a dozen Buffers for each message.
 */
export class FrameReader {
  /**
   * Whether deliveries may wait a few milliseconds, to be read together. The broker sends a handful at a time,
   * and waking up for each handful costs both sides more than the messages do.
   */
  mayCoalesce: () => boolean = () => false;
  private readonly internals: Internals;
  /** By channel number. */
  private readonly parsers: Map<number, DeliveryParser> = new Map();
  private paused: boolean = false;
  private isCoalescing: boolean = false;
  /** Since the stream was last found empty. */
  private bytesRead: number = 0;

  constructor(model: ChannelModel) {
    const internals = model.connection as unknown as Internals;
    const receive = internals.recvFrame.bind(internals);
    this.internals = internals;
    internals.recvFrame = (): object | false => {
      if (this.isCoalescing) return false;
      this.readDeliveries();
      if (this.paused) return false;
      const frame = receive();
      if (frame === false) this.coalesce();
      return frame;
    };
  }

  /** Takes all of the channel's deliveries, so that the callback of `consume` hears only of a cancellation. */
  onDelivery(channel: Channel, take: (delivery: Delivery) => void): void {
    const { ch: number } = channel as unknown as { ch: number };
    this.parsers.set(number, new DeliveryParser(take));
    channel.on('close', () => this.parsers.delete(number));
  }

  pause(): void {
    this.paused = true;
  }

  resume(): void {
    if (!this.paused) return;
    this.paused = false;
    // Not at once, because the caller may be inside `readDeliveries`.
    queueMicrotask(() => this.internals.stream.emit('readable'));
  }

  private coalesce(): void {
    const { stream } = this.internals;
    // A stream that was full may have left more in the socket.
    const wasShort = this.bytesRead > 0 && this.bytesRead < stream.readableHighWaterMark;
    this.bytesRead = 0;
    if (!wasShort || !this.mayCoalesce()) return;
    this.isCoalescing = true;
    setTimeout(() => {
      this.isCoalescing = false;
      stream.emit('readable');
    }, COALESCE_MS);
  }

  /** Stops at the first frame that is incomplete, malformed or about something else, which is amqplib's to handle. */
  private readDeliveries(): void {
    const { unparsed } = this.internals;
    const { bytes } = unparsed;
    const { length } = bytes;
    let at = 0;
    while (!this.paused && at + PAYLOAD_AT < length) {
      const start = at + PAYLOAD_AT;
      const end = start + bytes.readUInt32BE(at + SIZE_AT);
      if (end >= length || bytes[end] !== FRAME_END) break;
      if (!this.parsers.get(bytes.readUInt16BE(at + CHANNEL_AT))?.accept(bytes[at], bytes, start, end)) break;
      at = end + 1;
    }
    this.bytesRead += at;
    if (at > 0) unparsed.keepOnly(bytes.subarray(at));
  }
}
