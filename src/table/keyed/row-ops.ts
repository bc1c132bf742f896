import { grown, INITIAL_CAPACITY, trimmed } from '../columns/buffers.ts';

export const Operation = {
  Upsert: 0,
  /** Applies only to a key that exists. */
  Update: 1,
  Delete: 2,
} as const;
export type Operation = (typeof Operation)[keyof typeof Operation];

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
  private readonly operations: SparseBytes = new SparseBytes();
  private readonly kept: SparseBytes = new SparseBytes();
  private readonly keptColumns: Uint8Array;
  private readonly width: number;

  constructor(width: number) {
    this.width = width;
    this.keptColumns = new Uint8Array(width);
  }

  get keepsValues(): boolean {
    return this.kept.end > 0;
  }

  setOperation(row: number, operation: Operation): void {
    this.operations.set(row, operation);
  }

  operationOf(row: number): Operation {
    return this.operations.get(row) as Operation;
  }

  keep(row: number, column: number): void {
    this.kept.set(row * this.width + column, 1);
    this.keptColumns[column] = 1;
  }

  /** False only if no row keeps the column. */
  mayKeep(column: number): boolean {
    return this.keptColumns[column] === 1;
  }

  isKept(row: number, column: number): boolean {
    return this.kept.get(row * this.width + column) === 1;
  }

  truncate(length: number): void {
    this.operations.truncate(length);
    this.kept.truncate(length * this.width);
  }

  clear(): void {
    this.operations.clear();
    this.kept.clear();
    this.keptColumns.fill(0);
  }
}
