import type { TableHandle } from '../coordination/table-handle.ts';
import { BridgeError } from '../core/errors.ts';
import type { Rows } from '../table/rows.ts';
import { Budget } from './budget/budget.ts';
import type { PipelineContext } from './context.ts';

/** Keeps a table within `max_rows` and the server's budget, so that a long backlog cannot exhaust the heap. */
export class Capacity {
  /** The last measured size plus the rows that it may have lacked. Other replicas' rows show at the next `measure`. */
  private size: number = 0;
  /** Running totals of the admitted rows: all, all but the last write's, and those that a read is sure to show. */
  private admitted: number = 0;
  private answered: number = 0;
  private shown: number = 0;
  private readonly maxRows: number;
  /** A blink table keeps no rows, and so has none. */
  private budget: Budget | undefined = undefined;

  constructor(
    private readonly context: PipelineContext,
    private readonly table: TableHandle,
  ) {
    this.maxRows = context.plan.table.maxRows ?? Number.POSITIVE_INFINITY;
  }

  /** Also checks that the name still means this table. It has to be called once before anything else. */
  async measure(): Promise<number> {
    const { shown, admitted } = this;
    const opensBudget = !this.budget && this.table.header.kind !== 'blink';
    const size = await (opensBudget ? this.openBudget() : this.table.check());
    this.size = size + (this.admitted - shown);
    this.budget?.resize(size + (this.admitted - admitted), this.size);
    return size;
  }

  /** Call it about once a second, after `measure`. */
  async tick(): Promise<void> {
    await this.budget?.tick();
  }

  /** What these rows take on the server, as a multiple of what one write should. */
  weigh(adds: Rows): number {
    return this.budget?.weigh(adds) ?? 0;
  }

  /** Waits until at least `least` rows fit, and says how many of `adds` do. */
  async admit(adds: Rows, least: number, signal: AbortSignal): Promise<number> {
    if (!this.budget || adds.length === 0) return adds.length;
    const isKeyed = this.table.header.kind === 'keyed';
    if (this.size + adds.length > this.maxRows) {
      await this.measureAllWrites();
      // A keyed table's rows may all be updates, so it takes whole batches until it is over the limit.
      const needed = isKeyed ? 0 : least;
      await this.context.status.retryWhilePaused('capacity', async () => this.requireRoom(needed), signal);
      if (!isKeyed && this.size + adds.length > this.maxRows) return this.maxRows - this.size;
    }
    const admitted = await this.budget.admit(adds, least, signal);
    if (admitted === adds.length) this.noteWrite(admitted);
    return admitted;
  }

  /** Takes the key columns only. */
  noteDeletes(keys: Rows): void {
    if (keys.length > 0) this.budget?.noteDeletes(keys);
  }

  /** Gives the table's size, which has to be from the same moment as the heap. */
  private async openBudget(): Promise<number> {
    const { context, table } = this;
    const [size, heap, acceptsDictionaries] = await Promise.all([
      table.check(),
      table.client.heap(),
      table.client.acceptsDictionaries(),
    ]);
    this.budget = new Budget(context, table, { size, heap, acceptsDictionaries }, () =>
      this.measureAllWrites(),
    );
    return size;
  }

  /** Writes go one at a time, and each shows in a read once the next has been answered. */
  private noteWrite(rows: number): void {
    this.shown = this.answered;
    this.answered = this.admitted;
    this.admitted += rows;
    this.size += rows;
  }

  /** A read just after a write's answer can still lack its rows. */
  private async measureAllWrites(): Promise<void> {
    if (this.shown < this.admitted) await this.table.checkpoints.nextCycle();
    this.shown = this.answered = this.admitted;
    await this.measure();
  }

  private requireRoom(rows: number): void {
    if (this.size + rows <= this.maxRows) return;
    const message = `the table ${this.table.header.name} has reached table.max_rows; raise that, or use a blink table for a rolling window`;
    throw new BridgeError('TABLE_FULL', message, { retry: true });
  }
}
