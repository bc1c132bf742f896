import { grown, INITIAL_CAPACITY, trimmed } from '../columns/buffers.ts';
import { NULL_CODE } from '../columns/bytes.ts';
import { type Column, type ScalarColumn, StringColumn } from '../columns.ts';
import type { TableHeader } from '../header.ts';
import { Rows } from '../rows.ts';
import { type KeyColumn, keyColumns } from './key-columns.ts';
import { KeyIndex } from './key-index.ts';
import { type Marks, Operation } from './marks.ts';
import { type KeyedMemory, NO_ROW } from './memory.ts';

/** What a batch does to its table. No key is in both parts. */
export interface Changes {
  readonly adds: Rows;
  /** Key columns only. */
  readonly deletes: Rows;
  /** The last row of the batch that went into this row of `adds`. */
  rawRowOf(addRow: number): number;
}

/** Whether a row is older than the rows of the batch or the memory that hold its key's version. */
type IsStale = (row: number, key: number) => boolean;

/** Folds the rows of a keyed batch, in order, to one operation for each key. */
export class Fold {
  private readonly raw: Rows;
  private readonly marks: Marks;
  private readonly rawKeys: Rows;
  private readonly keys: readonly KeyColumn[];
  private readonly index: KeyIndex;
  private readonly adds: Rows;
  private readonly deletes: Rows;
  private keyOfRow: Int32Array = new Int32Array(INITIAL_CAPACITY);
  /** For each row that was applied, the one applied to its key before it. */
  private previous: Int32Array = new Int32Array(INITIAL_CAPACITY);
  /** For each key, the last row that was applied to it. */
  private latest: Int32Array = new Int32Array(0);
  /** For each key, its row in the memory. */
  private remembered: Int32Array = new Int32Array(0);

  constructor(header: TableHeader, raw: Rows, marks: Marks) {
    this.raw = raw;
    this.marks = marks;
    this.rawKeys = raw.select(header.keys);
    this.keys = keyColumns(raw, header.keys);
    this.index = new KeyIndex(this.keys);
    this.adds = new Rows(raw.headers);
    this.deletes = new Rows(this.rawKeys.headers);
  }

  run(memory: KeyedMemory | undefined): Changes {
    if (this.index.count > 0) this.clear();
    this.numberKeys();
    const firstRows = this.index.rows.subarray(0, this.index.count);
    this.latest = new Int32Array(firstRows.length).fill(NO_ROW);
    this.remembered = memory ? firstRows.map((row) => memory.find(this.keys, row)) : this.latest.slice();
    this.applyRows(memory && this.staleTest(memory));

    const addRows = this.latestRows(false);
    const isUnchanged = addRows.length === this.raw.length && !this.marks.keepsValues;
    if (!isUnchanged) this.gatherAdds(addRows, memory);
    const adds = isUnchanged ? this.raw : this.adds;
    this.deletes.appendRows(this.rawKeys, this.latestRows(true));
    memory?.forget(this.deletes);
    memory?.load(adds);
    return { adds, deletes: this.deletes, rawRowOf: (addRow): number => addRows[addRow] };
  }

  clear(): void {
    this.index.clear();
    this.adds.clear();
    this.deletes.clear();
  }

  private numberKeys(): void {
    const { length } = this.raw;
    if (length > this.keyOfRow.length) this.keyOfRow = grown(this.keyOfRow, length);
    else this.keyOfRow = trimmed(this.keyOfRow, length);
    if (this.previous.length !== this.keyOfRow.length) this.previous = new Int32Array(this.keyOfRow.length);
    const { keyOfRow, index } = this;
    const [first] = this.keys;
    // Rows that share an entry of a lone string key share the key, which saves hashing them.
    const strings = this.keys.length === 1 && first instanceof StringColumn ? first : undefined;
    for (let row = 0; row < length; row++) {
      const code = strings ? strings.codes[row] : NULL_CODE;
      const twin = strings && code !== NULL_CODE ? strings.firstRows[code] : row;
      keyOfRow[row] = twin < row ? keyOfRow[twin] : index.add(row);
    }
  }

  private applyRows(isStale: IsStale | undefined): void {
    const { keyOfRow, latest, previous, marks } = this;
    const { length } = this.raw;
    for (let row = 0; row < length; row++) {
      const key = keyOfRow[row];
      const operation = marks.operationOf(row);
      if (operation === Operation.Update && !this.exists(key)) continue;
      if (isStale?.(row, key)) continue;
      if (operation === Operation.Delete) this.remembered[key] = NO_ROW;
      previous[row] = latest[key] === NO_ROW || this.isDelete(latest[key]) ? NO_ROW : latest[key];
      latest[key] = row;
    }
  }

  private isDelete(row: number): boolean {
    return this.marks.operationOf(row) === Operation.Delete;
  }

  private exists(key: number): boolean {
    const row = this.latest[key];
    return row === NO_ROW ? this.remembered[key] !== NO_ROW : !this.isDelete(row);
  }

  /** A null version is neither lower nor higher than another, and a delete forgets the key's version. */
  private staleTest(memory: KeyedMemory): IsStale | undefined {
    if (memory.version === undefined) return undefined;
    const columnIndex = this.raw.headers.findIndex(({ name }) => name === memory.version);
    const versions = this.raw.columns[columnIndex] as ScalarColumn;
    const oldVersions = memory.rows.column(memory.version) as ScalarColumn;
    return (row, key): boolean => {
      if (versions.isNull(row) || !this.exists(key)) return false;
      const holder = this.rowWithValue(this.latest[key], columnIndex);
      const others = holder === NO_ROW ? oldVersions : versions;
      const otherRow = holder === NO_ROW ? this.remembered[key] : holder;
      return otherRow !== NO_ROW && !others.isNull(otherRow) && versions.isLess(row, others, otherRow);
    };
  }

  /** Follows a key's rows back to one that does not keep the column. */
  private rowWithValue(from: number, columnIndex: number): number {
    let row = from;
    while (row !== NO_ROW && this.marks.isKept(row, columnIndex)) row = this.previous[row];
    return row;
  }

  private latestRows(deletes: boolean): Int32Array {
    const { latest } = this;
    const rows = new Int32Array(latest.length);
    let count = 0;
    for (let key = 0; key < latest.length; key++) {
      if (latest[key] !== NO_ROW && this.isDelete(latest[key]) === deletes) rows[count++] = latest[key];
    }
    return rows.subarray(0, count);
  }

  private gatherAdds(addRows: Int32Array, memory: KeyedMemory | undefined): void {
    if (!this.marks.keepsValues) {
      this.adds.appendRows(this.raw, addRows);
      return;
    }
    const oldColumns = new Map<string, Column>(
      memory?.columns.map(({ name }, at) => [name, memory.rows.columns[at]]),
    );
    for (const [columnIndex, column] of this.adds.columns.entries()) {
      const values = this.raw.columns[columnIndex];
      const oldValues = oldColumns.get(this.raw.headers[columnIndex].name);
      for (let add = 0; add < addRows.length; add++) {
        const row = this.rowWithValue(addRows[add], columnIndex);
        if (row !== NO_ROW || !oldValues) column.appendFrom(values, row);
        else column.appendFrom(oldValues, this.remembered[this.keyOfRow[addRows[add]]]);
      }
    }
  }
}
