import { ensureTable } from '../../coordination/lease.ts';
import { systemClock } from '../../core/clock.ts';
import type { ScalarName } from '../../core/types.ts';
import type { Deephaven } from '../../deephaven/client.ts';
import type { TableHeader } from '../../table/header.ts';
import { type PlainRow, rowsFromObjects, rowsToObjects } from '../../table/rows.ts';

export function instantOf(epochMs: number): bigint {
  return BigInt(Math.round(epochMs)) * 1_000_000n;
}

/** A small keyed table that the bridge publishes about itself. */
export class OwnTable {
  private readonly header: TableHeader;

  constructor(
    private readonly client: Deephaven,
    name: string,
    keys: readonly string[],
    types: Readonly<Record<string, ScalarName>>,
  ) {
    const columns = Object.entries(types).map(([column, type]) => ({ name: column, type: { name: type } }));
    this.header = { name, kind: 'keyed', keys, columns };
  }

  ensure(): Promise<void> {
    return ensureTable(this.client, systemClock, this.header);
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
