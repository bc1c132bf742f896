import { recentViews, viewOf } from '../../core/byte-view.ts';
import type { Cell, Cells } from '../../core/cells.ts';
import { grown, INITIAL_CAPACITY, trimmed } from './buffers.ts';
import { BytesColumn, NULL_CODE } from './bytes.ts';
import { Interner, MAX_INTERNED_BYTES, MAX_INTERNED_CODE } from './interner.ts';

/** Looking for repeats pays up to this share of distinct values, since each string is dear to the server. */
const MAX_DISTINCT_SHARE: number = 0.75;
/** After batches without enough repeats, more and more rows pass before the next try, up to this many batches. */
const LONGEST_PAUSE: number = 32;
const MIN_JUDGED_ROWS: number = 1024;
const UNSEEN: number = -2;

const encodedText: Buffer = Buffer.alloc(4096);
const encodedTextView: DataView = viewOf(encodedText);

/** Holds `string` and `json`. Spans are valid UTF-8. While values repeat, each is stored once. */
export class StringColumn extends BytesColumn {
  /** For each entry of the pool, the row that brought it. */
  firstRows: Int32Array = new Int32Array(INITIAL_CAPACITY);
  private readonly interner: Interner = new Interner(this.pool);
  private isInterning: boolean = true;
  /** Strings over MAX_INTERNED_BYTES are stored without a lookup, so two entries may be equal. */
  private hasLongEntries: boolean = false;
  private pausedRows: number = 0;
  private failedTrials: number = 0;

  /** True while different codes are sure to mean different strings. */
  get hasDistinctEntries(): boolean {
    return this.isInterning && !this.hasLongEntries;
  }

  get repeatsValues(): boolean {
    return this.pool.count <= MAX_DISTINCT_SHARE * this.length;
  }

  override append(bytes: Buffer, start: number, end: number): void {
    this.appendCode(this.codeOf(recentViews.of(bytes), start, end - start));
  }

  /** Appends the spans of up to MOST_GUESSED cells. A negative cell stands for null. */
  appendCells(cells: Cells, texts: Int32Array, count: number): void {
    const { length } = this;
    if (length + count > this.codes.length) this.codes = grown(this.codes, length + count);
    const { codes } = this;
    this.isInterning &&= this.pool.count + count < MAX_INTERNED_CODE;
    if (this.isInterning) this.interner.guess(cells, texts, count, codes, length);
    else codes.fill(NULL_CODE, length, length + count);
    for (let index = 0; index < count; index++) {
      if (codes[length + index] >= 0) continue;
      this.length = length + index;
      if (texts[index] < 0) this.mayHaveNulls = true;
      else codes[length + index] = this.codeOfCell(cells, texts[index], index);
    }
    this.length = length + count;
  }

  appendText(text: string): void {
    this.appendCode(this.codeOfText(text));
  }

  override repeatLast(count: number): void {
    const { length } = this;
    if (length + count > this.codes.length) this.codes = grown(this.codes, length + count);
    this.codes.fill(this.codes[length - 1], length, length + count);
    this.length += count;
  }

  override appendRange(source: this, start: number, end: number): void {
    this.appendCodesOf(source, source.codes.subarray(start, end));
  }

  override appendRows(source: this, rows: Int32Array): void {
    const codes = new Int32Array(rows.length);
    for (let index = 0; index < rows.length; index++) codes[index] = source.codes[rows[index]];
    this.appendCodesOf(source, codes);
  }

  override truncate(length: number): void {
    if (length >= this.length) return;
    const { pool } = this;
    while (pool.count > 0 && this.firstRows[pool.count - 1] >= length) pool.count--;
    this.interner.truncate(pool.count);
    this.length = length;
  }

  override clear(): void {
    if (this.pausedRows > 0) {
      this.pausedRows -= this.length;
    } else if (this.length >= MIN_JUDGED_ROWS) {
      this.failedTrials = this.repeatsValues ? 0 : this.failedTrials + 1;
      const batches = Math.min(4 ** this.failedTrials - 1, LONGEST_PAUSE);
      this.pausedRows = batches * this.length;
    }
    this.isInterning = this.pausedRows <= 0;
    this.hasLongEntries = false;
    this.firstRows = trimmed(this.firstRows, this.pool.count);
    this.interner.clear();
    super.clear();
  }

  protected override codeOf(view: DataView, start: number, size: number): number {
    const looksUp = this.isInterning && size <= MAX_INTERNED_BYTES;
    const code = looksUp
      ? this.interner.intern(view, start, size)
      : this.codeWithoutLookup(view, start, size);
    return code < this.pool.count ? code : this.addEntry(view, start, size);
  }

  protected override appendPlain(value: unknown): void {
    this.appendText(String(value));
  }

  protected override plainAt(row: number): string {
    return this.pool.bytesOf(this.codes[row]).toString();
  }

  private codeOfCell(cells: Cells, cell: Cell, guessed: number): number {
    const view = cells.viewOf(cells.bufferIdOf(cell));
    const start = cells.spanStart(cell);
    const size = cells.spanLength(cell);
    const looksUp = this.isInterning && size <= MAX_INTERNED_BYTES;
    const code = looksUp
      ? this.interner.internGuessed(guessed, view, start, size)
      : this.codeWithoutLookup(view, start, size);
    return code < this.pool.count ? code : this.addEntry(view, start, size);
  }

  private codeOfText(text: string): number {
    if (3 * text.length <= encodedText.length)
      return this.codeOf(encodedTextView, 0, encodedText.write(text));
    const bytes = Buffer.from(text);
    return this.codeOf(viewOf(bytes), 0, bytes.length);
  }

  /**
   * Gives the pool's `count` if the caller must add the string. A long one is compared with the entry before, so that
   * exploding a message does not multiply it.
   */
  private codeWithoutLookup(view: DataView, start: number, size: number): number {
    const last = this.pool.count - 1;
    if (size > MAX_INTERNED_BYTES && last >= 0 && this.pool.matches(last, view, start, size)) return last;
    this.hasLongEntries ||= size > MAX_INTERNED_BYTES;
    return last + 1;
  }

  private addEntry(view: DataView, start: number, size: number): number {
    const code = super.codeOf(view, start, size);
    if (code === this.firstRows.length) this.firstRows = grown(this.firstRows, 0);
    this.firstRows[code] = this.length;
    if (code >= MAX_INTERNED_CODE) this.isInterning = false;
    return code;
  }

  /** Copies rows of another column, and looks each of its entries up only once where that is quicker. */
  private appendCodesOf(source: this, codes: Int32Array): void {
    const { view, offsets, count } = source.pool;
    const ownCodes =
      source.repeatsValues && count <= codes.length ? new Int32Array(count).fill(UNSEEN) : undefined;
    for (let index = 0; index < codes.length; index++) {
      const code = codes[index];
      if (code === NULL_CODE) {
        this.appendNull();
        continue;
      }
      let ownCode = ownCodes ? ownCodes[code] : UNSEEN;
      if (ownCode === UNSEEN) ownCode = this.codeOf(view, offsets[code], offsets[code + 1] - offsets[code]);
      if (ownCodes) ownCodes[code] = ownCode;
      this.appendCode(ownCode);
    }
  }
}
