import { recentViews, viewOf } from '../../core/byte-view.ts';
import { grown, INITIAL_CAPACITY, trimmed } from './buffers.ts';
import { BytesColumn, NULL_CODE } from './bytes.ts';
import { Interner, MAX_INTERNED_BYTES, MAX_INTERNED_CODE } from './interner.ts';

/** Looking for repeats pays up to this share of distinct values, since each string is dear to the server. */
const MAX_DISTINCT_SHARE: number = 0.75;
/**
 * Past this many values the lookup table falls out of the cache between two messages, and a lookup costs more than
 * the rest of a field. Repeats are then left for `deduplicate`, whose tight loop keeps the table in the cache.
 */
const PROMPT_ENTRIES: number = 4096;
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
  /** The first entry that was added without a lookup, if lookups were put off. */
  private firstDeferred: number | undefined = undefined;
  /** Strings over MAX_INTERNED_BYTES are stored without a lookup, so two entries may be equal. */
  private hasLongEntries: boolean = false;
  private pausedRows: number = 0;
  private failedTrials: number = 0;
  private lastText: string | undefined = undefined;
  private lastTextCode: number = NULL_CODE;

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

  /** Repeating the last text costs almost nothing, so use this for topics, constants and defaults. */
  appendText(text: string): void {
    if (text !== this.lastText) {
      this.lastTextCode = this.codeOfText(text);
      this.lastText = text;
    }
    this.appendCode(this.lastTextCode);
  }

  /** Merges the repeats that were put off. Codes change. */
  deduplicate(): void {
    const { pool, firstDeferred, firstRows, codes, interner } = this;
    if (firstDeferred === undefined || pool.count > MAX_INTERNED_CODE) return;
    const offsets = pool.offsets.slice(firstDeferred, pool.count + 1);
    const merged = new Int32Array(offsets.length - 1);
    const firstRow = merged.length > 0 ? firstRows[firstDeferred] : this.length;
    pool.count = firstDeferred;
    for (let index = 0; index < merged.length; index++) {
      const start = offsets[index];
      const size = offsets[index + 1] - start;
      merged[index] = size > MAX_INTERNED_BYTES ? pool.count : interner.intern(pool.view, start, size);
      if (merged[index] === pool.count)
        firstRows[pool.add(pool.view, start, size)] = firstRows[firstDeferred + index];
    }
    for (let row = firstRow; row < this.length; row++) {
      if (codes[row] >= firstDeferred) codes[row] = merged[codes[row] - firstDeferred];
    }
    this.firstDeferred = undefined;
    this.isInterning = true;
    this.lastText = undefined;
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
    if (this.firstDeferred !== undefined) this.firstDeferred = Math.min(this.firstDeferred, pool.count);
    if (this.lastTextCode >= pool.count) this.lastText = undefined;
    this.length = length;
  }

  override clear(): void {
    if (this.pausedRows > 0) {
      this.pausedRows -= this.length;
    } else if (this.length >= MIN_JUDGED_ROWS && this.firstDeferred === undefined) {
      this.failedTrials = this.repeatsValues ? 0 : this.failedTrials + 1;
      const batches = Math.min(4 ** this.failedTrials - 1, LONGEST_PAUSE);
      this.pausedRows = batches * this.length;
    }
    this.isInterning = this.pausedRows <= 0;
    this.firstDeferred = undefined;
    this.hasLongEntries = false;
    this.firstRows = trimmed(this.firstRows, this.pool.count);
    this.interner.clear();
    this.lastText = undefined;
    super.clear();
  }

  protected override codeOf(view: DataView, start: number, size: number): number {
    if (!this.isInterning || size > MAX_INTERNED_BYTES) return this.codeWithoutLookup(view, start, size);
    const code = this.interner.intern(view, start, size);
    return code < this.pool.count ? code : this.addEntry(view, start, size);
  }

  protected override appendPlain(value: unknown): void {
    this.appendText(String(value));
  }

  protected override plainAt(row: number): string {
    return this.pool.bytesOf(this.codes[row]).toString();
  }

  private codeOfText(text: string): number {
    if (3 * text.length <= encodedText.length)
      return this.codeOf(encodedTextView, 0, encodedText.write(text));
    const bytes = Buffer.from(text);
    return this.codeOf(viewOf(bytes), 0, bytes.length);
  }

  /** A long string is compared with the one before, so that exploding a message does not multiply it. */
  private codeWithoutLookup(view: DataView, start: number, size: number): number {
    const last = this.pool.count - 1;
    if (size > MAX_INTERNED_BYTES && last >= 0 && this.pool.matches(last, view, start, size)) return last;
    this.hasLongEntries ||= size > MAX_INTERNED_BYTES;
    return this.addEntry(view, start, size);
  }

  private addEntry(view: DataView, start: number, size: number): number {
    const code = super.codeOf(view, start, size);
    if (code === this.firstRows.length) this.firstRows = grown(this.firstRows, 0);
    this.firstRows[code] = this.length;
    if (this.isInterning && code >= PROMPT_ENTRIES) {
      this.isInterning = false;
      this.firstDeferred = code + 1;
    }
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
