import { Tally } from './columns/buffers.ts';
import { type Column, createColumn } from './columns.ts';
import type { TableHeader } from './header.ts';
import { type Changes, Fold } from './keyed/fold.ts';
import type { MarkOutdated } from './keyed/key-times.ts';
import { Kept, Operation, RowOps, type ScopeDeletion } from './keyed/row-ops.ts';
import type { KeyedState } from './keyed/state.ts';
import { Rows } from './rows.ts';

export type { Changes };

/** Collects rows for one write. Append values to each of `columns`, then end as many rows. */
export class Batch {
  readonly columns: readonly Column[];
  /** The rows as they were appended, deletes included. */
  readonly rows: Rows;
  length: number = 0;
  private readonly ops: RowOps;
  private readonly tally: Tally = new Tally();
  /** The bytes that every row takes, whatever its values. */
  readonly rowBytes: number;
  private fold: Fold | undefined = undefined;

  constructor(readonly header: TableHeader) {
    this.columns = header.columns.map(({ type }) => createColumn(type, this.tally));
    this.rows = new Rows(header.columns, this.columns);
    this.ops = new RowOps(this.columns.length);
    this.rowBytes = this.columns.reduce((sum, column) => sum + column.rowBytes, 0);
  }

  get byteLength(): number {
    return this.length * this.rowBytes + this.tally.bytes;
  }

  /** Whether any row called `keep`. */
  get keepsValues(): boolean {
    return this.ops.keepsValues;
  }

  /** Whether a row may take its values from that of its former key. */
  get changesKeys(): boolean {
    return this.ops.changesKeys;
  }

  /** Whether any row deletes a scope, whose keys only a keyed state can tell. */
  get deletesScopes(): boolean {
    return this.ops.scopeRows.length > 0;
  }

  /** The rows that delete a scope in this way. */
  scopeRows(deletion: ScopeDeletion): number[] {
    return this.ops.scopeRows.filter((row) => this.ops.operationOf(row) === deletion);
  }

  /** Stands in for an append: the key's previous value stays. With no previous value, it is null. */
  keep(columnIndex: number, why: Kept = Kept.Absent): void {
    const column = this.columns[columnIndex];
    this.markKept(column.length, columnIndex, why);
    column.appendNull();
  }

  /** As `keep`, for a null that is already appended. */
  markKept(row: number, columnIndex: number, why: Kept = Kept.Absent): void {
    this.ops.keep(row, columnIndex, why);
  }

  /** False where the row only stands in for a value: in a delete, in another key, or for a value that is kept. */
  setsValue(row: number, columnIndex: number): boolean {
    const operation = this.ops.operationOf(row);
    if (operation !== Operation.Upsert && operation !== Operation.Update) return false;
    return !this.ops.isKept(row, columnIndex);
  }

  /** Marks the next row to be ended as one that applies only if its key exists. */
  clearOnly(): void {
    this.ops.setOperation(this.length, Operation.Update);
  }

  endRow(): void {
    this.length++;
  }

  endRows(count: number): void {
    this.length += count;
  }

  /** A delete has nulls outside its keys, except that it may carry a version. */
  endDelete(): void {
    this.ops.setOperation(this.length++, Operation.Delete);
  }

  /** Ends a row that deletes a scope. It has nulls outside that scope's columns, except that it may carry a version. */
  endScope(deletion: ScopeDeletion): void {
    this.ops.setOperation(this.length++, deletion);
  }

  /**
   * Ends a row that says where the one before it moved: the new key of a delete, or the old key of an upsert,
   * which then keeps that key's values. The row keeps every column outside its keys.
   */
  endOtherKey(): void {
    this.ops.setOperation(this.length++, Operation.OtherKey);
  }

  /** Drops the rows from `length` on, and any that were begun and not ended. */
  truncate(length: number): void {
    this.length = Math.min(this.length, length);
    for (const column of this.columns) column.truncate(this.length);
    this.ops.truncate(this.length);
    this.tally.bytes = this.rows.byteLength - this.length * this.rowBytes;
  }

  clear(): void {
    // An empty batch says nothing about how large the buffers need to be.
    if (this.length > 0) {
      this.rows.clear();
      this.ops.clear();
      this.fold?.clear();
    }
    this.truncate(0);
  }

  /** Valid until the next `clear` or `reduce`. A keyed batch is folded in order to one operation for each key. */
  reduce(state?: KeyedState, markOutdated?: MarkOutdated): Changes {
    if (this.header.kind !== 'keyed')
      return { adds: this.rows, deletes: new Rows([]), missingValues: 0, rawRowOf: (row): number => row };
    this.fold ??= new Fold(this.header, this.rows, this.ops);
    const { bytes } = this.tally;
    const changes = this.fold.run(state, markOutdated);
    // Folding borrows room in the columns, and gives it back.
    this.tally.bytes = bytes;
    return changes;
  }
}
