import type { Message, Position, Span } from '../../../src/plugin.ts';
import { int64At } from '../client/wire.ts';
import * as layout from './layout.ts';
import type { Fetched } from './reader.ts';

const NO_BYTES: Buffer = Buffer.alloc(0);
const NO_CAPTURES: Readonly<Record<string, string>> = Object.freeze({});
const encodedNames = new Map<string, Buffer>();

interface MovableSpan {
  bytes: Buffer;
  start: number;
  end: number;
}

function movableSpan(): MovableSpan {
  return { bytes: NO_BYTES, start: 0, end: 0 };
}

/** One record, read where it lies. The object is reused for a later record. */
export class RecordView implements Message {
  position: Position = 0;
  topic = '';
  partition = 0;
  received = 0;
  key: Span | null = null;
  value: Span | null = null;
  readonly captures = NO_CAPTURES;
  /** The fetched bytes, and where the header of this record's batch is in them. */
  private batchView: DataView = new DataView(new ArrayBuffer(0));
  private batchAt = 0;

  private bytes = NO_BYTES;
  private at = 0;
  private timestampAt = 0;
  private headersAt = 0;
  private end = 0;
  private readonly keySpan = movableSpan();
  private readonly valueSpan = movableSpan();
  private readonly headerSpan = movableSpan();

  /** Takes the batch that the next record belongs to. Storing a reference costs a write barrier, so most are skipped. */
  enter({ log, received, batches }: Fetched, batchAt: number, bytes: Buffer): void {
    this.batchAt = batchAt;
    this.received = received;
    this.partition = log.partition;
    if (log.topic !== this.topic) this.topic = log.topic;
    if (batches.view !== this.batchView) this.batchView = batches.view;
    if (bytes !== this.bytes)
      this.bytes = this.keySpan.bytes = this.valueSpan.bytes = this.headerSpan.bytes = bytes;
  }

  /** Shows the record at `start`. Gives its end, or Infinity if its fields overrun it. */
  show(start: number, baseOffset: Position): number {
    const { bytes } = this;
    this.at = start;
    const length = this.varint();
    const end = this.at + length;
    let at = this.at + 1; // past the attributes, which are unused
    this.timestampAt = at;
    while (bytes[at++] >= 0x80);
    this.at = at;
    this.position = baseOffset + this.varint();
    this.key = this.field(this.keySpan);
    this.value = this.field(this.valueSpan);
    this.headersAt = this.at;
    this.end = end;
    return this.at < end ? end : Number.POSITIVE_INFINITY;
  }

  get timestamp(): number | undefined {
    const { batchView, batchAt } = this;
    const time =
      batchView.getInt16(batchAt + layout.ATTRIBUTES) & layout.LOG_APPEND_TIME
        ? int64At(batchView, batchAt + layout.MAX_TIMESTAMP)
        : int64At(batchView, batchAt + layout.BASE_TIMESTAMP) + this.timestampDelta();
    return time === -1 ? undefined : time;
  }

  header(name: string): Span | undefined {
    if (this.bytes[this.headersAt] === 0) return undefined;
    const { headerSpan } = this;
    const wanted = this.encoded(name);
    let foundAt = -1;
    this.at = this.headersAt;
    for (let left = this.varint(); left > 0 && this.at < this.end; left--) {
      if (holds(this.field(headerSpan), wanted)) foundAt = this.at;
      this.field(headerSpan);
    }
    if (foundAt < 0) return undefined;
    this.at = foundAt;
    return this.field(headerSpan) ?? undefined;
  }

  headerNames(): string[] {
    const { headerSpan } = this;
    const names = new Set<string>();
    this.at = this.headersAt;
    for (let left = this.varint(); left > 0 && this.at < this.end; left--) {
      if (this.field(headerSpan)) names.add(this.bytes.toString('utf8', headerSpan.start, headerSpan.end));
      this.field(headerSpan);
    }
    return [...names];
  }

  /** Moves the span onto a length-prefixed field. */
  private field(span: MovableSpan): Span | null {
    const length = this.varint();
    if (length < 0) return null;
    span.start = this.at;
    span.end = this.at += length;
    return span;
  }

  private varint(): number {
    const { bytes } = this;
    let { at } = this;
    let byte = bytes[at++];
    let zigzag = byte & 0x7f;
    for (let shift = 7; byte >= 0x80; shift += 7) {
      byte = bytes[at++];
      zigzag |= (byte & 0x7f) << shift;
    }
    this.at = at;
    return (zigzag >>> 1) ^ -(zigzag & 1);
  }

  /** Unlike the other varints, it may need more than 32 bits. */
  private timestampDelta(): number {
    const { bytes } = this;
    let at = this.timestampAt;
    const isNegative = bytes[at] & 1;
    let magnitude = (bytes[at] & 0x7f) >> 1;
    for (let weight = 0x40; bytes[at++] >= 0x80; weight *= 0x80) magnitude += (bytes[at] & 0x7f) * weight;
    return isNegative ? -magnitude - 1 : magnitude;
  }

  private encoded(name: string): Buffer {
    let bytes = encodedNames.get(name);
    if (!bytes) {
      // Names also come from messages, through `headerNames`, so they could pile up.
      if (encodedNames.size > 1000) encodedNames.clear();
      bytes = Buffer.from(name);
      encodedNames.set(name, bytes);
    }
    return bytes;
  }
}

function holds(span: Span | null, wanted: Buffer): boolean {
  if (span === null || span.end - span.start !== wanted.length) return false;
  for (let index = 0; index < wanted.length; index++) {
    if (span.bytes[span.start + index] !== wanted[index]) return false;
  }
  return true;
}
