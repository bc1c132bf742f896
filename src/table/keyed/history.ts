import type { ScalarColumn } from '../columns.ts';
import { type BatchDeletes, compareVersions } from './deleted-versions.ts';
import type { KeyChanges } from './key-changes.ts';
import { isScopeDeletion, Operation, type RowOps, type ScopeDeletion } from './row-ops.ts';
import type { ScopeDeletes } from './scope-deletes.ts';
import { NO_ROW } from './state.ts';

export interface Versions {
  readonly columnIndex: number;
  readonly incoming: ScalarColumn;
  readonly remembered: ScalarColumn;
  readonly deleted: BatchDeletes | undefined;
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
    private readonly versions: Versions | undefined,
    private readonly scopes: ScopeDeletes | undefined,
  ) {
    this.latest = new Int32Array(remembered.length).fill(NO_ROW);
    this.previous = new Int32Array(ops.keepsValues ? rowCount : 0);
  }

  apply(keyOfRow: Int32Array, keyChanges: KeyChanges | undefined): void {
    const { ops, versions } = this;
    for (let row = 0; row < keyOfRow.length; row++) {
      const key = keyOfRow[row];
      const operation = ops.operationOf(row);
      if (operation === Operation.OtherKey || operation === Operation.Outdated) continue;
      if (operation === Operation.Update && !this.exists(key)) continue;
      if (isScopeDeletion(operation)) this.deleteScope(operation, row);
      else if (!versions || !this.isStale(row, key, versions))
        this.takeEffect(operation, row, key, keyChanges);
    }
  }

  /** The keys that end deleted. */
  deletedKeys(): Int32Array {
    const { latest } = this;
    const keys = new Int32Array(latest.length);
    let count = 0;
    for (let key = 0; key < latest.length; key++) {
      if (latest[key] !== NO_ROW && this.isDelete(latest[key])) keys[count++] = key;
    }
    return keys.subarray(0, count);
  }

  /** The last row of each key that the batch has set, and not deleted since. */
  lastRows(): Int32Array {
    const { latest } = this;
    const rows = new Int32Array(latest.length);
    let count = 0;
    for (let key = 0; key < latest.length; key++) {
      if (latest[key] !== NO_ROW && !this.isDelete(latest[key])) rows[count++] = latest[key];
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

  private takeEffect(
    operation: Operation,
    row: number,
    key: number,
    keyChanges: KeyChanges | undefined,
  ): void {
    const { latest, previous, ops, scopes } = this;
    if (scopes && !this.exists(key)) scopes.noteCreated(key);
    const isRenamed = keyChanges?.follow(row);
    if (ops.mayCarryValues && !isRenamed && !this.exists(key)) this.missingValues += ops.placeholdersIn(row);
    if (operation === Operation.Delete) {
      this.remembered[key] = NO_ROW;
      this.versions?.deleted?.note(operation, row);
    }
    if (previous.length > 0)
      previous[row] = latest[key] === NO_ROW || this.isDelete(latest[key]) ? NO_ROW : latest[key];
    latest[key] = row;
  }

  private deleteScope(deletion: ScopeDeletion, row: number): void {
    const { versions } = this;
    const deleted = versions?.deleted;
    deleted?.note(deletion, row);
    if (this.previous.length > 0) this.previous[row] = NO_ROW;
    this.scopes?.apply(deletion, row, (key) => {
      if (!this.exists(key)) return true;
      const order = versions ? this.compareWithKey(row, key, versions) : 1;
      if (order < 0) return false;
      if (deleted && deletion === Operation.Truncate && order !== 1) deleted.hasTie = true;
      this.remembered[key] = NO_ROW;
      this.latest[key] = row;
      return true;
    });
  }

  private isDelete(row: number): boolean {
    const operation = this.ops.operationOf(row);
    return operation === Operation.Delete || isScopeDeletion(operation);
  }

  exists(key: number): boolean {
    const row = this.latest[key];
    return row === NO_ROW ? this.remembered[key] !== NO_ROW : !this.isDelete(row);
  }

  /** A null version is neither lower nor higher than another. */
  private isStale(row: number, key: number, versions: Versions): boolean {
    if (this.exists(key)) return this.compareWithKey(row, key, versions) < 0;
    return versions.deleted?.outranks(row) === true;
  }

  /** Compares a row's version with that of a key that exists. */
  private compareWithKey(row: number, key: number, { columnIndex, incoming, remembered }: Versions): number {
    const holder = this.latestWithValue(key, columnIndex);
    const others = holder === NO_ROW ? remembered : incoming;
    const otherRow = holder === NO_ROW ? this.remembered[key] : holder;
    return otherRow === NO_ROW ? Number.NaN : compareVersions(incoming, row, others, otherRow);
  }
}
