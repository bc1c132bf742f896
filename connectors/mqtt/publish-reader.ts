import type { IPublishPacket } from 'mqtt';
import { VarintReader } from './varint.ts';

const PUBLISH = 3;
const Flag = { Retain: 0b0001, Qos1: 0b0010, Qos2: 0b0100, Duplicate: 0b1000 } as const;
/** A longer packet that is split between chunks is left to mqtt.js, which joins its pieces only once. */
const MOST_HELD_BYTES = 16 * 2 ** 10;

export interface PublishReceiver {
  isReady(): boolean;
  receive(packet: IPublishPacket): void;
}

/**
 * Reads plain PUBLISH packets off the socket's chunks, since mqtt.js takes longer to parse and dispatch one than the
 * bridge needs for all else. Every other packet goes to mqtt.js, and to keep the order so does each that comes
 * before mqtt.js has caught up.
 */
export class PublishReader {
  /** Packets that were passed on, and that mqtt.js has not reached yet. */
  private unread: number = 0;
  /** The start of a packet that the last chunk ended in. */
  private held: Buffer | undefined;
  /** How much is still to come of a packet that is being passed on. */
  private bytesToPass: number = 0;
  private readonly varint: VarintReader = new VarintReader();

  constructor(
    private readonly version: 4 | 5,
    private readonly receiver: PublishReceiver,
  ) {}

  /** Call it for each packet that mqtt.js has read. */
  noteRead(): void {
    this.unread--;
  }

  /** Gives the bytes that mqtt.js is to see in place of this chunk. */
  filter(chunk: Buffer): Buffer {
    const { varint, receiver } = this;
    const bytes = this.held ? Buffer.concat([this.held, chunk]) : chunk;
    this.held = undefined;
    let passFrom = 0;
    let at = this.bytesToPass;
    while (at < bytes.length) {
      const length = varint.read(bytes, at + 1);
      const end = varint.end + length;
      if (length < 0 || (end > bytes.length && length <= MOST_HELD_BYTES)) {
        this.held = bytes.subarray(at);
        this.bytesToPass = 0;
        return bytes.subarray(passFrom, at);
      }
      const mayTake = this.unread === 0 && end <= bytes.length && receiver.isReady();
      const packet = mayTake ? this.plainPublish(bytes[at], bytes, varint.end, end) : undefined;
      if (packet) {
        receiver.receive(packet);
        passFrom = end;
      } else {
        this.unread++;
      }
      at = end;
    }
    this.bytesToPass = at - bytes.length;
    return bytes.subarray(passFrom);
  }

  /** Undefined for another kind of packet, and for a PUBLISH with properties, of QoS 2 or cut short. */
  private plainPublish(
    header: number,
    bytes: Buffer,
    start: number,
    end: number,
  ): IPublishPacket | undefined {
    const topicStart = start + 2;
    if (header >> 4 !== PUBLISH || header & Flag.Qos2 || topicStart > end) return undefined;
    const qos = header & Flag.Qos1 ? 1 : 0;
    const topicEnd = topicStart + bytes.readUInt16BE(start);
    const idEnd = topicEnd + 2 * qos;
    const payloadStart = this.version === 5 ? idEnd + 1 : idEnd;
    if (payloadStart > end || (this.version === 5 && bytes[idEnd] !== 0)) return undefined;
    return {
      cmd: 'publish',
      retain: (header & Flag.Retain) !== 0,
      qos,
      dup: (header & Flag.Duplicate) !== 0,
      length: end - start,
      topic: bytes.toString('utf8', topicStart, topicEnd),
      payload: bytes.subarray(payloadStart, end),
      messageId: qos === 1 ? bytes.readUInt16BE(topicEnd) : undefined,
    };
  }
}
