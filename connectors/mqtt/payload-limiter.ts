import type { Omission, PayloadFile } from './payload-file.ts';
import { VarintReader, varintBytes } from './varint.ts';

const PUBLISH = 3;
const QOS_BITS = 0b110;
/** Room for the longest topic and for properties. */
const HEAD_BYTES = 256 * 2 ** 10;

interface LargePublish {
  /** The same packet with an empty payload. */
  readonly packet: Buffer;
  readonly file: PayloadFile;
  bytesLeft: number;
}

/**
 * Stands between the socket and mqtt.js, which would gather and copy a packet of any size, and diverts large payloads.
 * MQTT 5's Maximum Packet Size is of no use here: the broker would drop such a message and tell nobody.
 */
export class PayloadLimiter {
  /** By the number of its PUBLISH, from 1, each payload that was left out. */
  readonly omissions: Map<number, Omission> = new Map();
  private publishes: number = 0;
  /** The start of a packet, while it is too short to judge. */
  private undecided: Buffer | undefined;
  /** How much of an ordinary packet is still to come. */
  private bytesToPass: number = 0;
  private large: LargePublish | undefined;
  private readonly varint: VarintReader = new VarintReader();

  constructor(
    private readonly version: 4 | 5,
    private readonly maxPayloadBytes: number,
    private readonly openFile: (topic: string, payloadBytes: number) => PayloadFile,
  ) {}

  get isWithinPacket(): boolean {
    return this.bytesToPass > 0 || this.large !== undefined;
  }

  /** Gives the bytes that mqtt.js is to see in place of this chunk. */
  filter(chunk: Buffer): Buffer {
    if (this.large) return this.divert(this.large, chunk);
    const bytes = this.undecided ? Buffer.concat([this.undecided, chunk]) : chunk;
    this.undecided = undefined;
    let at = this.bytesToPass;
    while (at < bytes.length) {
      const length = this.varint.read(bytes, at + 1);
      const isPublish = bytes[at] >> 4 === PUBLISH;
      if (length < 0 || (isPublish && length > this.maxPayloadBytes + HEAD_BYTES)) {
        this.bytesToPass = 0;
        if (length >= 0 && bytes.length - this.varint.end >= HEAD_BYTES)
          return Buffer.concat([
            bytes.subarray(0, at),
            this.beginLarge(bytes[at], length, bytes.subarray(this.varint.end)),
          ]);
        this.undecided = bytes.subarray(at);
        return bytes.subarray(0, at);
      }
      if (isPublish) this.publishes++;
      at = this.varint.end + length;
    }
    this.bytesToPass = at - bytes.length;
    return bytes;
  }

  close(): void {
    this.large?.file.discard();
  }

  private beginLarge(firstByte: number, length: number, body: Buffer): Buffer {
    const topicEnd = 2 + body.readUInt16BE(0);
    const propertiesStart = topicEnd + (firstByte & QOS_BITS ? 2 : 0);
    const headEnd =
      this.version === 5 ? this.varint.read(body, propertiesStart) + this.varint.end : propertiesStart;
    // Properties that are too large themselves go into the file, in front of the payload.
    const kept = headEnd <= HEAD_BYTES ? headEnd : propertiesStart;
    const head = Buffer.concat([body.subarray(0, kept), Buffer.alloc(kept === headEnd ? 0 : 1)]);
    const packet = Buffer.concat([Buffer.of(firstByte, ...varintBytes(head.length)), head]);
    const file = this.openFile(body.toString('utf8', 2, topicEnd), length - kept);
    this.large = { packet, file, bytesLeft: length - kept };
    return this.divert(this.large, body.subarray(kept));
  }

  private divert(large: LargePublish, bytes: Buffer): Buffer {
    const payload = bytes.subarray(0, large.bytesLeft);
    large.file.write(payload);
    large.bytesLeft -= payload.length;
    if (large.bytesLeft > 0) return Buffer.alloc(0);
    this.large = undefined;
    this.omissions.set(++this.publishes, large.file.finish());
    return Buffer.concat([large.packet, this.filter(bytes.subarray(payload.length))]);
  }
}
