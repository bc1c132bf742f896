// Who may write. Each writer goes through an alias of the table, and a successor unbinds it before looking at the rows.
import { checkpointsAliasOf, fenceAliases, newVariable, revokeAliases } from './aliases.ts';
import { CHECKPOINTS_ANCHOR, type CheckpointSet } from './checkpoints.ts';
import { type Lease, withLease } from './lease.ts';
import type { Checkpoint, CheckpointOf } from './records.ts';
import type { TableHandle } from './table-handle.ts';

type AliasRecord = CheckpointOf<'alias'>;

const WAITING = 'waiting for another process to restore its journal or replay dead letters';
/** A lease that is free is taken sooner than this. */
const WAIT_NOTICE_MS = 1000;

/** The right to write, until a successor takes it. */
export interface WriteAccess {
  /** The alias to write rows through. */
  readonly variable: string;
  /** As the former writers left them. With nobody to fence, it is the very set that `confirm` was given. */
  readonly found: CheckpointSet;
  /** Throws Fenced once the right is gone. */
  checkpoint(checkpoints: readonly Checkpoint[]): Promise<void>;
  /** The same, and reads show them afterwards. */
  checkpointVisibly(checkpoints: readonly Checkpoint[]): Promise<void>;
  release(): Promise<void>;
}

export interface Takeover {
  /** What the writer owns, such as its partitions. Writers whose scopes do not overlap work side by side. */
  readonly scope: readonly string[];
  /** The consumer group for which it reads. */
  readonly group?: string;
  /** Whether it has yet to claim a topic for that group, for which it must fence the writers of all other groups. */
  isClaiming?(found: CheckpointSet): boolean;
  /** Rejects unless this process still owns the scope. A paused former owner must not fence its successor. */
  confirm(found: CheckpointSet): Promise<unknown>;
  /** Called with a reason before waiting for exclusive work, and with none afterwards. */
  onWait(reason: string | undefined): void;
}

/** Fences the former writers of a scope. Afterwards reads show all that they wrote, and they can write no more. */
export async function takeOver(
  table: TableHandle,
  takeover: Takeover,
  signal: AbortSignal,
): Promise<WriteAccess> {
  for (;;) {
    signal.throwIfAborted();
    const [own, found] = await register(table, [...takeover.scope], takeover.group);
    // Exclusive work may have revoked the alias before it was bound. It is then bound, but no successor would fence it.
    const isOnRecord = found.of('alias').some(({ variable }) => variable === own.variable);
    if (isOnRecord && !isReserved(found)) return fenceOthers(table, own, found, takeover);
    await revokeAliases(table.checkpoints, [own]);
    if (!isReserved(found)) continue;
    takeover.onWait(WAITING);
    const find = async (): Promise<true | undefined> =>
      !isReserved(await table.readCheckpoints()) || undefined;
    // The lease comes free if its holder has died, and then what it left is cleared up here.
    const make = async (lease: Lease): Promise<true> =>
      (await find()) ?? runExclusive(table, lease, async () => {});
    await withLease(table.client, table.clock, subjectOf(table), { find, make }, signal).finally(() =>
      takeover.onWait(undefined),
    );
  }
}

/** Fences every writer, and keeps them all out until the work is done. */
export async function withExclusiveAccess(
  table: TableHandle,
  work: (access: WriteAccess) => Promise<void>,
  signal: AbortSignal,
  onWait: Takeover['onWait'] = () => {},
): Promise<void> {
  const cancel = table.clock.schedule(WAIT_NOTICE_MS, () => onWait(WAITING));
  const endWait = (): void => {
    cancel();
    onWait(undefined);
  };
  const make = (lease: Lease): Promise<true> => {
    endWait();
    return runExclusive(table, lease, work);
  };
  const find = async (): Promise<undefined> => undefined;
  await withLease(table.client, table.clock, subjectOf(table), { find, make }, signal).finally(endWait);
}

