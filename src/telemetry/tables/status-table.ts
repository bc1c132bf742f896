import { hostname } from 'node:os';
import { isRunning } from '../../core/process.ts';
import type { Deephaven } from '../../deephaven/client.ts';
import type { PlainRow } from '../../table/rows.ts';
import { showable } from '../safe-text.ts';
import type { Reading } from '../trends.ts';
import { instantOf, OwnTable } from './own-table.ts';

const COLUMNS = {
  Pipeline: 'string',
  Replica: 'string',
  State: 'string',
  Reason: 'string',
  MessagesPerSecond: 'double',
  Lag: 'long',
  Messages: 'long',
  Rows: 'long',
  Deletes: 'long',
  Skipped: 'long',
  DeadLetters: 'long',
  Restores: 'long',
  OldestUnacknowledgedSeconds: 'double',
  Progress: 'double',
  Stalled: 'boolean',
  TableName: 'string',
  Guarantee: 'string',
  Updated: 'instant',
  Expires: 'instant',
} as const;
/** A table that an earlier version has created lacks these. */
const ADDED_COLUMNS = { HeapBytes: 'long', BudgetShare: 'double' } as const;

// In ticks. Each write makes the server run a cycle, so figures wait longer than a change of state does.
const FIGURES_TICKS = 5;
const HEARTBEAT_TICKS = 20;
const EXPIRY_TICKS = 3 * HEARTBEAT_TICKS;

/** `bridge_status`: a row for each pipeline of each replica. */
export class StatusTable {
  private readonly table: OwnTable;
  private readonly replica: string = `${hostname()}:${process.pid}`;
  private written: { tick: number; states: string; all: string } | undefined;
  private sweptTick: number = Number.NEGATIVE_INFINITY;

  constructor(
    client: Deephaven,
    private readonly secrets: ReadonlySet<string>,
    private readonly tickMs: number,
  ) {
    this.table = new OwnTable(client, 'bridge_status', ['Pipeline', 'Replica'], COLUMNS, ADDED_COLUMNS);
  }

  async attach(): Promise<void> {
    await this.table.ensure();
    this.written = undefined;
    this.sweptTick = Number.NEGATIVE_INFINITY;
  }

  async update(readings: readonly Reading[], tick: number): Promise<void> {
    const states = readings
      .map(({ state, reason, stalled, restores }) => [state, reason, stalled, restores])
      .join();
    const all = JSON.stringify(readings);
    const { written } = this;
    const wait = all === written?.all ? HEARTBEAT_TICKS : FIGURES_TICKS;
    if (states === written?.states && tick - written.tick < wait) return;
    await this.table.add(readings.map((reading) => this.rowOf(reading)));
    this.written = { tick, states, all };
    if (tick - this.sweptTick >= HEARTBEAT_TICKS) await this.sweep(readings, tick);
  }

  /** A failed pipeline's row stays, to say why, until another bridge finds it expired. */
  async removeRows(readings: readonly Reading[]): Promise<void> {
    const rows = readings.map((reading) => this.rowOf(reading));
    await this.table.delete(rows.filter((row) => row.State !== 'failed'));
    await this.table.add(rows.filter((row) => row.State === 'failed'));
  }

  /** Deletes the rows of dead replicas. One that was wrongly taken for dead comes back with its next write. */
  private async sweep(readings: readonly Reading[], tick: number): Promise<void> {
    const now = instantOf(Date.now());
    const own = new Set<unknown>(readings.map((reading) => reading.pipeline));
    const others = (await this.table.read()).filter(
      (row) => row.Replica !== this.replica || !own.has(row.Pipeline),
    );
    await this.table.delete(
      others.filter((row) => (row.Expires as bigint) < now || isEndedLocalProcess(String(row.Replica))),
    );
    this.sweptTick = tick;
  }

  private rowOf(reading: Reading): PlainRow {
    const now = Date.now();
    return {
      Pipeline: reading.pipeline,
      Replica: this.replica,
      State: reading.state,
      Reason: showable(reading.reason, this.secrets),
      MessagesPerSecond: Math.round(reading.rate * 10) / 10,
      Lag: reading.lag,
      Messages: reading.messages,
      Rows: reading.rows,
      Deletes: reading.deletes,
      Skipped: reading.skipped,
      DeadLetters: reading.deadLetters,
      Restores: reading.restores,
      OldestUnacknowledgedSeconds: reading.oldestUnacknowledgedMs / 1000,
      Progress: reading.progress ?? null,
      Stalled: reading.stalled,
      TableName: reading.table,
      Guarantee: showable(reading.guarantee, this.secrets),
      Updated: instantOf(now),
      Expires: instantOf(now + EXPIRY_TICKS * this.tickMs),
      HeapBytes: reading.heapBytes,
      BudgetShare: reading.budgetShare,
    };
  }
}

/** After a crash and a restart on one host, there is no need to wait for the old rows to expire. */
function isEndedLocalProcess(replica: string): boolean {
  const [, host, pid] = /^(.*):([1-9]\d*)$/.exec(replica) ?? [];
  return host === hostname() && !isRunning(Number(pid));
}
