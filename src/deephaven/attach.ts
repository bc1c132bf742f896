import { setTimeout as sleep } from 'node:timers/promises';
// biome-ignore lint/style/noRestrictedImports: this file belongs in coordination
import { type Lease, withLease } from '../coordination/lease.ts';
import { systemClock } from '../core/clock.ts';
import { BridgeError } from '../core/errors.ts';
import type { TableHeader } from '../table/header.ts';
import { positionPrefixes } from '../table/position-columns.ts';
import { type Attached, Attachment } from './attach/attachment.ts';
import { newId, newVariable } from './attach/names.ts';
import { type Incarnation, TableRecords } from './attach/records.ts';
import { requireNoFilter, sharedSize } from './attach/same-table.ts';
import { openServerLife } from './attach/server-life.ts';
import { Checkpoints } from './checkpoints.ts';
import type { Deephaven } from './client.ts';
import { requireFit, requireLegalName } from './fit.ts';
import type { TableInfo } from './table-info.ts';

export type { Attachment };

export interface AttachRequest {
  readonly name: string;
  /** Given the table that exists, if one does. */
  header(existing: TableInfo | undefined): TableHeader;
  /** If false, waits for a script to create the table. */
  readonly create: boolean;
  readonly setup?: string;
  onWait(reason: string): void;
}

const WAIT_POLL_MS = 500;

/** Finds or creates the table, runs its setup, and tells which life of the table this is. */
export async function attach(
  client: Deephaven,
  request: AttachRequest,
  signal: AbortSignal,
): Promise<Attachment> {
  requireLegalName(request.name);
  const checkpoints = new Checkpoints(client);
  const server = await openServerLife(client, checkpoints, signal);
  const records = new TableRecords(client, checkpoints, request.name);
  const attached = await withLease(
    client,
    systemClock,
    request.name,
    new Attempt(records, request, signal),
    signal,
  );
  return new Attachment(records, server, attached);
}

/** Afterwards running writers are fenced, and the next `attach` creates the table anew. */
export async function dropTable(client: Deephaven, name: string): Promise<void> {
  requireLegalName(name);
  const checkpoints = new Checkpoints(client);
  await openServerLife(client, checkpoints);
  const records = new TableRecords(client, checkpoints, name);
  const make = async (): Promise<true> => {
    const info = await client.describe(name);
    if (info && !info.kind) {
      const message = `${name} is not an input table, so no bridge fills it; delete it in Deephaven if you mean to`;
      throw new BridgeError('TABLE_MISFIT', message, { retry: false });
    }
    const incarnation = await records.incarnation();
    if (incarnation) await records.end(incarnation);
    if (info) await client.unbind([name]);
    await checkpoints.delete(name, (await checkpoints.read(name)).keys());
    return true;
  };
  await withLease(client, systemClock, name, { find: async () => undefined, make });
}

/** `wrapped` is an append table that a script has put under a view or a validator: its rows are still there. */
type Standing = 'current' | 'wrapped' | 'over';

class Attempt {
  private readonly client: Deephaven;
  private readonly records: TableRecords;
  private readonly request: AttachRequest;
  private readonly signal: AbortSignal;

  constructor(records: TableRecords, request: AttachRequest, signal: AbortSignal) {
    this.client = records.client;
    this.records = records;
    this.request = request;
    this.signal = signal;
  }

  async find(): Promise<Attached | undefined> {
    const { name, create, onWait } = this.request;
    if (!create && !(await this.client.describe(name))) {
      onWait(`waiting for a script to create the table ${name}, because table.create is false`);
      while (!(await this.client.describe(name))) {
        await sleep(WAIT_POLL_MS, undefined, { signal: this.signal }).catch(() =>
          this.signal.throwIfAborted(),
        );
      }
    }
    const incarnation = await this.records.incarnation();
    return incarnation && (await this.standing(incarnation)) === 'current'
      ? this.join(incarnation)
      : undefined;
  }

  async make(claim: Lease): Promise<Attached | undefined> {
    const { client, records, request } = this;
    const former = await records.incarnation();
    const standing = former && (await this.standing(former));
    if (former && standing === 'current') return this.join(former);
    const existing = await client.describe(request.name);
    if (!existing && !request.create) return undefined;
    const header = request.header(existing);
    if (existing) requireFit(header, existing);

    await claim.confirm();
    if (former && standing === 'wrapped') {
      const incarnation = { ...former, anchor: await this.newAnchor() };
      await records.record(incarnation);
      await records.fence(former);
      return { header, incarnation, isNew: false };
    }
    if (former) await records.end(former);
    if (!existing) await client.createTable(header);
    if (request.setup) {
      await claim.confirm();
      await client.runSetup(request.name, request.setup, this.signal);
    }
    return { header, incarnation: await this.begin(header, claim), isNew: true };
  }

  private async standing({ anchor }: Incarnation): Promise<Standing> {
    const { client, request } = this;
    const size = await sharedSize(client, anchor, request.name);
    if (size === undefined) {
      await requireNoFilter(client, anchor, request.name);
      return 'over';
    }
    if (await client.isSameTable(anchor, request.name)) return 'current';
    return size > 0 && (await client.describe(request.name))?.kind === 'append' ? 'wrapped' : 'over';
  }

  private async join(incarnation: Incarnation): Promise<Attached | undefined> {
    const info = await this.client.describe(this.request.name);
    if (!info) return undefined;
    const header = this.request.header(info);
    requireFit(header, info);
    return { header, incarnation, isNew: false };
  }

  /** The record comes last, so that nobody writes before everything is in place. */
  private async begin(header: TableHeader, claim: Lease): Promise<Incarnation> {
    const { client, records, request } = this;
    // Setup may have bound the name to something else, such as a validator around the table.
    const info = await client.describe(request.name);
    if (!info) {
      const message = `The table ${request.name} was deleted while it was being set up; table.setup must keep it`;
      throw new BridgeError('TABLE_REPLACED', message, { retry: !request.setup });
    }
    requireFit(header, info);
    await claim.confirm();
    const anchor = await this.newAnchor();
    const prefixes = info.kind === 'blink' ? positionPrefixes(info) : [];
    const offsets = prefixes.map((prefix) => ({ prefix, variable: newVariable('offsets', request.name) }));
    for (const { prefix, variable } of offsets) {
      await client.trackOffsets(variable, anchor, prefix);
    }
    const incarnation = {
      id: newId(),
      anchor,
      offsets,
      startedEmpty: info.kind === 'blink' || info.size === 0,
    };
    await claim.confirm();
    await records.record(incarnation);
    return incarnation;
  }

  private async newAnchor(): Promise<string> {
    const anchor = newVariable('anchor', this.request.name);
    await this.client.scope.bind(anchor, this.request.name);
    return anchor;
  }
}
