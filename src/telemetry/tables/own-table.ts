import { ensureTable } from '../../coordination/lease.ts';
import { systemClock } from '../../core/clock.ts';
import type { ScalarName } from '../../core/types.ts';
import type { Deephaven } from '../../deephaven/client.ts';
import type { ColumnHeader, TableHeader } from '../../table/header.ts';
import { type PlainRow, rowsFromObjects, rowsToObjects } from '../../table/rows.ts';

type ColumnTypes = Readonly<Record<string, ScalarName>>;

function columnsOf(types: ColumnTypes): ColumnHeader[] {
  return Object.entries(types).map(([name, type]) => ({ name, type: { name: type } }));
}

export function instantOf(epochMs: number): bigint {
  return BigInt(Math.round(epochMs)) * 1_000_000n;
}

/** A small keyed table that the bridge publishes about itself. */
export class OwnTable {
  private header: TableHeader;

  constructor(
    private readonly client: Deephaven,
    name: string,
    keys: readonly string[],
    private readonly types: ColumnTypes,
    /** Written only if the table has them, or is new. */
    private readonly optionalTypes: ColumnTypes = {},
  ) {
    this.header = { name, kind: 'keyed', keys, columns: columnsOf(types) };
  }

  async ensure(): Promise<void> {
    const existing = await this.client.describe(this.header.name);
    const optional = columnsOf(this.optionalTypes).filter(
      ({ name }) => existing?.columns.some((column) => column.name === name) ?? true,
    );
    this.header = { ...this.header, columns: [...columnsOf(this.types), ...optional] };
    await ensureTable(this.client, systemClock, this.header);
  }

  async read(): Promise<PlainRow[]> {
    const found: PlainRow[] = [];
    for await (const rows of this.client.read(this.header.name, this.header.columns))
      found.push(...rowsToObjects(rows));
    return found;
  }

  async add(rows: readonly PlainRow[]): Promise<void> {
    if (rows.length === 0) return;
    await this.client.add(this.header.name, rowsFromObjects(this.header.columns, rows));
  }

  async delete(rows: readonly PlainRow[]): Promise<void> {
    if (rows.length === 0) return;
    const { name, columns, keys } = this.header;
    const keyColumns = columns.filter((column) => keys.includes(column.name));
    await this.client.delete(name, rowsFromObjects(keyColumns, rows));
  }
}
