import { type Cell, Cells, type Frame } from '../../core/cells.ts';
import { BadMessage } from '../../core/errors.ts';
import type { Limits } from '../../core/limits.ts';
import { Kind, type LogicalType } from '../../core/slots.ts';
import { FrameBudget, numberTooLong, tooDeep } from '../limits.ts';
import { isUtf8Span } from '../utf8.ts';

// Constants of this file, which V8 folds into its loops.
const { Integer: INTEGER, Text: TEXT, Bytes: BYTES } = Kind;

/** The bytes do not follow the schema, as opposed to passing a limit. */
export class Malformed extends BadMessage {}

/** Fills cells from the value at the cursor. */
export type Read<From extends ByteCursor = ByteCursor> = (cursor: From, frame: Frame) => void;

const HALVES: Int32Array = new Int32Array(2);
const SIGNED: BigInt64Array = new BigInt64Array(HALVES.buffer);
const UNSIGNED: BigUint64Array = new BigUint64Array(HALVES.buffer);
const HIGH_BITS = 0x80808080 | 0;
const LONGEST_TEXT_SCANNED = 256;

/** `Math.min`, which V8 would compile to a branch. */
function lesser(a: number, b: number): number {
  return b + ((a - b) & ((a - b) >> 31));
}

/** How many bytes of a word belong to a varint, or five if it goes on. */
function lengthIn(word: number): number {
  const lastBits = ~word & HIGH_BITS;
  return (40 - Math.clz32(~lastBits & (lastBits - 1))) >> 3;
}

/** The seven low bits of each of those bytes, closed up. */
function joinedBits(word: number): number {
  const lastBits = ~word & HIGH_BITS;
  const kept = word & (lastBits ^ (lastBits - 1));
  return (kept & 0x7f) | ((kept >> 1) & 0x3f80) | ((kept >> 2) & 0x1fc000) | ((kept >> 3) & 0xfe00000);
}

/**
 * Reads what Avro and Protobuf have in common. A one-byte read may pass `end` unchecked,
 * so whoever owns a range compares `at` with `end` afterwards.
 */
export class ByteCursor {
  readonly budget: FrameBudget;
  bytes: Buffer = Buffer.alloc(0);
  view: DataView = new DataView(this.bytes.buffer);
  at: number = 0;
  end: number = 0;
  /** The upper half of the last varint. Halves are small integers to V8, which need no allocation. */
  high: number = 0;
  depth: number = 0;
  /** Where values go, and the id that `bytes` has there. */
  cells: Cells = new Cells();
  bufferId: number = 0;

  constructor(readonly limits: Limits) {
    this.budget = new FrameBudget(limits);
  }

  startMessage(cells: Cells): void {
    if (cells !== this.cells) this.cells = cells;
    this.depth = 0;
    this.budget.reset();
  }

  moveTo(bytes: Buffer, start: number, end: number): void {
    if (bytes !== this.bytes) {
      this.bytes = bytes;
      this.view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
    }
    this.bufferId = this.cells.idOf(bytes, this.view);
    this.at = start;
    this.end = end;
  }

  /** Goes one level deeper. The caller lowers `depth` again. */
  descend(): void {
    if (++this.depth > this.limits.nesting) throw tooDeep(this.limits);
  }

  /** Gives the lower half, and leaves the upper half in `high`. */
  varint(): number {
    const first = this.bytes[this.at];
    if (!(first < 0x80)) return this.longVarint();
    this.at++;
    this.high = 0;
    return first;
  }

  /** Up to eight bytes come from two words. In each, the first byte without its high bit ends the integer. */
  private longVarint(): number {
    const { view, at } = this;
    if (at + 8 > this.bytes.length) return this.varintByBytes();
    const first = view.getInt32(at, true);
    let length = lengthIn(first);
    let low = joinedBits(first);
    let high = 0;
    if (length > 4) {
      const second = view.getInt32(at + 4, true);
      length = 4 + lengthIn(second);
      low |= joinedBits(second) << 28;
      high = joinedBits(second) >> 4;
    }
    if (length > 8 || at + length > this.end) return this.varintByBytes();
    this.at = at + length;
    this.high = high;
    return low;
  }

