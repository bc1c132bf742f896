import { bytesOf, type Position, type Span, spanOf } from '../../src/plugin.ts';

const METHOD_FRAME = 1;
const HEADER_FRAME = 2;
const BODY_FRAME = 3;
/** Class 60, method 60. */
const BASIC_DELIVER = 0x003c_003c;
const METHOD_ID_BYTES = 4;
/** The delivery tag, and the byte that says whether it is a redelivery. */
const TAG_AND_FLAG_BYTES = 9;
/** In a header frame, after the class and the weight. */
const BODY_SIZE_AT = 4;
const PROPERTIES_AT = 12;

export interface Delivery {
  readonly tag: Position;
  readonly routingKey: string;
  /** The property flags and what they announce. */
  readonly properties: Span;
  readonly body: Span;
}

/** Puts one channel's deliveries together. Each is a method frame, a header frame and any number of body frames. */
export class DeliveryParser {
  private expected: number = METHOD_FRAME;
  private tag: Position = 0;
  private routingKey: string = '';
  private properties: Span = spanOf(Buffer.alloc(0));
  private bodySize: number = 0;
  private missingBytes: number = 0;
  private readonly pieces: Buffer[] = [];

  constructor(private readonly take: (delivery: Delivery) => void) {}

  /** Takes a frame's type and payload. False if it is not the next part of a delivery. */
  accept(type: number, bytes: Buffer, start: number, end: number): boolean {
    if (type !== this.expected) return false;
    if (type === METHOD_FRAME) return this.acceptMethod(bytes, start);
    if (type === BODY_FRAME) return this.acceptBody({ bytes, start, end });
    this.bodySize = this.missingBytes = uint64At(bytes, start + BODY_SIZE_AT);
    this.properties = { bytes, start: start + PROPERTIES_AT, end };
    this.expected = BODY_FRAME;
    // An empty body has no frame.
    return this.bodySize > 0 || this.acceptBody({ bytes, start: end, end });
  }

  private acceptMethod(bytes: Buffer, start: number): boolean {
    if (bytes.readUInt32BE(start) !== BASIC_DELIVER) return false;
    const consumerAt = start + METHOD_ID_BYTES;
    const tagAt = consumerAt + 1 + bytes[consumerAt];
    const exchangeAt = tagAt + TAG_AND_FLAG_BYTES;
    const keyAt = exchangeAt + 1 + bytes[exchangeAt];
    this.tag = uint64At(bytes, tagAt);
    // Making a string costs more than all the rest, and most deliveries have the key of the one before.
    if (!spellsAscii(bytes, keyAt, this.routingKey))
      this.routingKey = bytes.toString('utf8', keyAt + 1, keyAt + 1 + bytes[keyAt]);
    this.expected = HEADER_FRAME;
    return true;
  }

  private acceptBody(piece: Span): boolean {
    const length = piece.end - piece.start;
    if (length > this.missingBytes) return false;
    this.missingBytes -= length;
    const isWhole = length === this.bodySize;
    if (!isWhole) this.pieces.push(bytesOf(piece));
    if (this.missingBytes > 0) return true;
    const body = isWhole ? piece : spanOf(Buffer.concat(this.pieces.splice(0)));
    this.expected = METHOD_FRAME;
    this.take({ tag: this.tag, routingKey: this.routingKey, properties: this.properties, body });
    return true;
  }
}

/** Exact up to 2^53, which tags and sizes stay below. */
function uint64At(bytes: Buffer, at: number): number {
  return bytes.readUInt32BE(at) * 2 ** 32 + bytes.readUInt32BE(at + 4);
}

/** Whether the short string at `at`, which begins with its length, is this text and has only ASCII. */
function spellsAscii(bytes: Buffer, at: number, text: string): boolean {
  if (bytes[at] !== text.length) return false;
  for (let index = 0; index < text.length; index++) {
    const byte = bytes[at + 1 + index];
    if (byte !== text.charCodeAt(index) || byte >= 0x80) return false;
  }
  return true;
}
