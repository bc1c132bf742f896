import type { Rejection } from '../../core/status.ts';
import type { Deephaven } from '../../deephaven/client.ts';
import type { PlainRow } from '../../table/rows.ts';
import { showable } from '../safe-text.ts';
import { instantOf, OwnTable } from './own-table.ts';

const COLUMNS = {
  Slot: 'int',
  Time: 'instant',
  Pipeline: 'string',
  Position: 'string',
  ColumnName: 'string',
  Reason: 'string',
} as const;

/** The server keeps every key that it has ever seen, so all replicas reuse these few. */
const SLOTS = 500;

/** `bridge_dead_letters`: the latest dead letters of all pipelines and replicas. */
export class DeadLetterTable {
  private readonly table: OwnTable;
  /** Kept after they are written, for a server that restarts. */
  private latest: readonly Rejection[] = [];
  private written: readonly Rejection[] | undefined;

  constructor(
    client: Deephaven,
    private readonly secrets: ReadonlySet<string>,
  ) {
    this.table = new OwnTable(client, 'bridge_dead_letters', ['Slot'], COLUMNS);
  }

  add(rejections: readonly Rejection[]): void {
    this.latest = [...this.latest, ...rejections.slice(-SLOTS)].slice(-SLOTS);
  }

  async attach(): Promise<void> {
    await this.table.ensure();
    this.written = undefined;
  }

  async update(): Promise<void> {
    const { latest } = this;
    if (latest === this.written || latest.length === 0) return;
    const ours = latest.map((rejection) => this.rowOf(rejection)).reverse();
    await this.table.add(rowsToAdd(await this.table.read(), ours));
    this.written = latest;
  }

  private rowOf({ time, pipeline, position, column, reason }: Rejection): PlainRow {
    return {
      Time: instantOf(time),
      Pipeline: pipeline,
      Position: showable(position, this.secrets),
      ColumnName: column === undefined ? null : showable(column, this.secrets),
      Reason: showable(reason, this.secrets),
    };
  }
}

/** Those of our rows that are among the latest and not yet shown, each in a slot that is free or outdated. */
function rowsToAdd(shown: readonly PlainRow[], ours: readonly PlainRow[]): PlainRow[] {
  const unique = new Map<string, PlainRow>();
  for (const row of [...shown, ...ours]) {
    const key = `${row.Pipeline} ${row.Position}`;
    if (!unique.has(key)) unique.set(key, row);
  }
  const latest = [...unique.values()].sort((a, b) => Number(b.Time) - Number(a.Time)).slice(0, SLOTS);
  const taken = new Set(latest.map((row) => row.Slot));
  const free = Array.from({ length: SLOTS }, (_, slot) => slot).filter((slot) => !taken.has(slot));
  return latest
    .filter((row) => row.Slot === undefined)
    .reverse()
    .map((row, index) => ({ ...row, Slot: free[index] }));
}
