import { grown, INITIAL_CAPACITY, trimmed } from '../columns/buffers.ts';

export const Operation = {
  Upsert: 0,
  /** Applies only to a key that exists. */
  Update: 1,
  Delete: 2,
  /** Changes nothing. Holds the new key of the delete just before it, or the old key of the upsert. */
  OtherKey: 3,
  /** These delete every key that has the row's values in the columns of a scope, and each has its own scope. */
  Replace: 4,
  Truncate: 5,
  /** Changes nothing, since another log has given its key a later message. */
  Outdated: 6,
} as const;
export type Operation = (typeof Operation)[keyof typeof Operation];
export type ScopeDeletion = typeof Operation.Replace | typeof Operation.Truncate;
export type Deletion = typeof Operation.Delete | ScopeDeletion;

export function isScopeDeletion(operation: Operation): operation is ScopeDeletion {
  return operation === Operation.Replace || operation === Operation.Truncate;
}

/** Why a cell has no value of its own. A placeholder, unlike an absent field, says that there is an earlier one. */
export const Kept = { Absent: 1, Placeholder: 2 } as const;
export type Kept = (typeof Kept)[keyof typeof Kept];

/** Bytes that are zero until set, and cost nothing until then. */
class SparseBytes {
  /** Every byte from here on is zero. */
  end: number = 0;
  private bytes: Uint8Array = new Uint8Array(INITIAL_CAPACITY);

  set(index: number, value: number): void {
    if (index >= this.bytes.length) this.bytes = grown(this.bytes, index + 1);
    if (index >= this.end) this.end = index + 1;
    this.bytes[index] = value;
  }

  get(index: number): number {
    return index < this.end ? this.bytes[index] : 0;
  }

  truncate(end: number): void {
    if (end >= this.end) return;
    this.bytes.fill(0, end, this.end);
    this.end = end;
    while (this.end > 0 && this.bytes[this.end - 1] === 0) this.end--;
  }

  clear(): void {
    this.bytes = trimmed(this.bytes, this.end);
    this.truncate(0);
  }
}

/** What a batch knows of its rows besides their values. */
export class RowOps {
  /** False only if no row has a placeholder or belongs to a change of key. */
  mayCarryValues: boolean = false;
  /** False only if no row belongs to a change of key. */
  changesKeys: boolean = false;
  /** The rows that delete a scope, in order. */
  scopeRows: number[] = [];
  private readonly operations: SparseBytes = new SparseBytes();
  private readonly kept: SparseBytes = new SparseBytes();
  private readonly keptColumns: Uint8Array;

  constructor(private readonly width: number) {
    this.keptColumns = new Uint8Array(width);
  }

  get keepsValues(): boolean {
    return this.kept.end > 0;
  }

  setOperation(row: number, operation: Operation): void {
    this.operations.set(row, operation);
    if (operation === Operation.OtherKey) this.mayCarryValues = this.changesKeys = true;
    if (isScopeDeletion(operation)) this.scopeRows.push(row);
  }

  operationOf(row: number): Operation {
    return this.operations.get(row) as Operation;
  }

  keep(row: number, column: number, why: Kept): void {
    this.kept.set(row * this.width + column, why);
    if (why === Kept.Placeholder) this.mayCarryValues = true;
    this.keptColumns[column] = 1;
  }

  /** False only if no row keeps the column. */
  mayKeep(column: number): boolean {
    return this.keptColumns[column] === 1;
  }

  isKept(row: number, column: number): boolean {
    return this.kept.get(row * this.width + column) !== 0;
  }

  placeholdersIn(row: number): number {
    let count = 0;
    for (let column = 0; column < this.width; column++)
      if (this.kept.get(row * this.width + column) === Kept.Placeholder) count++;
    return count;
  }

  truncate(length: number): void {
    this.operations.truncate(length);
    while ((this.scopeRows.at(-1) ?? -1) >= length) this.scopeRows.pop();
    this.kept.truncate(length * this.width);
  }

  clear(): void {
    this.operations.clear();
    this.kept.clear();
    this.keptColumns.fill(0);
    this.scopeRows = [];
    this.mayCarryValues = this.changesKeys = false;
  }
}
