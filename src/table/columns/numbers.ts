import { mixHash } from '../../core/byte-view.ts';
import { gatherWords, grown, INITIAL_CAPACITY, type NumberArray, trimmed } from './buffers.ts';
import { ScalarColumn } from './column.ts';

const FLOAT_MAX: number = 3.4028234663852886e38;
const doubleBits: Float64Array = new Float64Array(1);
const doubleWords: Int32Array = new Int32Array(doubleBits.buffer);

/** One element of a typed array for each row. */
export class NumberColumn<Values extends NumberArray = NumberArray> extends ScalarColumn {
  values: Values;
  readonly rowBytes: number;

  constructor(
    values: Values,
    readonly nullMarker: number,
  ) {
    super();
    this.values = values;
    this.rowBytes = values.BYTES_PER_ELEMENT;
  }

  // The most used subclasses repeat this method, because V8 is fast only where a store sees few array types.
  append(value: number): void {
    if (this.length === this.values.length) this.reserve(1);
    this.values[this.length++] = value;
  }

  reserve(rows: number): void {
    if (this.length + rows > this.values.length) this.values = grown(this.values, this.length + rows);
  }

  appendNull(): void {
    this.append(this.noteNull());
  }

  /** Gives the element that stands for null, to a caller that stores it in `values`. */
  noteNull(): number {
    this.mayHaveNulls = true;
    return this.nullMarker;
  }

  override repeatLast(count: number): void {
    this.reserve(count);
    this.values.fill(this.values[this.length - 1], this.length, this.length + count);
    this.length += count;
  }

  override appendRange(source: this, start: number, end: number): void {
    this.reserve(end - start);
    this.values.set(source.values.subarray(start, end), this.length);
    this.length += end - start;
    this.mayHaveNulls ||= source.mayHaveNulls;
  }

  override appendRows(source: this, rows: Int32Array): void {
    this.reserve(rows.length);
    const { values, length, rowBytes } = this;
    // Wide values are moved as words, so that one loop serves them all and sees a single array type.
    if (rowBytes >= 4)
      gatherWords(
        new Int32Array(source.values.buffer),
        rows,
        rowBytes / 4,
        new Int32Array(values.buffer),
        length,
      );
    else
      for (let index = 0; index < rows.length; index++) values[length + index] = source.values[rows[index]];
    this.length += rows.length;
    this.mayHaveNulls ||= source.mayHaveNulls;
  }

  isNull(row: number): boolean {
    return this.values[row] === this.nullMarker;
  }

  truncate(length: number): void {
    this.length = Math.min(this.length, length);
  }

  clear(): void {
    this.values = trimmed(this.values, this.length);
    this.length = 0;
    this.mayHaveNulls = false;
  }

  hash(row: number): number {
    // Every NaN is the same key, whatever its bits.
    doubleBits[0] = this.values[row] || 0;
    return mixHash(mixHash(0, doubleWords[0]), doubleWords[1]);
  }

  equals(row: number, other: this, otherRow: number): boolean {
    return Object.is(this.values[row], other.values[otherRow]);
  }

  isLess(row: number, other: this, otherRow: number): boolean {
    return this.values[row] < other.values[otherRow];
  }

  protected appendPlain(value: unknown): void {
    this.append(Number(value));
  }

  protected plainAt(row: number): unknown {
    return this.values[row];
  }

  protected appendCopy(source: this, row: number): void {
    this.append(source.values[row]);
  }
}

export class ByteColumn extends NumberColumn<Int8Array> {
  constructor() {
    super(new Int8Array(INITIAL_CAPACITY), -128);
  }
}

export class ShortColumn extends NumberColumn<Int16Array> {
  constructor() {
    super(new Int16Array(INITIAL_CAPACITY), -32768);
  }
}

export class FloatColumn extends NumberColumn<Float32Array> {
  constructor() {
    super(new Float32Array(INITIAL_CAPACITY), -FLOAT_MAX);
  }
}

/** Appends UTF-16 code units. Its plain value is a string of one character. */
export class CharColumn extends NumberColumn<Uint16Array> {
  constructor() {
    super(new Uint16Array(INITIAL_CAPACITY), 65535);
  }

  protected override appendPlain(value: unknown): void {
    this.append(String(value).charCodeAt(0));
  }

  protected override plainAt(row: number): string {
    return String.fromCharCode(this.values[row]);
  }
}

/** Appends 0 for false and 1 for true. */
export class BooleanColumn extends NumberColumn<Int8Array> {
  constructor() {
    super(new Int8Array(INITIAL_CAPACITY), -128);
  }

  override append(value: number): void {
    if (this.length === this.values.length) this.reserve(1);
    this.values[this.length++] = value;
  }

  protected override plainAt(row: number): boolean {
    return this.values[row] === 1;
  }
}

/** Holds `int`, and `date` as days since 1970. */
export class IntColumn extends NumberColumn<Int32Array> {
  constructor() {
    super(new Int32Array(INITIAL_CAPACITY), -(2 ** 31));
  }

  override append(value: number): void {
    if (this.length === this.values.length) this.reserve(1);
    this.values[this.length++] = value;
  }
}

export class DoubleColumn extends NumberColumn<Float64Array> {
  constructor() {
    super(new Float64Array(INITIAL_CAPACITY), -Number.MAX_VALUE);
  }

  override append(value: number): void {
    if (this.length === this.values.length) this.reserve(1);
    this.values[this.length++] = value;
  }
}
