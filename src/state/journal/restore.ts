import { Batch } from '../../table/batch.ts';
import type { TableHeader } from '../../table/header.ts';
import { rowsCopier } from '../../table/widen.ts';
import type { Layout, RowChanges } from './layout.ts';
import type { DecodedEntry } from './walk.ts';

export interface JournalEntry extends RowChanges {
  /** Reading after this number goes on with what follows. */
  readonly sequence: number;
}

const JOINED_ROWS: number = 100_000;
const JOINED_BYTES: number = 16 * 2 ** 20;

type AddToBatch = (batch: Batch, changes: RowChanges) => void;

function batchFiller(layout: Layout, header: TableHeader): AddToBatch {
  const copyAdds = rowsCopier(layout.columns, header.columns);
  const copyDeletes = rowsCopier(layout.keyColumns, header.columns);
  return (batch, { adds, deletes }): void => {
    copyAdds(batch.rows, adds);
    for (let count = adds.length; count > 0; count--) batch.endRow();
    if (deletes.length > 0) copyDeletes(batch.rows, deletes);
    for (let count = deletes.length; count > 0; count--) batch.endDelete();
  };
}

function joined(batch: Batch, sequence: number): JournalEntry {
  const { adds, deletes } = batch.reduce();
  return { sequence, adds, deletes };
}

/** Converts entries to the table's columns, and joins them to a good size. Each is valid until the next. */
export async function* joinEntries(
  entries: AsyncIterable<DecodedEntry>,
  header: TableHeader,
): AsyncGenerator<JournalEntry> {
  const fillers = new Map<Layout, AddToBatch>();
  const batch = new Batch(header);
  let sequence = 0;
  for await (const entry of entries) {
    const { layout } = entry;
    const fill = fillers.get(layout) ?? batchFiller(layout, header);
    fillers.set(layout, fill);
    fill(batch, entry);
    sequence = entry.sequence;
    if (batch.length < JOINED_ROWS && batch.byteLength < JOINED_BYTES) continue;
    yield joined(batch, sequence);
    batch.clear();
  }
  if (batch.length > 0) yield joined(batch, sequence);
}
