import type { TableHandle } from '../coordination/table-handle.ts';
import { BridgeError } from '../core/errors.ts';
import type { MappingSpec } from '../mapping/spec.ts';
import type { Rows } from '../table/rows.ts';
import type { PipelineContext } from './context.ts';

const PRIMITIVE_TYPES = /^(boolean|byte|short|int|long|float|double|char|instant)$/;
/** What the server spends beside a value's own bytes: on a Java object, and on a key's place in its map. */
const OBJECT_BYTES = 40;
const KEY_BYTES = 100;

/** Keeps a table within `max_rows`, so that a long backlog cannot exhaust the server's heap. */
export class Capacity {
  /** The last measured size plus the rows that it may have lacked. Other replicas' rows show at the next `measure`. */
  private size: number = 0;
  /** Running totals of the admitted rows: all, all but the last write's, and those that a read is sure to show. */
  private admitted: number = 0;
  private answered: number = 0;
  private shown: number = 0;
  private rowsSeen: number = 0;
  private bytesSeen: number = 0;
  private readonly overheadBytes: number;

  constructor(
    private readonly context: PipelineContext,
    private readonly table: TableHandle,
    { columns }: MappingSpec,
    private readonly heapBytes: number,
  ) {
    const objects = columns.filter(
      ({ type, bookkeeping }) => !bookkeeping && !PRIMITIVE_TYPES.test(type.name),
    );
    this.overheadBytes = objects.length * OBJECT_BYTES + (table.header.kind === 'keyed' ? KEY_BYTES : 0);
  }

  private get maxRows(): number {
    const rowBytes = this.bytesSeen / this.rowsSeen + this.overheadBytes;
    return this.context.plan.table.maxRows ?? Math.floor(this.heapBytes / 2 / rowBytes);
  }

  /** Also checks that the name still means this table. */
  async measure(): Promise<number> {
    const { shown } = this;
    const size = await this.table.check();
    this.size = size + (this.admitted - shown);
    return size;
  }

  /** Waits until at least `least` rows fit, and says how many of `adds` do. */
  async admit(adds: Rows, least: number, signal: AbortSignal): Promise<number> {
    const { kind } = this.table.header;
    if (kind === 'blink' || adds.length === 0) return adds.length;
    this.rowsSeen += adds.length;
    this.bytesSeen += adds.byteLength;
    if (this.size + adds.length > this.maxRows) {
      await this.measureAllWrites();
      // A keyed table's rows may all be updates, so it takes whole batches until it is over the limit.
      const needed = kind === 'keyed' ? 0 : least;
      await this.context.status.retryWhilePaused('capacity', async () => this.requireRoom(needed), signal);
    }
    const admitted = kind === 'keyed' ? adds.length : Math.min(adds.length, this.maxRows - this.size);
    if (admitted === adds.length) this.noteWrite(admitted);
    return admitted;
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
    const limit = this.context.plan.table.maxRows ? 'table.max_rows' : "what fits in half the server's heap";
    const message = `the table has reached ${limit}; raise table.max_rows, or keep a rolling window instead`;
    throw new BridgeError('TABLE_FULL', message, { retry: true });
  }
}
