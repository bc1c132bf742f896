// Begins, joins and ends a table's epoch, once among racing processes.
import { type Clock, randomId, sleep } from '../core/clock.ts';
import { BridgeError } from '../core/errors.ts';
import type { DeephavenClient } from '../deephaven/api.ts';
import { requireFit, requireLegalName } from '../deephaven/fit.ts';
import type { TableInfo } from '../deephaven/table-info.ts';
import type { TableHeader } from '../table/header.ts';
import { positionPrefixes } from '../table/position-columns.ts';
import { endTableEpoch, newVariable, revokeAnchor, type TableEpoch } from './aliases.ts';
import { type CheckpointSet, Checkpoints } from './checkpoints.ts';
import { createUnderLease, type Lease, withLease } from './lease.ts';
import { openServerEpoch } from './server-epoch.ts';
import { sharedSize } from './shared-size.ts';
import { type OpenedTable, TableHandle } from './table-handle.ts';

export interface TableRequest {
  readonly name: string;
  /** Given the table that exists, if one does. */
  header(existing: TableInfo | undefined): TableHeader;
  /** If false, waits for a script to create the table. */
  readonly create: boolean;
  readonly setup?: string;
  onWait(reason: string): void;
}

const POLL_MS = 500;

/** Finds or creates the table, runs its setup, and tells which epoch it is in. */
export async function openTable(
  client: DeephavenClient,
  clock: Clock,
  request: TableRequest,
  signal: AbortSignal,
): Promise<TableHandle> {
  requireLegalName(request.name);
  const checkpoints = new Checkpoints(client, request.name);
  const { server, found } = await openServerEpoch(checkpoints, clock, signal);
  const opener = new TableOpener(client, clock, checkpoints, request, signal, found);
  return new TableHandle(
    checkpoints,
    clock,
    server,
    await withLease(client, clock, request.name, opener, signal),
  );
}

/** Afterwards running writers are fenced, and the next `openTable` creates the table anew. */
export async function dropTable(client: DeephavenClient, clock: Clock, name: string): Promise<void> {
  requireLegalName(name);
  const checkpoints = new Checkpoints(client, name);
  await openServerEpoch(checkpoints, clock);
  const make = async (lease: Lease): Promise<true> => {
    const info = await client.describe(name);
    if (info && !info.kind) {
      const message = `${name} is not an input table, so no bridge fills it; delete it in Deephaven if you mean to`;
      throw new BridgeError('TABLE_MISFIT', message, { retry: false });
    }
    const alias = await checkpoints.aliasFor(lease);
    await checkpoints.barrier();
    const epochs = (await checkpoints.read()).of('table');
    // The name goes first. A table that outlived its epoch would get all its rows a second time.
    await client.unbind([name]);
    for (const table of epochs) await endTableEpoch(checkpoints, table);
    await checkpoints.barrier();
    await checkpoints.delete(
      (await checkpoints.read()).all.filter(({ kind }) => kind !== 'server' && kind !== 'revision'),
      alias,
    );
    return true;
  };
  await withLease(client, clock, name, { find: async () => undefined, make });
}

/** `wrapped` is an append table that a script has put under a view or a validator: its rows are still there. */
type EpochState = 'current' | 'wrapped' | 'over';

class TableOpener {
  constructor(
    private readonly client: DeephavenClient,
    private readonly clock: Clock,
    private readonly checkpoints: Checkpoints,
    private readonly request: TableRequest,
    private readonly signal: AbortSignal,
    /** Checkpoints that were just read, which spare the first `find` a read of its own. */
    private found: CheckpointSet | undefined,
  ) {}

  async find(): Promise<OpenedTable | undefined> {
    const { name, create, onWait } = this.request;
    while (!create && !(await this.client.describe(name))) {
      onWait(`waiting for a script to create the table ${name}, because table.create is false`);
      await sleep(this.clock, POLL_MS, this.signal);
      this.found = undefined;
    }
    const table = this.found ? this.found.of('table').at(0) : await this.recorded();
    this.found = undefined;
    return table && (await this.stateOf(table)) === 'current' ? this.join(table) : undefined;
  }

