import { grown, INITIAL_CAPACITY, trimmed } from './buffers.ts';
import { BytesColumn, NULL_CODE } from './bytes.ts';
import { Interner } from './interner.ts';

/** Longer strings are rarely repeated, and are compared only with the one before. */
const MAX_INTERNED_BYTES: number = 128;
/** A column with this many values, most of them used once, stops looking for repeats. */
const TRIAL_ENTRIES: number = 65_536;
/** After a batch without enough repeats, this many times its rows pass before the next try. */
const PAUSE_FACTOR: number = 16;
const MAX_DISTINCT_SHARE: number = 0.7;
const MIN_JUDGED_ROWS: number = 1024;
const UNSEEN: number = -2;

/** Holds `string` and `json`. Spans are valid UTF-8. While values repeat, each is stored once. */
export class StringColumn extends BytesColumn {
  /** For each entry of the pool, the row that brought it. */
  firstRows: Int32Array = new Int32Array(INITIAL_CAPACITY);
  private readonly interner: Interner = new Interner();
  private isInterning: boolean = true;
  private pausedRows: number = 0;
  private lastText: string | undefined = undefined;
  private lastTextCode: number = NULL_CODE;

  get repeatsValues(): boolean {
    return this.pool.count <= MAX_DISTINCT_SHARE * this.length;
  }

  override append(bytes: Buffer, start: number, end: number): void {
    const { pool } = this;
    let code = pool.count;
    if (end - start > MAX_INTERNED_BYTES) {
      if (code > 0 && pool.matches(code - 1, bytes, start, end)) code--;
    } else if (this.isInterning) {
      code = this.interner.intern(bytes, start, end, code);
    }
    if (code === pool.count) this.addEntry(bytes, start, end);
    this.appendCode(code);
  }

  /** Repeating the last text costs almost nothing, so use this for topics, constants and defaults. */
  appendText(text: string): void {
    if (text === this.lastText) {
      this.appendCode(this.lastTextCode);
      return;
    }
    const bytes = Buffer.from(text);
    this.append(bytes, 0, bytes.length);
    this.lastText = text;
    this.lastTextCode = this.codes[this.length - 1];
  }

  override appendRange(source: this, start: number, end: number): void {
    this.appendCodesOf(source, source.codes.subarray(start, end));
  }

  override appendRows(source: this, rows: Int32Array): void {
    const codes = new Int32Array(rows.length);
    for (let index = 0; index < rows.length; index++)
      codes[index] = rows[index] < 0 ? NULL_CODE : source.codes[rows[index]];
    this.appendCodesOf(source, codes);
  }

  override truncate(length: number): void {
    if (length >= this.length) return;
    const { pool } = this;
    while (pool.count > 0 && this.firstRows[pool.count - 1] >= length) pool.count--;
    this.interner.truncate(pool.count);
    if (this.lastTextCode >= pool.count) this.lastText = undefined;
    this.length = length;
  }

  override clear(): void {
    if (this.pausedRows > 0) this.pausedRows -= this.length;
    else if (this.length >= MIN_JUDGED_ROWS && !this.repeatsValues)
      this.pausedRows = PAUSE_FACTOR * Math.min(this.length, TRIAL_ENTRIES);
    this.isInterning = this.pausedRows <= 0;
    this.firstRows = trimmed(this.firstRows, this.pool.count);
    this.interner.clear();
    this.lastText = undefined;
    super.clear();
  }

  protected override appendPlain(value: unknown): void {
    this.appendText(String(value));
  }

  protected override plainAt(row: number): string {
    return this.pool.view(this.codes[row]).toString();
  }

  private addEntry(bytes: Buffer, start: number, end: number): void {
    const code = this.pool.add(bytes, start, end);
    if (code === this.firstRows.length) this.firstRows = grown(this.firstRows, 0);
    this.firstRows[code] = this.length;
    this.tally.bytes += end - start;
    // At this point a set of values that a large batch would repeat has begun to show it.
    if (code % TRIAL_ENTRIES === TRIAL_ENTRIES - 1 && this.length < 1.2 * code) this.isInterning = false;
  }

  /** Copies rows of another column, and looks each of its entries up only once where that is quicker. */
  private appendCodesOf(source: this, codes: Int32Array): void {
    const { bytes, offsets, count } = source.pool;
    const ownCodes = count <= 4 * codes.length ? new Int32Array(count).fill(UNSEEN) : undefined;
    for (let index = 0; index < codes.length; index++) {
      const code = codes[index];
      if (code === NULL_CODE) {
        this.appendNull();
      } else if (ownCodes && ownCodes[code] !== UNSEEN) {
        this.appendCode(ownCodes[code]);
      } else {
        this.append(bytes, offsets[code], offsets[code + 1]);
        if (ownCodes) ownCodes[code] = this.codes[this.length - 1];
      }
    }
  }
}
