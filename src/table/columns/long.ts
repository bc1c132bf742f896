import { mixHash } from '../../core/byte-view.ts';
import { gatherWords, grown, INITIAL_CAPACITY, trimmed } from './buffers.ts';
import { ScalarColumn } from './column.ts';

const WORD: number = 2 ** 32;
const NULL_HIGH_WORD: number = -(2 ** 31);

/** Stores a safe integer in the `words` of a LongColumn. */
export function setLong(words: Int32Array, row: number, value: number): void {
  words[2 * row] = value | 0;
  words[2 * row + 1] = Math.floor(value / WORD);
}

/** Holds `long`, and nanoseconds: `instant` since 1970, `time` since midnight, and `duration`. */
export class LongColumn extends ScalarColumn {
  /** The low and the high half of each value, which avoids a BigInt for each row. */
  words: Int32Array = new Int32Array(2 * INITIAL_CAPACITY);
  readonly rowBytes: number = 8;

  /** Appends a safe integer. */
  append(value: number): void {
    this.reserve(1);
    setLong(this.words, this.length++, value);
  }

  /** Appends exactly `value * factor + rest`. All are safe integers, and the result fits in 64 bits. */
  appendScaled(value: number, factor: number, rest: number = 0): void {
    // The low half is exact modulo 2^32, and the rounded product is near enough to tell the high half.
    const low = (Math.imul(value, factor) + (rest | 0)) | 0;
    this.appendWords(low, Math.round((value * factor + rest - (low >>> 0)) / WORD));
  }

  appendBig(value: bigint): void {
    this.appendWords(Number(BigInt.asIntN(32, value)), Number(BigInt.asIntN(32, value >> 32n)));
  }

  appendWords(low: number, high: number): void {
    const at = 2 * this.length;
    if (at === this.words.length) this.reserve(1);
    this.words[at] = low;
    this.words[at + 1] = high;
    this.length++;
  }

  reserve(rows: number): void {
    const needed = 2 * (this.length + rows);
    if (needed > this.words.length) this.words = grown(this.words, needed);
  }

  appendNull(): void {
    this.reserve(1);
    this.setNull(this.length++);
  }

  /** The row has been reserved. */
  setNull(row: number): void {
    this.mayHaveNulls = true;
    this.words[2 * row] = 0;
    this.words[2 * row + 1] = NULL_HIGH_WORD;
  }

  override appendRange(source: this, start: number, end: number): void {
    this.reserve(end - start);
    this.words.set(source.words.subarray(2 * start, 2 * end), 2 * this.length);
    this.length += end - start;
    this.mayHaveNulls ||= source.mayHaveNulls;
  }

  override appendRows(source: this, rows: Int32Array): void {
    this.reserve(rows.length);
    gatherWords(source.words, rows, 2, this.words, this.length);
    this.length += rows.length;
    this.mayHaveNulls ||= source.mayHaveNulls;
  }

  isNull(row: number): boolean {
    return this.words[2 * row + 1] === NULL_HIGH_WORD && this.words[2 * row] === 0;
  }

  truncate(length: number): void {
    this.length = Math.min(this.length, length);
  }

  clear(): void {
    const words = trimmed(this.words, 2 * this.length);
    this.words = words.subarray(0, words.length & ~1);
    this.length = 0;
    this.mayHaveNulls = false;
  }

  hash(row: number): number {
    return mixHash(mixHash(0, this.words[2 * row]), this.words[2 * row + 1]);
  }

  equals(row: number, other: this, otherRow: number): boolean {
    return (
      this.words[2 * row] === other.words[2 * otherRow] &&
      this.words[2 * row + 1] === other.words[2 * otherRow + 1]
    );
  }

  isLess(row: number, other: this, otherRow: number): boolean {
    const high = this.words[2 * row + 1];
    const otherHigh = other.words[2 * otherRow + 1];
    if (high !== otherHigh) return high < otherHigh;
    return this.words[2 * row] >>> 0 < other.words[2 * otherRow] >>> 0;
  }

  protected appendPlain(value: unknown): void {
    this.appendBig(BigInt(value as bigint | number));
  }

  protected plainAt(row: number): bigint {
    return (BigInt(this.words[2 * row + 1]) << 32n) + BigInt(this.words[2 * row] >>> 0);
  }

  protected appendCopy(source: this, row: number): void {
    this.appendWords(source.words[2 * row], source.words[2 * row + 1]);
  }
}
