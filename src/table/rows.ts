import { type Column, createColumn } from './columns.ts';
import type { ColumnHeader } from './header.ts';

export type PlainRow = Record<string, unknown>;

/** Named columns of equal length. */
export class Rows {
  constructor(
    readonly headers: readonly ColumnHeader[],
    readonly columns: readonly Column[] = headers.map((header) => createColumn(header.type)),
  ) {}

  get length(): number {
    return this.columns[0]?.length ?? 0;
  }

  get byteLength(): number {
    return this.columns.reduce((sum, column) => sum + column.byteLength, 0);
  }

  column(name: string): Column | undefined {
    return this.columns[this.headers.findIndex((header) => header.name === name)];
  }

  /** Some of the columns, shared and not copied. */
  select(names: readonly string[]): Rows {
    const indexOf = new Map(this.headers.map((header, index) => [header.name, index]));
    const indices = names.map((name) => indexOf.get(name) ?? -1);
    if (indices.includes(-1)) throw new RangeError(`No column is named ${names[indices.indexOf(-1)]}`);
    return new Rows(
      indices.map((index) => this.headers[index]),
      indices.map((index) => this.columns[index]),
    );
  }

  /** Copies a range of rows that have the same columns. */
  appendRange(source: Rows, start: number = 0, end: number = source.length): void {
    for (const [index, column] of this.columns.entries())
      column.appendRange(source.columns[index], start, end);
  }

  /** Copies the listed rows. */
  appendRows(source: Rows, rows: Int32Array): void {
    for (const [index, column] of this.columns.entries()) column.appendRows(source.columns[index], rows);
  }

  clear(): void {
    for (const column of this.columns) column.clear();
  }
}

/** For small tables. Values are as `rowsToObjects` gives them; a missing one is null, and numbers serve as bigints. */
export function rowsFromObjects(headers: readonly ColumnHeader[], objects: Iterable<object>): Rows {
  const rows = new Rows(headers);
  for (const object of objects) {
    for (const [index, { name }] of headers.entries()) {
      rows.columns[index].appendValue(Object.hasOwn(object, name) ? (object as PlainRow)[name] : null);
    }
  }
  return rows;
}

/** `long` is a bigint, times are bigint nanoseconds, `date` is days, and `decimal` and `json` are strings. */
export function rowsToObjects(rows: Rows): PlainRow[] {
  return Array.from({ length: rows.length }, (_, row) =>
    Object.fromEntries(rows.headers.map(({ name }, index) => [name, rows.columns[index].get(row)])),
  );
}
