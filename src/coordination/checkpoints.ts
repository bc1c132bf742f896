import { BridgeError } from '../core/errors.ts';
import type { DeephavenClient } from '../deephaven/api.ts';
import { Fenced } from '../deephaven/errors.ts';
import type { Lease } from './lease.ts';
import { CHECKPOINTS, type Checkpoint, type CheckpointOf, fromRow, keyOf, toRow } from './records.ts';

/** The bridge uses this second name, so that a script which deletes or redefines the first loses nothing. */
export const CHECKPOINTS_ANCHOR = '_bridge_anchor';
const KEY_COLUMNS = CHECKPOINTS.columns.slice(0, CHECKPOINTS.keys.length);
/** A blink table's running summary is current only after three cycles. */
const BARRIER_CYCLES = 3;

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
  constructor(
    readonly client: DeephavenClient,
    readonly table: string,
  ) {}

  /** A write is sure to show only after the barrier. */
  async read(): Promise<CheckpointSet> {
    const rows = await this.client.readObjects(CHECKPOINTS_ANCHOR, CHECKPOINTS.columns).catch(rethrow);
    const names: unknown[] = [this.table, `#${this.table}`];
    const own = rows.filter((row) => names.includes(row.TableName) || row.Stream === '#server');
    return new CheckpointSet(own.map(fromRow));
  }

  /** Waits for an update cycle. Through an alias of the checkpoints, it throws Fenced once that is unbound. */
  async write(checkpoints: readonly Checkpoint[], alias?: string): Promise<void> {
    if (checkpoints.length === 0) return;
    const rows = checkpoints.map((checkpoint) => toRow(this.table, checkpoint));
    const written = this.client.addObjects(alias ?? CHECKPOINTS_ANCHOR, CHECKPOINTS.columns, rows);
    return alias ? written : written.catch(rethrow);
  }

  /** Gives an alias that lasts as long as the lease. Afterwards, reads show all that former holders wrote. */
  async aliasFor(lease: Lease): Promise<string> {
    const alias = lease.variable('lease');
    await this.client.bind(alias, CHECKPOINTS_ANCHOR).catch(rethrow);
    await lease.confirm();
    await this.barrier();
    return alias;
  }

  async delete(checkpoints: readonly Checkpoint[], alias?: string): Promise<void> {
    const keys = checkpoints.map((checkpoint) => keyOf(this.table, checkpoint));
    if (keys.length > 0)
      await this.client.deleteObjects(alias ?? CHECKPOINTS_ANCHOR, KEY_COLUMNS, keys).catch(rethrow);
  }

  /** Waits for one update cycle, which empties a blink table's buffer. */
  nextCycle(): Promise<void> {
    return this.write([{ kind: 'barrier', epoch: '' }]);
  }

  /** Afterwards, reads show every write that had reached any table's queue before. */
  async barrier(): Promise<void> {
    for (let cycle = 0; cycle < BARRIER_CYCLES; cycle++) await this.nextCycle();
  }
}

/** A pipeline must not take the loss of this table for the fencing of its own. */
function rethrow(cause: unknown): never {
  if (!(cause instanceof Fenced)) throw cause;
  const message = `${CHECKPOINTS.name} is gone, and will be created again`;
  throw new BridgeError('CHECKPOINTS_LOST', message, { retry: true, cause });
}