  async make(lease: Lease): Promise<OpenedTable | undefined> {
    const { client, checkpoints, request } = this;
    const alias = await checkpoints.aliasFor(lease);
    const isUnused = await this.isUnused(lease);
    if (!isUnused) await checkpoints.barrier();
    const former = isUnused ? undefined : await this.recorded();
    const state = former && (await this.stateOf(former));
    if (former && state === 'current') return this.join(former);
    const existing = isUnused ? undefined : await client.describe(request.name);
    if (!existing && !request.create) return undefined;
    const header = request.header(existing);
    if (existing) requireFit(header, existing);

    if (former || existing) await lease.confirm();
    if (former && state === 'wrapped') {
      const table = await this.moveAnchor(former, alias);
      return table && { header, table, isNew: false };
    }
    if (former) await endTableEpoch(checkpoints, former);
    if (!existing) await createUnderLease(client, lease, header);
    if (request.setup) {
      await lease.confirm();
      await client.runSetup(request.name, request.setup, this.signal);
    }
    return { header, table: await this.beginEpoch(header, alias), isNew: true };
  }

  /** Whether the barrier can be skipped. A former holder's record may still be queued, but nobody can join its epoch. */
  private async isUnused(lease: Lease): Promise<boolean> {
    if (!lease.isFirst) return false;
    const [info, table] = await Promise.all([this.client.describe(this.request.name), this.recorded()]);
    return !info && !table;
  }

  private async recorded(): Promise<TableEpoch | undefined> {
    return (await this.checkpoints.read()).of('table').at(0);
  }

  private async stateOf({ anchor }: TableEpoch): Promise<EpochState> {
    const { client } = this;
    const { name } = this.request;
    const size = await sharedSize(client, anchor, name);
    if (size === undefined) {
      if (!(await client.sharesInputTable(anchor, name))) return 'over';
      // A filtered view looks like a table that has lost rows, and restoring through it would add them all again.
      const message = `A script has bound ${name} to a view that shows only some of its rows; give the view another name, and delete ${name} so that it is filled again`;
      throw new BridgeError('TABLE_FILTERED', message, { retry: false });
    }
    if (await client.isSameTable(anchor, name)) return 'current';
    return size > 0 && (await client.describe(name))?.kind === 'append' ? 'wrapped' : 'over';
  }

  private async join(table: TableEpoch): Promise<OpenedTable | undefined> {
    const info = await this.client.describe(this.request.name);
    if (!info) return undefined;
    const header = this.request.header(info);
    requireFit(header, info);
    return { header, table, isNew: false };
  }

  /** Carries an epoch over to the wrapper. Gives nothing if a script has replaced that since its size was read. */
  private async moveAnchor(former: TableEpoch, alias: string): Promise<TableEpoch | undefined> {
    const anchor = await this.newAnchor();
    if ((await sharedSize(this.client, former.anchor, anchor)) === undefined) {
      await this.client.unbind([anchor]);
      return undefined;
    }
    const table = await this.record({ ...former, anchor }, alias);
    await revokeAnchor(this.checkpoints, former);
    return table;
  }

  /** The checkpoint comes last, so that nobody writes before everything is in place. */
  private async beginEpoch(header: TableHeader, alias: string): Promise<TableEpoch> {
    const { client, clock, request } = this;
    // Setup may have bound the name to something else, such as a validator around the table.
    const info = await client.describe(request.name);
    if (!info) {
      const message = `The table ${request.name} was deleted while it was being set up; table.setup must keep it`;
      throw new BridgeError('TABLE_REPLACED', message, { retry: !request.setup });
    }
    requireFit(header, info);
    const anchor = await this.newAnchor();
    const prefixes = info.kind === 'blink' ? positionPrefixes(info) : [];
    const offsets = prefixes.map((prefix) => ({
      prefix,
      variable: newVariable('offsets', request.name, clock),
    }));
    for (const { prefix, variable } of offsets) await client.trackOffsets(variable, anchor, prefix);
    const startedEmpty = info.kind === 'blink' || info.size === 0;
    return this.record({ kind: 'table', epoch: randomId(clock), anchor, offsets, startedEmpty }, alias);
  }

  /** Resolves once every process can read it. */
  private async record(table: TableEpoch, alias: string): Promise<TableEpoch> {
    await this.checkpoints.writeVisibly([table], alias);
    return table;
  }

  private async newAnchor(): Promise<string> {
    const anchor = newVariable('anchor', this.request.name, this.clock);
    await this.client.bind(anchor, this.request.name);
    return anchor;
  }
}
