import { hashBytes, recentViews } from '../../core/byte-view.ts';
import { grown, INITIAL_CAPACITY, type Tally, trimmed } from './buffers.ts';
import { BytePool } from './byte-pool.ts';
import { ScalarColumn } from './column.ts';

export const NULL_CODE: number = -1;

/** Holds `bytes`. Each row is the code of an entry in a pool, so rows can share a value. */
export class BytesColumn extends ScalarColumn {
  codes: Int32Array = new Int32Array(INITIAL_CAPACITY);
  readonly pool: BytePool = new BytePool();
  readonly rowBytes: number = 4;

  constructor(private readonly tally: Tally) {
    super();
  }

  override get byteLength(): number {
    return this.length * this.rowBytes + this.pool.byteLength;
  }

  /** Copies the span. */
  append(bytes: Buffer, start: number, end: number): void {
    this.appendCode(this.codeOf(recentViews.of(bytes), start, end - start));
  }

  protected appendCode(code: number): void {
    if (this.length === this.codes.length) this.codes = grown(this.codes, 0);
    this.codes[this.length++] = code;
  }

  appendNull(): void {
    this.mayHaveNulls = true;
    this.appendCode(NULL_CODE);
  }

  isNull(row: number): boolean {
    return this.codes[row] === NULL_CODE;
  }

  truncate(length: number): void {
    for (; this.length > length; this.length--) {
      if (this.codes[this.length - 1] !== NULL_CODE) this.pool.count--;
    }
  }

  clear(): void {
    this.codes = trimmed(this.codes, this.length);
    this.pool.clear();
    this.length = 0;
    this.mayHaveNulls = false;
  }

  hash(row: number): number {
    const code = this.codes[row];
    if (code === NULL_CODE) return 0;
    return hashBytes(this.pool.view, this.pool.offsets[code], this.pool.sizeOf(code));
  }

  equals(row: number, other: this, otherRow: number): boolean {
    const code = this.codes[row];
    const otherCode = other.codes[otherRow];
    if (code === NULL_CODE || otherCode === NULL_CODE) return code === otherCode;
    const { pool } = other;
    if (pool === this.pool && code === otherCode) return true;
    return this.pool.matches(code, pool.view, pool.offsets[otherCode], pool.sizeOf(otherCode));
  }

  isLess(row: number, other: this, otherRow: number): boolean {
    return this.pool.bytesOf(this.codes[row]).compare(other.pool.bytesOf(other.codes[otherRow])) < 0;
  }

  /** The entry of the pool that the next row will use for these bytes. */
  protected codeOf(view: DataView, start: number, size: number): number {
    this.tally.bytes += size;
    return this.pool.add(view, start, size);
  }

  protected appendPlain(value: unknown): void {
    const bytes = Buffer.from(value as Uint8Array);
    this.append(bytes, 0, bytes.length);
  }

  protected plainAt(row: number): unknown {
    return Buffer.from(this.pool.bytesOf(this.codes[row]));
  }

  protected appendCopy(source: this, row: number): void {
    const code = source.codes[row];
    this.appendCode(this.codeOf(source.pool.view, source.pool.offsets[code], source.pool.sizeOf(code)));
  }
}
