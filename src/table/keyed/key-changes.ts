import { Rows } from '../rows.ts';
import type { History } from './history.ts';
import { Operation, type RowOps } from './row-ops.ts';
import { type AwaitedDelete, type KeyedState, NO_ROW } from './state.ts';

interface BatchKeys {
  /** The key columns of the batch. */
  readonly rows: Rows;
  readonly keyOfRow: Int32Array;
  /** Each key's number in the state. */
  readonly stateKeys: Int32Array;
}

/**
 * Carries a row's values from its old key to its new one, for one batch. The delete and the create may come in
 * either order, since their keys may lie in different partitions. A delete that comes first leaves its values in
 * the state. A create that comes first borrows the old key's present values, and the delete then corrects them.
 */
export class KeyChanges {
  /** The creates of this batch that found no values and still lack them, with how many placeholders each had. */
  private readonly unfilled: Map<AwaitedDelete, number> = new Map();
  /** For each of the state's value columns, its index in the batch. */
  private readonly columnIndexes: readonly number[];
  private scratch: Rows | undefined = undefined;

  constructor(
    private readonly raw: Rows,
    private readonly ops: RowOps,
    private readonly keys: BatchKeys,
    private readonly history: History,
    private readonly state: KeyedState,
  ) {
    const names = raw.headers.map(({ name }) => name);
    this.columnIndexes = state.values.headers.map(({ name }) => names.indexOf(name));
  }

  get missingValues(): number {
    return [...this.unfilled.values()].reduce((sum, count) => sum + count, 0);
  }

  /** Called just before a row takes effect. True if it is the create of a change of key. */
  follow(row: number): boolean {
    const { ops, history, state } = this;
    const key = this.keys.keyOfRow[row];
    const stateKey = this.keys.stateKeys[key];
    const isChange = ops.operationOf(row + 1) === Operation.OtherKey;
    if (ops.operationOf(row) === Operation.Delete) {
      state.awaitedDeletes.delete(stateKey);
      if (isChange && history.exists(key)) this.leave(row);
    } else if (history.exists(key)) {
      const awaited = state.awaitedDeletes.get(stateKey);
      if (awaited) awaited.columns = awaited.columns.filter((column) => ops.isKept(row, column));
      // A create for a key that exists is a repeat, and the old key may be another row's by now.
      if (isChange) state.deletedRows.take(this.idOf(row + 1, row));
    } else if (isChange) {
      this.arrive(row);
      return true;
    }
    return false;
  }

  private leave(row: number): void {
    const { state } = this;
    const { keyOfRow, stateKeys } = this.keys;
    const [oldKey, newKey] = [keyOfRow[row], keyOfRow[row + 1]];
    const id = this.idOf(row, row + 1);
    const awaited = state.awaitedDeletes.get(stateKeys[newKey]);
    if (awaited?.id !== id) {
      state.deletedRows.put(id, (rows) => this.copyValues(rows, () => oldKey));
      return;
    }
    state.awaitedDeletes.delete(stateKeys[newKey]);
    this.unfilled.delete(awaited);
    if (awaited.columns.length === 0) return;
    const values = this.stage((column) => (awaited.columns.includes(column) ? oldKey : newKey));
    this.history.restart(newKey, values, row + 1);
  }

  private arrive(row: number): void {
    const { ops, history, state } = this;
    const { keyOfRow, stateKeys } = this.keys;
    const [newKey, oldKey] = [keyOfRow[row], keyOfRow[row + 1]];
    const id = this.idOf(row + 1, row);
    const deleted = state.deletedRows.take(id);
    if (deleted) {
      history.restart(newKey, state.stage(deleted.rows, deleted.row), NO_ROW);
      return;
    }
    const awaited = { id, columns: this.columnIndexes.filter((column) => ops.isKept(row, column)) };
    state.awaitedDeletes.set(stateKeys[newKey], awaited);
    if (history.exists(oldKey))
      history.restart(
        newKey,
        this.stage(() => oldKey),
        NO_ROW,
      );
    else this.unfilled.set(awaited, ops.placeholdersIn(row));
  }

  /** Both halves of a change give the same text. */
  private idOf(oldRow: number, newRow: number): string {
    const { columns } = this.keys.rows;
    return JSON.stringify(columns.flatMap((column) => [`${column.get(oldRow)}`, `${column.get(newRow)}`]));
  }

  private stage(keyFor: (column: number) => number): number {
    this.scratch ??= new Rows(this.state.values.headers);
    this.copyValues(this.scratch, keyFor);
    return this.state.stage(this.scratch, this.scratch.length - 1);
  }

  /** Appends a row in which each column has the value that the given key has at this point of the batch. */
  private copyValues(target: Rows, keyFor: (column: number) => number): void {
    const { history } = this;
    for (const [index, columnIndex] of this.columnIndexes.entries()) {
      const key = keyFor(columnIndex);
      const row = history.latestWithValue(key, columnIndex);
      const column = target.columns[index];
      if (row !== NO_ROW) column.appendFrom(this.raw.columns[columnIndex], row);
      else if (history.remembered[key] === NO_ROW) column.appendNull();
      else column.appendFrom(this.state.values.columns[index], history.remembered[key]);
    }
  }
}
