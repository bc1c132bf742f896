import { grown, INITIAL_CAPACITY } from '../columns/buffers.ts';
import type { ColumnHeader, TableHeader } from '../header.ts';
import { Rows } from '../rows.ts';
import { DeletedRows } from './deleted-rows.ts';
import type { DeletedVersions } from './deleted-versions.ts';
import { keyColumns } from './key-columns.ts';
import { KeyIndex, NO_KEY } from './key-index.ts';
import type { ScopeDeletion } from './row-ops.ts';
import { ScopeIndex } from './scope-index.ts';

export const NO_ROW: number = -1;
const SLACK_BYTES: number = 2 ** 16;

interface KeyedStateOptions {
  /** The column whose lower value never replaces a row. */
  readonly version?: string;
  /** False if no batch keeps values, so that only keys and versions need remembering. */
  readonly keepsValues?: boolean;
  /** The key columns by which snapshots and truncates delete. */
  readonly scopes?: ReadonlyMap<ScopeDeletion, readonly string[]>;
  /** Without it, a delete forgets its key's version. */
  readonly deletedVersions?: DeletedVersions;
}

/** A row was created under its new key before its old key was deleted. */
export interface AwaitedDelete {
  readonly id: string;
  /** The batch's columns that are still to get the old key's last values. */
  columns: readonly number[];
}

export function allRows({ length }: Rows): Int32Array {
  const rows = new Int32Array(length);
  for (let row = 0; row < length; row++) rows[row] = row;
  return rows;
}

/** The bridge's copy of a keyed table, for what depends on a key's previous row. */
export class KeyedState {
  /** The columns that are remembered, and that `load` needs. */
  readonly columns: readonly ColumnHeader[];
  readonly version: string | undefined;
  readonly keepsValues: boolean;
  readonly scopes: ReadonlyMap<ScopeDeletion, readonly string[]>;
  readonly deletedVersions: DeletedVersions | undefined;
  /** A key's number is its row here. */
  keys: Rows;
  /** The other columns than the keys. Replaced rows linger until a sweep, since columns cannot change in place. */
  values: Rows;
  /** How many keys exist. */
  size: number = 0;
  readonly deletedRows: DeletedRows;
  /** By the number of the new key, which exists. */
  awaitedDeletes: Map<number, AwaitedDelete> = new Map();
  private readonly keyNames: readonly string[];
  private readonly valueNames: readonly string[];
  private index: KeyIndex;
  private readonly scopeIndexes: Map<ScopeDeletion, ScopeIndex> = new Map();
  private rowOfKey: Int32Array = new Int32Array(INITIAL_CAPACITY);
  private valueRows: number = 0;
  private sweptBytes: number = 0;

  constructor(header: TableHeader, options: KeyedStateOptions = {}) {
    const { version, keepsValues = true } = options;
    const isKey = (name: string): boolean => header.keys.includes(name);
    this.columns = header.columns.filter(({ name }) => keepsValues || name === version || isKey(name));
    this.version = version;
    this.keepsValues = keepsValues;
    this.scopes = options.scopes ?? new Map();
    this.deletedVersions = options.deletedVersions;
    this.keyNames = header.keys;
    this.valueNames = this.columns.map(({ name }) => name).filter((name) => !isKey(name) || name === version);
    const empty = new Rows(this.columns);
    this.values = new Rows(empty.select(this.valueNames).headers);
    this.deletedRows = new DeletedRows(this.values.headers);
    this.keys = empty.select(this.keyNames);
    this.index = new KeyIndex(keyColumns(this.keys, this.keyNames));
  }

  /** Remembers copies of these rows, in place of any with the same keys. */
  load(rows: Rows): void {
    this.store(this.numberKeys(rows, allRows(rows)), rows);
  }

  /** The numbers of the listed rows' keys, valid until the next `store`. An unknown key gets one too. */
  numberKeys(source: Rows, rows: Int32Array): Int32Array {
    const { columns } = source.select(this.keyNames);
    const keys = keyColumns(source, this.keyNames);
    return rows.map((row) => {
      const known = this.index.find(keys, row);
      if (known !== NO_KEY) return known;
      for (let index = 0; index < columns.length; index++)
        this.keys.columns[index].appendFrom(columns[index], row);
      const key = this.index.add(this.index.count);
      if (key === this.rowOfKey.length) this.rowOfKey = grown(this.rowOfKey, 0);
      this.rowOfKey[key] = NO_ROW;
      return key;
    });
  }

  /** The key's row in `values`, or NO_ROW if it does not exist. */
  rowOf(key: number): number {
    return this.rowOfKey[key];
  }

  /** Covers every key that has a number, and is valid until the next `store`. */
  scopeIndex(deletion: ScopeDeletion): ScopeIndex {
    const index =
      this.scopeIndexes.get(deletion) ?? new ScopeIndex(this.keys, this.scopes.get(deletion) ?? []);
    this.scopeIndexes.set(deletion, index);
    index.update();
    return index;
  }

  remove(key: number): void {
    if (this.rowOfKey[key] !== NO_ROW) this.size--;
    this.rowOfKey[key] = NO_ROW;
  }

  /** Copies a row into `values` for no key, and gives its number, which is valid until the next `store`. */
  stage(source: Rows, row: number): number {
    this.values.appendRange(source, row, row + 1);
    return this.valueRows++;
  }

  /** Gives each of these keys the row at the same place. */
  store(keys: Int32Array, rows: Rows): void {
    this.values.appendRange(rows.select(this.valueNames));
    for (let index = 0; index < keys.length; index++) {
      if (this.rowOfKey[keys[index]] === NO_ROW) this.size++;
      this.rowOfKey[keys[index]] = this.valueRows++;
    }
    if (this.index.count > 2 * this.size && this.keys.byteLength > SLACK_BYTES) this.sweepKeys();
    // A few replaced rows can be most of the bytes, so both are watched.
    const bytes = this.values.byteLength;
    const isWasteful = this.valueRows > 2 * this.size || bytes > 4 * this.sweptBytes;
    if (isWasteful && bytes + this.valueRows > SLACK_BYTES) this.sweepValues();
  }

  private liveKeys(): Int32Array {
    const live = new Int32Array(this.size);
    for (let key = 0, count = 0; count < live.length; key++)
      if (this.rowOfKey[key] !== NO_ROW) live[count++] = key;
    return live;
  }

  private sweepKeys(): void {
    const live = this.liveKeys();
    const old = this.keys;
    this.keys = new Rows(old.headers);
    this.keys.appendRows(old, live);
    this.index = new KeyIndex(keyColumns(this.keys, this.keyNames));
    this.scopeIndexes.clear();
    const awaitedDeletes = this.awaitedDeletes;
    this.awaitedDeletes = new Map();
    for (let key = 0; key < live.length; key++) {
      this.rowOfKey[this.index.add(key)] = this.rowOfKey[live[key]];
      const awaited = awaitedDeletes.get(live[key]);
      if (awaited) this.awaitedDeletes.set(key, awaited);
    }
  }

  private sweepValues(): void {
    if (this.valueRows > this.size) {
      const live = this.liveKeys();
      const rows = live.map((key) => this.rowOfKey[key]);
      const old = this.values;
      this.values = new Rows(old.headers);
      this.values.appendRows(old, rows);
      for (let row = 0; row < live.length; row++) this.rowOfKey[live[row]] = row;
      this.valueRows = live.length;
    }
    this.sweptBytes = this.values.byteLength;
  }
}