  private varintByBytes(): number {
    const { bytes, end } = this;
    let at = this.at;
    let low = 0;
    let high = 0;
    for (let shift = 0; shift < 64 && at < end; shift += 7) {
      const byte = bytes[at++];
      const bits = byte & 0x7f;
      if (shift < 28) {
        low |= bits << shift;
      } else if (shift === 28) {
        low |= bits << 28;
        high = bits >> 4;
      } else {
        if (shift === 63 && byte > 1) throw this.malformed('an integer has more than 64 bits');
        high |= bits << (shift - 32);
      }
      if (byte < 0x80) {
        this.at = at;
        this.high = high;
        return low;
      }
    }
    throw this.cutOff();
  }

  skipVarint(): void {
    const { bytes, end } = this;
    let at = this.at;
    while (at < end && bytes[at] >= 0x80) at++;
    this.at = at + 1;
  }

  /** Passes `length` bytes, and gives the place where they start. */
  take(length: number): number {
    const start = this.at;
    if (length > this.end - start) throw this.cutOff();
    this.at = start + length;
    return start;
  }

  /** Stores a 64-bit integer that is given as two 32-bit halves. */
  setInteger(cell: Cell, low: number, high: number, signed: boolean): void {
    const value = (signed ? high : high >>> 0) * 2 ** 32 + (low >>> 0);
    if (Math.abs(value) <= Number.MAX_SAFE_INTEGER) {
      this.cells.setNumber(cell, INTEGER, value);
    } else {
      HALVES[0] = low;
      HALVES[1] = high;
      this.cells.setBig(cell, signed ? SIGNED[0] : UNSIGNED[0]);
    }
  }

  readZigzag(cell: Cell): void {
    const low = this.varint();
    const sign = -(low & 1);
    this.setInteger(cell, ((low >>> 1) | (this.high << 31)) ^ sign, (this.high >>> 1) ^ sign, true);
  }

  readBytes(cell: Cell, length: number): void {
    this.cells.setSpanIn(cell, BYTES, this.bufferId, this.take(length), this.at);
  }

  readText(cell: Cell, length: number): void {
    const start = this.take(length);
    if (!this.isAscii(start, this.at) && !isUtf8Span(this.bytes, start, this.at)) {
      throw this.malformed('a string is not valid UTF-8');
    }
    this.cells.setSpanIn(cell, TEXT, this.bufferId, start, this.at);
  }

  /** Looks at four bytes at a time, and gives up on long text, where the platform is faster. */
  private isAscii(start: number, end: number): boolean {
    if (end < 4 || end - start > LONGEST_TEXT_SCANNED) return false;
    const view = this.view;
    // Text of up to twelve bytes needs no loop, whose end would be mispredicted. Text of under four bytes takes in
    // some before it, which at worst costs the full check.
    const last = end - 4;
    let seen =
      view.getInt32(last, true) |
      view.getInt32(lesser(start, last), true) |
      view.getInt32(lesser(start + 4, last), true);
    for (let at = start + 8; at < last; at += 4) seen |= view.getInt32(at, true);
    return (seen & HIGH_BITS) === 0;
  }

  /** For a scale that comes with the value. */
  decimal(scale: number): LogicalType {
    if (Math.abs(scale) > this.limits.numberLength) throw numberTooLong(this.limits);
    return { is: 'decimal', scale };
  }

  cutOff(): Malformed {
    return new Malformed('the data ends too early');
  }

  /** Past the end, the bytes that were read belong to some other message. */
  malformed(reason: string): Malformed {
    return this.at > this.end ? this.cutOff() : new Malformed(reason);
  }
}
