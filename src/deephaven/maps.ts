// Deephaven 42.7 misstates the entries of the Arrow maps that it sends. pyarrow then loses some of them, and
// refuses a whole table for one null map. Such a server gets Arrow maps only on request, and no null in them.
import { holdsType } from '../core/types.ts';
import { mapEntriesIn } from '../table/arrow/index.ts';
import type { ColumnHeader } from '../table/header.ts';
import { type Rows, rowsFromObjects } from '../table/rows.ts';
import type { DeephavenSession } from './session.ts';
import type { TableInfo } from './table-info.ts';
import { upload } from './upload.ts';

const PROBE: ColumnHeader = { name: 'Probe', type: { name: 'map', value: { name: 'int' } } };

/** Tries it, because the version does not tell. An upload comes back in its own schema, so this needs no console. */
export async function misstatesMaps(session: DeephavenSession): Promise<boolean> {
  const rows: Rows = rowsFromObjects([PROBE], [{ Probe: { a: 1, b: 2, c: 3, d: 4 } }, { Probe: null }]);
  const { ticket, release } = await upload(session, rows, { dictionary: false, runEnd: false });
  try {
    let entries: ReturnType<typeof mapEntriesIn>;
    for await (const { header } of session.stream('DoGet', ticket)) entries ??= mapEntriesIn(header);
    return entries?.length !== 4 || entries.nullCount !== 0;
  } finally {
    void release();
  }
}

/** The columns that subscribers receive as Arrow maps, or with Arrow maps inside. */
export function arrowMapColumns(table: TableInfo | undefined): string[] {
  return (table?.columns ?? []).filter(({ arrowType }) => arrowType.includes('Map<')).map(({ name }) => name);
}

/** Whether the table sends one of these columns' maps as text, from which they cannot be read back. */
export function sendsMapsAsText(table: TableInfo, columns: readonly ColumnHeader[]): boolean {
  const exact = arrowMapColumns(table);
  return columns.some(({ name, type }) => holdsType(type, 'map') && !exact.includes(name));
}
