import type { ScalarColumn } from '../columns.ts';
import type { KeyChanges } from './key-changes.ts';
import { Operation, type RowOps } from './row-ops.ts';
import { NO_ROW } from './state.ts';

export interface Versions {
  readonly columnIndex: number;
  readonly incoming: ScalarColumn;
  readonly remembered: ScalarColumn;
}

/** Which rows of a batch took effect on each key, and in what order. */
export class History {
  /** The placeholders in rows that created their key, apart from changes of key. */
  missingValues: number = 0;
  /** For each key, the last row that took effect. */
  private readonly latest: Int32Array;
  /** For each row that took effect, the one before it since the key was last deleted. */
  private readonly previous: Int32Array;

  constructor(
    private readonly ops: RowOps,
    rowCount: number,
    /** For each key, its row in the keyed state, unless the batch has deleted it. */
    readonly remembered: Int32Array,
  ) {
    this.latest = new Int32Array(remembered.length).fill(NO_ROW);
    this.previous = new Int32Array(ops.keepsValues ? rowCount : 0);
  }

  apply(keyOfRow: Int32Array, versions: Versions | undefined, keyChanges: KeyChanges | undefined): void {
    const { latest, previous, ops } = this;
    const { mayCarryValues } = ops;
    for (let row = 0; row < keyOfRow.length; row++) {
      const key = keyOfRow[row];
      const operation = ops.operationOf(row);
      if (operation === Operation.OtherKey || (operation === Operation.Update && !this.exists(key))) continue;
      if (versions && this.isStale(row, key, versions)) continue;
      const isRenamed = keyChanges?.follow(row);
      if (mayCarryValues && !isRenamed && !this.exists(key)) this.missingValues += ops.placeholdersIn(row);
      if (operation === Operation.Delete) this.remembered[key] = NO_ROW;
      if (previous.length > 0)
        previous[row] = latest[key] === NO_ROW || this.isDelete(latest[key]) ? NO_ROW : latest[key];
      latest[key] = row;
    }
  }

  /** The last row of each key that ends deleted, or of each that does not. */
  lastRows(deletes: boolean): Int32Array {
    const { latest } = this;
    const rows = new Int32Array(latest.length);
    let count = 0;
    for (let key = 0; key < latest.length; key++) {
      if (latest[key] !== NO_ROW && this.isDelete(latest[key]) === deletes) rows[count++] = latest[key];
    }
    return rows.subarray(0, count);
  }

  /** Follows a key's rows back to one that does not keep the column. NO_ROW if all do. */
  rowWithValue(from: number, columnIndex: number): number {
    let row = from;
    while (row !== NO_ROW && this.ops.isKept(row, columnIndex)) row = this.previous[row];
    return row;
  }

  latestWithValue(key: number, columnIndex: number): number {
    return this.rowWithValue(this.latest[key], columnIndex);
  }

  /** Gives the key the values of a row of the state. To have them written, pass a `row` that keeps every column. */
  restart(key: number, remembered: number, row: number): void {
    this.remembered[key] = remembered;
    this.latest[key] = row;
    if (row !== NO_ROW) this.previous[row] = NO_ROW;
  }

  private isDelete(row: number): boolean {
    return this.ops.operationOf(row) === Operation.Delete;
  }

  exists(key: number): boolean {
    const row = this.latest[key];
    return row === NO_ROW ? this.remembered[key] !== NO_ROW : !this.isDelete(row);
  }

  /** A null version is neither lower nor higher than another, and a delete forgets the key's version. */
  private isStale(row: number, key: number, { columnIndex, incoming, remembered }: Versions): boolean {
    if (incoming.isNull(row) || !this.exists(key)) return false;
    const holder = this.latestWithValue(key, columnIndex);
    const others = holder === NO_ROW ? remembered : incoming;
    const otherRow = holder === NO_ROW ? this.remembered[key] : holder;
    return otherRow !== NO_ROW && !others.isNull(otherRow) && incoming.isLess(row, others, otherRow);
  }
}
