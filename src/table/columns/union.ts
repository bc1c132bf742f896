import type { ColumnType } from '../../core/types.ts';
import { grown, INITIAL_CAPACITY, type Tally, trimmed } from './buffers.ts';
import { Column } from './column.ts';

type TypeName = ColumnType['name'];

/** The member types that can hold a plain value, best first. */
function typesFor(value: unknown): readonly TypeName[] {
  if (typeof value === 'string') return ['string', 'json', 'decimal', 'char'];
  if (typeof value === 'boolean') return ['boolean'];
  if (typeof value === 'bigint') return ['long', 'instant', 'duration', 'time'];
  if (Number.isInteger(value)) return ['int', 'short', 'byte', 'double', 'float', 'long', 'date'];
  if (typeof value === 'number') return ['double', 'float'];
  if (value instanceof Uint8Array) return ['bytes'];
  return Array.isArray(value) ? ['array'] : ['map'];
}

/** Holds `union<A, B, ...>`. Append the value to `members[index]`, then call `end(index)`. */
export class UnionColumn extends Column {
  /** For each row, which member holds it, and in which of its rows. Null is a null of one member. */
  memberOf: Int8Array = new Int8Array(INITIAL_CAPACITY);
  memberRow: Int32Array = new Int32Array(INITIAL_CAPACITY);
  override mayHaveNulls: boolean = true;
  readonly rowBytes: number = 5;
  private readonly endedRows: Int32Array;
  private readonly nullMember: number;

  constructor(
    private readonly memberTypes: readonly ColumnType[],
    readonly members: readonly Column[],
    private readonly tally: Tally,
  ) {
    super();
    this.endedRows = new Int32Array(members.length);
    // A null in a map member would be sent as an empty map where the server misstates maps.
    this.nullMember = Math.max(
      memberTypes.findIndex(({ name }) => name !== 'map'),
      0,
    );
  }

  override get byteLength(): number {
    return this.members.reduce((sum, member) => sum + member.byteLength, this.length * this.rowBytes);
  }

  end(index: number): void {
    if (this.length === this.memberOf.length) this.memberOf = grown(this.memberOf, 0);
    if (this.length === this.memberRow.length) this.memberRow = grown(this.memberRow, 0);
    this.tally.bytes += this.members[index].rowBytes;
    this.memberOf[this.length] = index;
    this.memberRow[this.length++] = this.endedRows[index]++;
  }

  appendNull(): void {
    this.members[this.nullMember].appendNull();
    this.end(this.nullMember);
  }

  isNull(row: number): boolean {
    return this.members[this.memberOf[row]].isNull(this.memberRow[row]);
  }

  truncate(length: number): void {
    while (this.length > length) this.endedRows[this.memberOf[--this.length]]--;
    for (const [index, member] of this.members.entries()) member.truncate(this.endedRows[index]);
  }

  clear(): void {
    this.memberOf = trimmed(this.memberOf, this.length);
    this.memberRow = trimmed(this.memberRow, this.length);
    for (const member of this.members) member.clear();
    this.endedRows.fill(0);
    this.length = 0;
  }

  protected appendPlain(value: unknown): void {
    const index = typesFor(value)
      .map((name) => this.memberTypes.findIndex((type) => type.name === name))
      .find((found) => found >= 0);
    if (index === undefined) throw new TypeError(`No member of the union holds ${String(value)}`);
    this.members[index].appendValue(value);
    this.end(index);
  }

  protected plainAt(row: number): unknown {
    return this.members[this.memberOf[row]].get(this.memberRow[row]);
  }

  protected appendCopy(source: this, row: number): void {
    const index = source.memberOf[row];
    this.members[index].appendFrom(source.members[index], source.memberRow[row]);
    this.end(index);
  }
}
