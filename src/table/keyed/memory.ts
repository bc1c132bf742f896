import { grown, INITIAL_CAPACITY } from '../columns/buffers.ts';
import type { ColumnHeader, TableHeader } from '../header.ts';
import { Rows } from '../rows.ts';
import { type KeyColumn, keyColumns } from './key-columns.ts';
import { KeyIndex, NO_KEY } from './key-index.ts';

export const NO_ROW: number = -1;
const SLACK_BYTES: number = 2 ** 16;

export interface MemoryOptions {
  /** The column whose lower value never replaces a row. */
  readonly version?: string;
  /** False if no batch keeps values, so that only keys and versions need remembering. */
  readonly keepsValues?: boolean;
}

/** The bridge's copy of a keyed table, for what depends on a key's previous row. */
export class KeyedMemory {
  /** The columns that are remembered, and that `load` needs. */
  readonly columns: readonly ColumnHeader[];
  readonly version: string | undefined;
  /** Every row since the last sweep. Replaced ones linger, because columns cannot be changed in place. */
  rows: Rows;
  /** How many keys exist. */
  size: number = 0;
  private readonly keys: readonly string[];
  private index: KeyIndex;
  private rowOfKey: Int32Array = new Int32Array(INITIAL_CAPACITY);
  private sweptBytes: number = 0;

  constructor(header: TableHeader, { version, keepsValues = true }: MemoryOptions = {}) {
    this.columns = header.columns.filter(
      ({ name }) => keepsValues || name === version || header.keys.includes(name),
    );
    this.version = version;
    this.keys = header.keys;
    this.rows = new Rows(this.columns);
    this.index = new KeyIndex(keyColumns(this.rows, this.keys));
  }

  /** Remembers copies of these rows, in place of any with the same keys. */
  load(rows: Rows): void {
    const first = this.rows.length;
    this.rows.appendRange(rows.select(this.columns.map(({ name }) => name)));
    this.indexFrom(first);
    this.sweepIfWasteful();
  }

  forget(keys: Rows): void {
    const columns = keyColumns(keys, this.keys);
    for (let row = 0; row < keys.length; row++) {
      const key = this.index.find(columns, row);
      if (key === NO_KEY || this.rowOfKey[key] === NO_ROW) continue;
      this.rowOfKey[key] = NO_ROW;
      this.size--;
    }
  }

  /** Where in `rows` the key of that row is, or NO_ROW. Valid until the next `load`. */
  find(keys: readonly KeyColumn[], row: number): number {
    const key = this.index.find(keys, row);
    return key === NO_KEY ? NO_ROW : this.rowOfKey[key];
  }

  private indexFrom(first: number): void {
    const { length } = this.rows;
    for (let row = first; row < length; row++) {
      const knownKeys = this.index.count;
      const key = this.index.add(row);
      if (key === this.rowOfKey.length) this.rowOfKey = grown(this.rowOfKey, 0);
      if (key === knownKeys || this.rowOfKey[key] === NO_ROW) this.size++;
      this.rowOfKey[key] = row;
    }
  }

  private sweepIfWasteful(): void {
    const bytes = this.rows.byteLength;
    // Few rows can be most of the bytes, so both are watched.
    const hasGrown = this.rows.length > 2 * this.size || bytes > 3 * this.sweptBytes;
    if (!hasGrown || bytes < SLACK_BYTES) return;
    if (this.rows.length > this.size) {
      const live = new Rows(this.columns);
      live.appendRows(
        this.rows,
        this.rowOfKey.subarray(0, this.index.count).filter((row) => row !== NO_ROW),
      );
      this.rows = live;
      this.index = new KeyIndex(keyColumns(live, this.keys));
      this.size = 0;
      this.indexFrom(0);
    }
    this.sweptBytes = this.rows.byteLength;
  }
}