function subjectOf({ header }: TableHandle): string {
  return `${header.name}/exclusive`;
}

async function runExclusive(
  table: TableHandle,
  lease: Lease,
  work: (access: WriteAccess) => Promise<void>,
): Promise<true> {
  const [own, found] = await register(table, 'exclusive');
  const access = await fenceOthers(table, own, found, { confirm: () => lease.confirm() });
  await work(await resolvePendingRestores(table, access));
  await access.release();
  await table.checkpoints.nextCycle();
  return true;
}

/** Each writer is on record before it looks for others, so of any two, at least one sees the other. */
async function register(
  table: TableHandle,
  scope: AliasRecord['scope'],
  group?: string,
): Promise<[AliasRecord, CheckpointSet]> {
  const { client, checkpoints, epoch, anchor } = table;
  const variable = newVariable('alias', table.header.name, table.clock);
  const own: AliasRecord = { kind: 'alias', epoch, variable, anchor, scope, group };
  await checkpoints.writeVisibly([own]);
  await Promise.all([
    client.bind(variable, anchor),
    client.bind(checkpointsAliasOf(variable), CHECKPOINTS_ANCHOR),
  ]);
  // If the epoch ends after this check, whoever ends it finds the alias.
  const [found] = await Promise.all([table.readCheckpoints(), table.check()]);
  return [own, found];
}

async function fenceOthers(
  table: TableHandle,
  own: AliasRecord,
  found: CheckpointSet,
  { confirm, isClaiming }: Pick<Takeover, 'confirm' | 'isClaiming'>,
): Promise<WriteAccess> {
  const { checkpoints } = table;
  const release = (): Promise<void> => revokeAliases(checkpoints, [own]);
  // Only aliases that were read before ownership was confirmed are surely those of former owners.
  await confirm(found).catch(async (error: unknown) => {
    await release();
    throw error;
  });
  const others = found.of('alias').filter(({ variable }) => variable !== own.variable);
  const isOtherGroup = ({ group }: AliasRecord): boolean => !!own.group && !!group && group !== own.group;
  const former = others.filter((other) => !isOtherGroup(other) && conflicts(own, other));
  // These stay on record, since they still own their scopes and may be about to bind their aliases.
  const rivals = isClaiming?.(found) ? others.filter(isOtherGroup) : [];
  await Promise.all([revokeAliases(checkpoints, former), fenceAliases(checkpoints, rivals)]);
  return {
    variable: own.variable,
    found: former.length + rivals.length > 0 ? await table.readCheckpoints() : found,
    checkpoint: (written) => checkpoints.write(written, checkpointsAliasOf(own.variable)),
    checkpointVisibly: (written) => checkpoints.writeVisibly(written, checkpointsAliasOf(own.variable)),
    release,
  };
}

function conflicts({ scope }: AliasRecord, other: AliasRecord): boolean {
  if (!Array.isArray(scope) || !Array.isArray(other.scope)) return true;
  const owned = new Set(scope);
  return other.scope.some((part) => owned.has(part));
}

/** Exclusive work is under way, or was interrupted. */
function isReserved(found: CheckpointSet): boolean {
  const epoch = found.of('table').at(0)?.epoch;
  return (
    found.of('alias').some(({ scope }) => scope === 'exclusive') ||
    found.of('journal', epoch).some(({ pending }) => pending)
  );
}

/** Nobody has written since a restore was interrupted, so an append table's size tells whether its last write landed. */
async function resolvePendingRestores(table: TableHandle, access: WriteAccess): Promise<WriteAccess> {
  const interrupted = access.found.of('journal', table.epoch).filter(({ pending }) => pending);
  if (interrupted.length === 0) return access;
  const size = await table.check();
  await access.checkpointVisibly(
    interrupted.map(({ pending, ...journal }) =>
      pending && table.header.kind === 'append' && size >= pending.size
        ? { ...journal, sequence: pending.sequence }
        : journal,
    ),
  );
  return { ...access, found: await table.readCheckpoints() };
}
