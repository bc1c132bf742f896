import { type Column, type ScalarColumn, StringColumn } from '../columns.ts';
import type { TableHeader } from '../header.ts';
import { Rows } from '../rows.ts';
import { VersionedKeys } from './deleted-versions.ts';
import { History, type Versions } from './history.ts';
import { KeyChanges } from './key-changes.ts';
import { keyColumns } from './key-columns.ts';
import { KeyIndex } from './key-index.ts';
import type { MarkOutdated } from './key-times.ts';
import { type Deletion, Operation, type RowOps } from './row-ops.ts';
import { ScopeDeletes } from './scope-deletes.ts';
import { type KeyedState, NO_ROW } from './state.ts';

/** What a batch does to its table. No key is in both parts. */
export interface Changes {
  readonly adds: Rows;
  /** Key columns only. */
  readonly deletes: Rows;
  /** How many placeholders for an unchanged value found no earlier value, and so became null. */
  readonly missingValues: number;
  /** A truncate has met a row whose version does not tell whether it came before or after. */
  readonly hasTruncateTie?: boolean;
  /** The last row of the batch that went into this row of `adds`. */
  rawRowOf(addRow: number): number;
}

/** A batch's keys, numbered in the order that they first appear. */
interface Keys {
  readonly keyOfRow: Int32Array;
  readonly firstRows: Int32Array;
}

/** Folds the rows of a keyed batch, in order, to one operation for each key. */
export class Fold {
  private readonly rawKeys: Rows;
  private readonly index: KeyIndex;
  private readonly adds: Rows;
  private readonly deletes: Rows;
  private isClear: boolean = true;

  constructor(
    private readonly header: TableHeader,
    private readonly raw: Rows,
    private readonly ops: RowOps,
  ) {
    this.rawKeys = raw.select(header.keys);
    this.index = new KeyIndex(keyColumns(raw, header.keys));
    this.adds = new Rows(raw.headers);
    this.deletes = new Rows(this.rawKeys.headers);
  }

  run(state: KeyedState | undefined, markOutdated?: MarkOutdated): Changes {
    this.clear();
    this.isClear = false;
    const { keyOfRow, firstRows } = this.numberKeys();
    markOutdated?.({ rows: this.raw, ops: this.ops, keyOfRow, firstRows });
    const ownKeys = state?.numberKeys(this.raw, firstRows) ?? new Int32Array(0);
    const scopes =
      state && this.ops.scopeRows.length > 0
        ? new ScopeDeletes(this.ops, keyOfRow, ownKeys, state)
        : undefined;
    const stateKeys = scopes?.stateKeys ?? ownKeys;
    const remembered = state
      ? stateKeys.map((key) => state.rowOf(key))
      : new Int32Array(firstRows.length).fill(NO_ROW);
    const versions = state && this.versionsIn(state);
    const history = new History(this.ops, keyOfRow.length, remembered, versions, scopes);
    const keyChanges =
      state?.keepsValues && (this.ops.mayCarryValues || state.awaitedDeletes.size > 0)
        ? new KeyChanges(this.raw, this.ops, { rows: this.rawKeys, keyOfRow, stateKeys }, history, state)
        : undefined;
    history.apply(keyOfRow, keyChanges);
    const missingValues = history.missingValues + (keyChanges?.missingValues ?? 0);

    const addRows = history.lastRows();
    const deletedKeys = history.deletedKeys();
    const adds = addRows.length === keyOfRow.length && !this.ops.keepsValues ? this.raw : this.adds;
    if (adds !== this.raw) this.gatherAdds(addRows, keyOfRow, history, state?.values);
    // Only the state has all the keys of a scope.
    const [keys, rowOfKey] = state && scopes ? [state.keys, stateKeys] : [this.rawKeys, firstRows];
    this.deletes.appendRows(
      keys,
      deletedKeys.map((key) => rowOfKey[key]),
    );
    if (state) {
      for (const key of deletedKeys) state.remove(stateKeys[key]);
      const addKeys = addRows.map((row) => stateKeys[keyOfRow[row]]);
      state.store(addKeys, adds);
    }
    return {
      adds,
      deletes: this.deletes,
      missingValues,
      hasTruncateTie: versions?.deleted?.hasTie,
      rawRowOf: (addRow): number => addRows[addRow],
    };
  }

  clear(): void {
    if (this.isClear) return;
    this.index.clear();
    this.adds.clear();
    this.deletes.clear();
    this.isClear = true;
  }

  private numberKeys(): Keys {
    const { length } = this.raw;
    const [first, second] = this.rawKeys.columns;
    const isOneString = !second && first instanceof StringColumn && !first.mayHaveNulls;
    if (isOneString && first.hasDistinctEntries) {
      // The column has numbered its strings already.
      return {
        keyOfRow: first.codes.subarray(0, length),
        firstRows: first.firstRows.subarray(0, first.pool.count),
      };
    }
    const keyOfRow = new Int32Array(length);
    for (let row = 0; row < length; row++) keyOfRow[row] = this.index.add(row);
    return { keyOfRow, firstRows: this.index.rows.subarray(0, this.index.count) };
  }

  private versionsIn({ version, values, scopes, deletedVersions }: KeyedState): Versions | undefined {
    if (version === undefined) return undefined;
    const columnIndex = this.raw.headers.findIndex(({ name }) => name === version);
    const incoming = this.raw.columns[columnIndex] as ScalarColumn;
    const deletions: [Deletion, readonly string[]][] = [[Operation.Delete, this.header.keys], ...scopes];
    const deleted = deletedVersions?.beginBatch(
      new Map(deletions.map(([deletion, keys]) => [deletion, new VersionedKeys(this.raw, keys, version)])),
    );
    return { columnIndex, incoming, remembered: values.column(version) as ScalarColumn, deleted };
  }

  private gatherAdds(
    addRows: Int32Array,
    keyOfRow: Int32Array,
    history: History,
    old: Rows | undefined,
  ): void {
    const oldColumns = new Map<string, Column>(
      old?.headers.map(({ name }, index) => [name, old.columns[index]]),
    );
    for (const [columnIndex, column] of this.adds.columns.entries()) {
      const values = this.raw.columns[columnIndex];
      if (!this.ops.mayKeep(columnIndex)) {
        column.appendRows(values, addRows);
        continue;
      }
      const oldValues = oldColumns.get(this.raw.headers[columnIndex].name);
      const { length } = values;
      const rows = new Int32Array(addRows.length);
      const oldRows: number[] = [];
      for (let add = 0; add < addRows.length; add++) {
        const row = history.rowWithValue(addRows[add], columnIndex);
        const oldRow = row === NO_ROW && oldValues ? history.remembered[keyOfRow[addRows[add]]] : NO_ROW;
        if (oldRow !== NO_ROW) rows[add] = length + oldRows.push(oldRow) - 1;
        // With no value anywhere, the null that stands in for a kept one is right.
        else rows[add] = row === NO_ROW ? addRows[add] : row;
      }
      // Remembered values join the batch's for a moment, so that one bulk copy can pick from both.
      if (oldValues) values.appendRows(oldValues, new Int32Array(oldRows));
      column.appendRows(values, rows);
      values.truncate(length);
    }
  }
}
