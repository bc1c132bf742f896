import { grown, INITIAL_CAPACITY, type Tally, trimmed } from './buffers.ts';
import { Column } from './column.ts';
import type { StringColumn } from './string.ts';

/** Each row is a run of rows in the child columns. */
export abstract class RepeatedColumn extends Column {
  offsets: Int32Array = new Int32Array(INITIAL_CAPACITY);
  readonly rowBytes: number = 4;
  private nulls: Uint8Array = new Uint8Array(INITIAL_CAPACITY);
  private readonly entryBytes: number;

  constructor(
    readonly children: readonly Column[],
    private readonly tally: Tally,
  ) {
    super();
    this.entryBytes = children.reduce((sum, child) => sum + child.rowBytes, 0);
  }

  override get byteLength(): number {
    return this.children.reduce((sum, child) => sum + child.byteLength, this.length * this.rowBytes);
  }

  /** Makes a row of all that was appended to the children since the last row. */
  end(): void {
    this.endAt(this.children[0].length, false);
  }

  /** Makes a row that reaches up to this row of the children. */
  endAt(offset: number, isNull: boolean): void {
    if (this.length + 1 === this.offsets.length) this.offsets = grown(this.offsets, 0);
    if (this.length === this.nulls.length) this.nulls = grown(this.nulls, 0);
    this.tally.bytes += (offset - this.offsets[this.length]) * this.entryBytes;
    this.mayHaveNulls ||= isNull;
    this.nulls[this.length++] = isNull ? 1 : 0;
    this.offsets[this.length] = offset;
  }

  appendNull(): void {
    this.endAt(this.offsets[this.length], true);
  }

  isNull(row: number): boolean {
    return this.nulls[row] === 1;
  }

  makeNullsEmpty(): void {
    this.nulls.fill(0);
    this.mayHaveNulls = false;
  }

  truncate(length: number): void {
    this.length = Math.min(this.length, length);
    for (const child of this.children) child.truncate(this.offsets[this.length]);
  }

  clear(): void {
    this.offsets = trimmed(this.offsets, this.length);
    this.nulls = trimmed(this.nulls, this.length);
    for (const child of this.children) child.clear();
    this.length = 0;
    this.mayHaveNulls = false;
  }

  protected appendCopy(source: this, row: number): void {
    for (let index = 0; index < this.children.length; index++) {
      this.children[index].appendRange(source.children[index], source.offsets[row], source.offsets[row + 1]);
    }
    this.end();
  }

  protected entriesAt<T>(row: number, read: (entry: number) => T): T[] {
    const first = this.offsets[row];
    return Array.from({ length: this.offsets[row + 1] - first }, (_, index) => read(first + index));
  }
}

/** Holds `T[]`. Append the elements to `element`, then call `end`. */
export class ListColumn extends RepeatedColumn {
  constructor(
    readonly element: Column,
    tally: Tally,
  ) {
    super([element], tally);
  }

  protected appendPlain(value: unknown): void {
    for (const element of value as Iterable<unknown>) this.element.appendValue(element);
    this.end();
  }

  protected plainAt(row: number): unknown[] {
    return this.entriesAt(row, (entry) => this.element.get(entry));
  }
}

/** Holds `map<string, T>`. Append each entry to `keys` (distinct, never null) and `values`, then call `end`. */
export class MapColumn extends RepeatedColumn {
  constructor(
    readonly keys: StringColumn,
    readonly values: Column,
    tally: Tally,
  ) {
    super([keys, values], tally);
  }

  protected appendPlain(map: unknown): void {
    for (const [key, value] of map instanceof Map ? map : Object.entries(map as object)) {
      this.keys.appendValue(key);
      this.values.appendValue(value);
    }
    this.end();
  }

  protected plainAt(row: number): Map<unknown, unknown> {
    return new Map(this.entriesAt(row, (entry) => [this.keys.get(entry), this.values.get(entry)]));
  }
}
