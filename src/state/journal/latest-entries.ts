import type { DoubleColumn } from '../../table/columns.ts';
import type { ColumnHeader } from '../../table/header.ts';
import { keyColumns } from '../../table/keyed/key-columns.ts';
import { KeyedMemory, NO_ROW } from '../../table/keyed/memory.ts';
import { Rows } from '../../table/rows.ts';
import { rowsCopier } from '../../table/widen.ts';
import type { Layout } from './layout.ts';
import type { DecodedEntry } from './walk.ts';

/** No column of a table can have this name. */
const SEQUENCE: ColumnHeader = { name: '#sequence', type: { name: 'double' } };

/** Knows for each key that exists which entry holds its row. It keeps the keys, and no values. */
export class LatestEntries {
  private readonly table: Layout;
  private readonly memory: KeyedMemory;
  private readonly scratch: Rows;
  private readonly keys: Rows;
  private readonly copiers: Map<readonly ColumnHeader[], ReturnType<typeof rowsCopier>> = new Map();

  constructor(table: Layout) {
    const columns = [...table.keyColumns, SEQUENCE];
    this.table = table;
    this.memory = new KeyedMemory({ name: '', kind: 'keyed', keys: table.keys, columns });
    this.scratch = new Rows(columns);
    this.keys = this.scratch.select(table.keys);
  }

  record({ sequence, adds, deletes }: DecodedEntry): void {
    if (deletes.length > 0) this.memory.forget(this.keysOf(deletes));
    this.keysOf(adds);
    const sequences = this.scratch.column(SEQUENCE.name) as DoubleColumn;
    while (sequences.length < adds.length) sequences.append(sequence);
    this.memory.load(this.scratch);
  }

  /** The rows whose key is held by the entry with that sequence number or, given none, does not exist. */
  rowsHeldBy(rows: Rows, sequence: number | undefined): Int32Array {
    const keys = keyColumns(this.keysOf(rows), this.table.keys);
    const sequences = this.memory.rows.column(SEQUENCE.name) as DoubleColumn;
    const held: number[] = [];
    for (let row = 0; row < rows.length; row++) {
      const found = this.memory.find(keys, row);
      if ((found === NO_ROW ? undefined : sequences.values[found]) === sequence) held.push(row);
    }
    return new Int32Array(held);
  }

  /** The keys in the table's present types, which may be wider. */
  private keysOf(rows: Rows): Rows {
    const copy = this.copiers.get(rows.headers) ?? rowsCopier(rows.headers, this.keys.headers);
    this.copiers.set(rows.headers, copy);
    this.scratch.clear();
    copy(this.keys, rows);
    return this.keys;
  }
}
