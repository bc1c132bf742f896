// An input table of the simulated Deephaven.
import type { OffsetSummary } from '../../src/deephaven/api.ts';
import type { TableHeader } from '../../src/table/header.ts';
import { positionNames } from '../../src/table/position-columns.ts';
import type { PlainRow } from '../../src/table/rows.ts';

export interface TableChange {
  readonly rows: readonly PlainRow[];
  readonly isDelete: boolean;
}

export class SimulatedTable {
  /** Changes that the server has answered OK, but that reads do not show yet. */
  readonly acknowledged: TableChange[] = [];
  readonly trackers: { readonly prefix: string; readonly offsets: Map<string, OffsetSummary> }[] = [];
  /** For a blink table, all that it has ever had. */
  private readonly appended: PlainRow[] = [];
  /** A deleted key keeps its place in the order of rows. */
  private readonly byKey = new Map<unknown, PlainRow | undefined>();
  private blink = { cycle: -1, firstRow: 0 };

  constructor(readonly header: TableHeader) {}

  /** Roughly as in Java: a deleted key keeps its slot and its entry, and a string is an object. */
  get heapBytes(): number {
    const { kind, columns } = this.header;
    if (kind === 'blink') return 0;
    const slots = kind === 'keyed' ? this.byKey.size : this.appended.length;
    let bytes = slots * (4 * columns.length + (kind === 'keyed' ? 64 : 0));
    for (const row of this.visibleRows(0))
      for (const { name } of columns) if (typeof row[name] === 'string') bytes += 44 + row[name].length;
    return bytes;
  }

  /** Shows the oldest acknowledged change. */
  commit(cycle: number): void {
    const change = this.acknowledged.shift();
    if (this.blink.cycle !== cycle) this.blink = { cycle, firstRow: this.appended.length };
    this.apply(change, this.appended, this.byKey);
    for (const { prefix, offsets } of this.trackers) summarize(change.rows, prefix, offsets);
  }

  /** What a read shows after this cycle. The array must not be kept or changed. */
  visibleRows(cycle: number): readonly PlainRow[] {
    if (this.header.kind === 'keyed') return presentRows(this.byKey);
    if (this.header.kind === 'append') return this.appended;
    return this.blink.cycle === cycle ? this.appended.slice(this.blink.firstRow) : [];
  }

  /** The rows once every acknowledged change shows. For a blink table, all that it has ever had. */
  rows(): PlainRow[] {
    const appended = [...this.appended];
    const byKey = this.acknowledged.length > 0 ? new Map(this.byKey) : this.byKey;
    for (const change of this.acknowledged) this.apply(change, appended, byKey);
    return this.header.kind === 'keyed' ? presentRows(byKey) : appended;
  }

  private apply({ rows, isDelete }: TableChange, appended: PlainRow[], byKey: typeof this.byKey): void {
    for (const row of rows) {
      if (this.header.kind !== 'keyed') appended.push(row);
      else if (!isDelete) byKey.set(this.keyOf(row), row);
      else if (byKey.has(this.keyOf(row))) byKey.set(this.keyOf(row), undefined);
    }
  }

  private keyOf(row: PlainRow): unknown {
    const { keys } = this.header;
    if (keys.length === 1) return row[keys[0]];
    let key = '';
    for (const name of keys) key += row[name] === null ? '-' : `${String(row[name]).length}:${row[name]}`;
    return key;
  }
}

function presentRows(byKey: Map<unknown, PlainRow | undefined>): PlainRow[] {
  const rows = [];
  for (const row of byKey.values()) if (row) rows.push(row);
  return rows;
}

/** Visits the rows that have a position, with their `topic/partition`. */
export function forEachPosition(
  rows: readonly PlainRow[],
  prefix: string,
  visit: (stream: string, offset: number) => void,
): void {
  const [topic, partition, offset] = positionNames(prefix);
  for (const row of rows) {
    if (row[topic] === null || row[partition] === null || row[offset] === null) continue;
    visit(`${row[topic]}/${row[partition]}`, Number(row[offset]));
  }
}

export function summarize(
  rows: readonly PlainRow[],
  prefix: string,
  into = new Map<string, OffsetSummary>(),
) {
  forEachPosition(rows, prefix, (stream, last) => {
    into.set(stream, { highest: Math.max(last, into.get(stream)?.highest ?? last), last });
  });
  return into;
}
