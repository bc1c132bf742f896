import type { DoubleColumn } from '../../table/columns.ts';
import type { ColumnHeader } from '../../table/header.ts';
import { allRows, KeyedState, NO_ROW } from '../../table/keyed/state.ts';
import { Rows } from '../../table/rows.ts';
import { rowsCopier } from '../../table/widen.ts';
import type { Layout } from './layout.ts';
import type { DecodedEntry } from './walk.ts';

/** No column of a table can have this name. */
const SEQUENCE: ColumnHeader = { name: '#sequence', type: { name: 'double' } };

/** Knows for each key that exists which entry holds its row. It keeps the keys, and no values. */
export class LatestEntries {
  private readonly memory: KeyedState;
  private readonly scratch: Rows;
  private readonly keys: Rows;
  private readonly copiers: Map<readonly ColumnHeader[], ReturnType<typeof rowsCopier>> = new Map();

  constructor(table: Layout) {
    const columns = [...table.keyColumns, SEQUENCE];
    this.memory = new KeyedState({ name: '', kind: 'keyed', keys: table.keys, columns });
    this.scratch = new Rows(columns);
    this.keys = this.scratch.select(table.keys);
  }

  record({ sequence, adds, deletes }: DecodedEntry): void {
    for (const key of this.numberKeys(deletes)) this.memory.remove(key);
    const keys = this.numberKeys(adds);
    const sequences = this.scratch.column(SEQUENCE.name) as DoubleColumn;
    while (sequences.length < adds.length) sequences.append(sequence);
    this.memory.store(keys, this.scratch);
  }

  /** The rows whose key is held by the entry with that sequence number or, given none, does not exist. */
  rowsHeldBy(rows: Rows, sequence: number | undefined): Int32Array {
    const keys = this.numberKeys(rows);
    const sequences = this.memory.values.column(SEQUENCE.name) as DoubleColumn;
    return allRows(rows).filter((row) => {
      const found = this.memory.rowOf(keys[row]);
      return (found === NO_ROW ? undefined : sequences.values[found]) === sequence;
    });
  }

  /** Goes by the table's present key types, which may be wider. */
  private numberKeys(rows: Rows): Int32Array {
    const copy = this.copiers.get(rows.headers) ?? rowsCopier(rows.headers, this.keys.headers);
    this.copiers.set(rows.headers, copy);
    this.scratch.clear();
    copy(this.keys, rows);
    return this.memory.numberKeys(this.keys, allRows(rows));
  }
}
