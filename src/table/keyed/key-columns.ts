import { DecimalColumn, type ScalarColumn } from '../columns.ts';
import type { Rows } from '../rows.ts';

/** One part of a key. */
export interface KeyColumn {
  hash(row: number): number;
  equals(row: number, other: this, otherRow: number): boolean;
}

/** Deephaven drops a decimal's trailing zeros when it is read back, so keys are matched by value. */
class DecimalKeys implements KeyColumn {
  constructor(private readonly column: DecimalColumn) {}

  hash(row: number): number {
    return this.column.isNull(row) ? 0 : this.column.hashOfValue(row);
  }

  equals(row: number, { column: other }: this, otherRow: number): boolean {
    const { column } = this;
    if (column.equals(row, other, otherRow)) return true;
    if (column.isNull(row) || other.isNull(otherRow)) return false;
    return !column.isLess(row, other, otherRow) && !other.isLess(otherRow, column, row);
  }
}

export function keyColumns(rows: Rows, keys: readonly string[]): readonly KeyColumn[] {
  const { columns } = rows.select(keys);
  return columns.map((column) =>
    column instanceof DecimalColumn ? new DecimalKeys(column) : (column as ScalarColumn),
  );
}
