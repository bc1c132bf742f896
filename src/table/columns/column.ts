/**
 * A reusable buffer of values. Columns store and do not validate: the caller keeps values in range and
 * away from Deephaven's null markers, which fixed-width columns use for null just as the server does.
 */
export abstract class Column {
  length: number = 0;
  /** False only if no row is null, which lets encoders skip the search. */
  mayHaveNulls: boolean = false;
  /** The bytes that every row takes, whatever its value. */
  abstract readonly rowBytes: number;

  get byteLength(): number {
    return this.length * this.rowBytes;
  }

  abstract appendNull(): void;
  abstract isNull(row: number): boolean;
  /** Drops the rows from `length` on, and any list, map or union value that was begun and not ended. */
  abstract truncate(length: number): void;
  /** Empties the column for reuse. */
  abstract clear(): void;

  protected abstract appendPlain(value: unknown): void;
  protected abstract plainAt(row: number): unknown;
  protected abstract appendCopy(source: this, row: number): void;

  /** Appends a plain value as `get` gives it. Not for hot paths. */
  appendValue(value: unknown): void {
    if (value === null || value === undefined) this.appendNull();
    else this.appendPlain(value);
  }

  get(row: number): unknown {
    return this.isNull(row) ? null : this.plainAt(row);
  }

  /** Copies a row from another column of the same type. */
  appendFrom(source: this, row: number): void {
    if (source.isNull(row)) this.appendNull();
    else this.appendCopy(source, row);
  }

  appendRange(source: this, start: number, end: number): void {
    for (let row = start; row < end; row++) this.appendFrom(source, row);
  }

  appendRows(source: this, rows: Int32Array): void {
    for (let index = 0; index < rows.length; index++) this.appendFrom(source, rows[index]);
  }
}

/** A column whose values can be keys and versions. */
export abstract class ScalarColumn extends Column {
  /** Appends the last value so many more times. */
  repeatLast(count: number): void {
    for (let left = count; left > 0; left--) this.appendFrom(this, this.length - 1);
  }

  /** Equal for equal values, also between columns. */
  abstract hash(row: number): number;
  /** As Deephaven compares keys: null equals null, and 1.0 differs from 1.00. */
  abstract equals(row: number, other: this, otherRow: number): boolean;
  /** Neither value may be null. */
  abstract isLess(row: number, other: this, otherRow: number): boolean;
}
