import { BridgeError } from '../core/errors.ts';
import type { DeephavenClient } from '../deephaven/api.ts';
import { Fenced } from '../deephaven/errors.ts';
import type { Lease } from './lease.ts';
import {
  CHECKPOINTS,
  type Checkpoint,
  type CheckpointOf,
  fromRow,
  keyOf,
  SERVER_ROWS,
  type Share,
  sharesIn,
  toRow,
} from './records.ts';

/** The bridge uses this second name, so that a script which deletes or redefines the first loses nothing. */
export const CHECKPOINTS_ANCHOR = '_bridge_anchor';
const KEY_COLUMNS = CHECKPOINTS.columns.slice(0, CHECKPOINTS.keys.length);
/** A blink table's running summary is current only after three cycles. */
const BARRIER_CYCLES = 3;
/** The second answer comes from a later cycle, so the cycle of the first has ended. */
const VISIBLE_CYCLES = 2;
/** A filter on the server takes two more calls, which cost about as much as decoding this many rows. */
const MOST_UNFILTERED_ROWS = 300;
const BARRIER: Checkpoint = { kind: 'barrier', epoch: '' };

/** One table's checkpoints, as they were when they were read. */
export class CheckpointSet {
  constructor(readonly all: readonly Checkpoint[]) {}

  /** Those of one table epoch or, if none is given, of any. */
  of<Kind extends Checkpoint['kind']>(kind: Kind, epoch?: string): CheckpointOf<Kind>[] {
    return this.all.filter(
      (each): each is CheckpointOf<Kind> => each.kind === kind && (epoch ?? each.epoch) === each.epoch,
    );
  }
}

/** What the bridges know of one table. It lives on the server, and so is lost together with the rows. */
export class Checkpoints {
  /** Those of all tables, as of the last `read`. */
  shares: readonly Share[] = [];
  /** The most tables that any `read` has shown. */
  tables: number = 0;
  private needsFilter: boolean = false;

  constructor(
    readonly client: DeephavenClient,
    readonly table: string,
  ) {}

  /** May lack the last `write`, unless a later cycle has been awaited. */
  async read(): Promise<CheckpointSet> {
    const names = [this.table, `#${this.table}`];
    const filter = this.needsFilter ? { column: 'TableName', values: [...names, SERVER_ROWS] } : undefined;
    const rows = await this.client
      .readObjects(CHECKPOINTS_ANCHOR, CHECKPOINTS.columns, filter)
      .catch(rethrow);
    const own = rows.filter((row) => names.includes(String(row.TableName)) || row.Stream === '#server');
    this.shares = sharesIn(rows);
    this.tables = Math.max(this.tables, rows.filter(({ Stream }) => Stream === '#incarnation').length);
    this.needsFilter ||= rows.length - own.length > MOST_UNFILTERED_ROWS;
    return new CheckpointSet([
      ...own.map(fromRow),
      ...this.shares.filter(({ table }) => table === this.table),
    ]);
  }

  /** Waits for an update cycle. Through an alias of the checkpoints, it throws Fenced once that is unbound. */
  write(checkpoints: readonly Checkpoint[], alias?: string): Promise<void> {
    return this.add(checkpoints, alias, 1);
  }

  /** Writes, and waits until reads show that and every write that had reached the checkpoints' queue before. */
  writeVisibly(checkpoints: readonly Checkpoint[], alias?: string): Promise<void> {
    return this.add(checkpoints, alias, VISIBLE_CYCLES);
  }

  /** Gives an alias that lasts as long as the lease. Reads show what former holders wrote only after the barrier. */
  async aliasFor(lease: Lease): Promise<string> {
    const alias = lease.variable('lease');
    await this.client.bind(alias, CHECKPOINTS_ANCHOR).catch(rethrow);
    await lease.confirm();
    return alias;
  }

  async delete(checkpoints: readonly Checkpoint[], alias?: string): Promise<void> {
    const keys = checkpoints.map((checkpoint) => keyOf(this.table, checkpoint));
    if (keys.length > 0)
      await this.client.deleteObjects(alias ?? CHECKPOINTS_ANCHOR, KEY_COLUMNS, keys).catch(rethrow);
  }

  /** Waits for one update cycle, which empties a blink table's buffer and shows the writes that were answered before. */
  nextCycle(): Promise<void> {
    return this.write([BARRIER]);
  }

  /** Afterwards, reads show every write that had reached any table's queue before. */
  barrier(): Promise<void> {
    return this.add([BARRIER], undefined, BARRIER_CYCLES);
  }

  private async add(
    checkpoints: readonly Checkpoint[],
    alias: string | undefined,
    times: number,
  ): Promise<void> {
    if (checkpoints.length === 0) return;
    const rows = checkpoints.map((checkpoint) => toRow(this.table, checkpoint));
    const written = this.client.addObjects(alias ?? CHECKPOINTS_ANCHOR, CHECKPOINTS.columns, rows, times);
    return alias ? written : written.catch(rethrow);
  }
}

/** A pipeline must not take the loss of this table for the fencing of its own. */
function rethrow(cause: unknown): never {
  if (!(cause instanceof Fenced)) throw cause;
  const message = `${CHECKPOINTS.name} is gone, and will be created again`;
  throw new BridgeError('CHECKPOINTS_LOST', message, { retry: true, cause });
}
