import type { ColumnHeader } from '../../table/header.ts';
import { NO_TIME_LIMIT } from '../caller.ts';
import { doGet } from '../flight.ts';
import { scopeTicket, type Ticket } from '../protocol.ts';
import type { Export, Session } from '../session.ts';
import type { TableInfo } from '../table-info.ts';

function positionColumns(prefix: string): ColumnHeader[] {
  return [
    { name: `${prefix}Topic`, type: { name: 'string' } },
    { name: `${prefix}Partition`, type: { name: 'int' } },
    { name: `${prefix}Offset`, type: { name: 'long' } },
  ];
}

/** Such as `Kafka`, for a table with KafkaTopic, KafkaPartition and KafkaOffset. */
export function positionPrefixes({ columns }: TableInfo): string[] {
  const names = new Set(columns.map(({ name }) => name));
  return columns
    .filter(({ name, javaType }) => name.endsWith('Offset') && javaType === 'long')
    .map(({ name }) => name.slice(0, -'Offset'.length))
    .filter((prefix) => positionColumns(prefix).every(({ name }) => names.has(name)));
}

export interface Offsets {
  readonly highest: number;
  /** That of the newest row. It is lower once a log has been cut or replaced. */
  readonly last: number;
}

const LAST_OFFSET = 'LastOffset';

/** The offsets of each partition. For a blink table it covers only the rows from now on. */
export function aggregateOffsets(session: Session, variable: string, prefix: string): Promise<Export> {
  const [topic, partition, offset] = positionColumns(prefix).map(({ name }) => name);
  const request = {
    source: { ticket: scopeTicket(variable) },
    aggregations: [
      { columns: { function: { max: {} }, names: [offset] } },
      { columns: { function: { last: {} }, names: [`${LAST_OFFSET}=${offset}`] } },
    ],
    groupBy: [topic, partition],
  };
  // It reads every row, which takes as long as the table is large.
  return session.export(({ ticket }) =>
    session.call('Aggregate', { result: ticket, ...request }, { timeout: NO_TIME_LIMIT }),
  );
}

export async function readOffsets(
  session: Session,
  table: Ticket,
  prefix: string,
): Promise<Map<string, Offsets>> {
  const found = new Map<string, Offsets>();
  const columns: ColumnHeader[] = [...positionColumns(prefix), { name: LAST_OFFSET, type: { name: 'long' } }];
  for await (const rows of doGet(session, table, columns)) {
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
