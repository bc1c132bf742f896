import type { Clock } from '../core/clock.ts';
import { BridgeError } from '../core/errors.ts';
import type { DeephavenClient, OffsetSummary } from '../deephaven/api.ts';
import type { ColumnHeader, TableHeader } from '../table/header.ts';
import { type ColumnScales, respellKeys } from '../table/keyed/key-spelling.ts';
import type { Rows } from '../table/rows.ts';
import { endTableEpoch, type TableEpoch } from './aliases.ts';
import { CHECKPOINTS_ANCHOR, type CheckpointSet, type Checkpoints } from './checkpoints.ts';
import { CHECKPOINTS } from './records.ts';
import { openServerEpoch, type ServerEpoch } from './server-epoch.ts';
import { sharedSize } from './shared-size.ts';

export interface OpenedTable {
  readonly header: TableHeader;
  readonly table: TableEpoch;
  /** This process began the epoch. */
  readonly isNew: boolean;
}

/** One epoch of a table, as one process holds it. */
export class TableHandle {
  readonly client: DeephavenClient;
  readonly header: TableHeader;
  readonly isNew: boolean;
  /** Equal for all replicas, and new whenever the rows may be gone. */
  readonly epoch: string;
  readonly anchor: string;
  readonly startedEmpty: boolean;
  /** Called, from the first `check` on, when another is worth calling at once. */
  onChange: () => void = () => {};
  private readonly table: TableEpoch;
  private readonly closed: AbortController = new AbortController();
  private isWatching: boolean = false;
  private hasChanged: boolean = false;
  /** A chain of the `verify` calls so far, so that once one has failed, every `check` does. */
  private verified: Promise<void> = Promise.resolve();

  constructor(
    readonly checkpoints: Checkpoints,
    readonly clock: Clock,
    readonly server: ServerEpoch,
    { header, table, isNew }: OpenedTable,
  ) {
    this.client = checkpoints.client;
    this.header = header;
    this.isNew = isNew;
    this.table = table;
    this.epoch = table.epoch;
    this.anchor = table.anchor;
    this.startedEmpty = table.startedEmpty;
  }

  /** Gives the table's size, and throws a retryable error once its name no longer means this table. */
  async check(): Promise<number> {
    const size = await sharedSize(this.client, this.anchor, this.header.name);
    if (size === undefined) throw this.replaced();
    if (!this.isWatching) this.watch();
    if (this.hasChanged) this.verified = this.verified.then(() => this.verify());
    this.hasChanged = false;
    await this.verified;
    return size;
  }

  /** Throws once the epoch is over, so that no checkpoint of a later one is taken for one of an earlier. */
  async readCheckpoints(): Promise<CheckpointSet> {
    const found = await this.checkpoints.read();
    if (found.of('table', this.epoch).length === 0) throw this.replaced();
    return found;
  }

  /** The table's rows, with their keys spelled as they were written. */
  async *readRows(
    variable: string,
    columns: readonly ColumnHeader[],
    scales: ColumnScales,
  ): AsyncGenerator<Rows> {
    for await (const rows of this.client.read(variable, columns))
      yield respellKeys(rows, this.header.keys, scales);
  }

  /** By `topic/partition`, for append and blink tables. Pass the barrier first. */
  summarizeOffsets(prefix: string): Promise<Map<string, OffsetSummary>> {
    const running = this.table.offsets.find((each) => each.prefix === prefix);
    return running
      ? this.client.trackedOffsets(running.variable, prefix)
      : this.client.summarizeOffsets(this.anchor, prefix);
  }

  close(): void {
    this.closed.abort();
  }

  /** A watch ends with its session, and the next one's first call covers the time in between. */
  private watch(): void {
    const variables = [this.header.name, this.anchor, CHECKPOINTS.name, CHECKPOINTS_ANCHOR];
    const noteChange = (): void => {
      this.hasChanged = true;
      this.onChange();
    };
    this.isWatching = true;
    void this.client.watch(variables, noteChange, this.closed.signal).then(() => {
      this.isWatching = false;
    });
  }

  /** The exact test, for when a script has touched a variable. Equal sizes do not prove that two tables are one. */
  private async verify(): Promise<void> {
    const [isSame, { found }] = await Promise.all([
      this.client.isSameTable(this.anchor, this.header.name),
      openServerEpoch(this.checkpoints, this.clock, this.closed.signal),
    ]);
    if (!isSame) throw this.replaced();
    if (found.of('table').at(0)?.anchor === this.anchor) return;
    // The checkpoints no longer name this epoch's variables, so nobody else can unbind them.
    await endTableEpoch(this.checkpoints, this.table);
    throw this.replaced();
  }

  private replaced(): BridgeError {
    const message = `The table ${this.header.name} was deleted or redefined, or Deephaven has restarted`;
    return new BridgeError('TABLE_REPLACED', message, { retry: true });
  }
}
