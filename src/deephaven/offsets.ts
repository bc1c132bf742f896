// Reads the position columns of append and blink tables, by calls that need no console.
import type { ColumnHeader } from '../table/header.ts';
import { positionColumns, positionNames } from '../table/position-columns.ts';
import type { OffsetSummary } from './api.ts';
import { doGet } from './flight.ts';
import { scopeTicket, type Ticket } from './protocol.ts';
import { type DeephavenSession, type Export, NO_TIME_LIMIT } from './session.ts';

const LAST_OFFSET: ColumnHeader = { name: 'LastOffset', type: { name: 'long' } };

/** The summary of each partition, as a table. For a blink table it covers only the rows from now on. */
export function aggregateOffsets(session: DeephavenSession, table: string, prefix: string): Promise<Export> {
  const [topic, partition, offset] = positionNames(prefix);
  const request = {
    source: { ticket: scopeTicket(table) },
    aggregations: [
      { columns: { function: { max: {} }, names: [offset] } },
      { columns: { function: { last: {} }, names: [`${LAST_OFFSET.name}=${offset}`] } },
    ],
    groupBy: [topic, partition],
  };
  // It reads every row, which takes as long as the table is large.
  return session.export(({ ticket }) =>
    session.call('Aggregate', { result: ticket, ...request }, { timeout: NO_TIME_LIMIT }),
  );
}

/** Reads a table that `aggregateOffsets` made. */
export async function readSummary(
  session: DeephavenSession,
  aggregation: Ticket,
  prefix: string,
): Promise<Map<string, OffsetSummary>> {
  const found = new Map<string, OffsetSummary>();
  for await (const rows of doGet(session, aggregation, [...positionColumns(prefix), LAST_OFFSET])) {
    for (let row = 0; row < rows.length; row++) {
      const [topic, partition, highest, last] = rows.columns.map((column) => column.get(row));
      // Rows that a script or a replay added have no position.
      if (topic !== null && partition !== null && highest !== null) {
        found.set(`${topic}/${partition}`, { highest: Number(highest), last: Number(last ?? highest) });
      }
    }
  }
  return found;
}

export async function readOffsets(
  session: DeephavenSession,
  table: string,
  prefix: string,
  firstRow: number,
): Promise<Map<string, number[]>> {
  const range = { source: { ticket: scopeTicket(table) }, start: firstRow, end: Number.MAX_SAFE_INTEGER };
  const slice = await session.export(({ ticket }) => session.call('Slice', { result: ticket, ...range }));
  const selection = { source: { ticket: slice.ticket }, columns: positionNames(prefix) };
  const view = await session
    .export(({ ticket }) => session.call('View', { result: ticket, ...selection }))
    .finally(() => void slice.release());
  const found = new Map<string, number[]>();
  try {
    for await (const rows of doGet(session, view.ticket, positionColumns(prefix))) {
      for (let row = 0; row < rows.length; row++) {
        const [topic, partition, offset] = rows.columns.map((column) => column.get(row));
        if (topic === null || partition === null || offset === null) continue;
        const stream = `${topic}/${partition}`;
        if (!found.has(stream)) found.set(stream, []);
        found.get(stream)?.push(Number(offset));
      }
    }
  } finally {
    void view.release();
  }
  return found;
}
