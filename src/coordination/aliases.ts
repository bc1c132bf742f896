// The variables that the bridge keeps beside a table. Each ends in a random id, so none is ever used twice.
import { type Clock, randomId } from '../core/clock.ts';
import type { Checkpoints } from './checkpoints.ts';
import type { CheckpointOf } from './records.ts';

export type TableEpoch = CheckpointOf<'table'>;

export function newVariable(role: 'anchor' | 'alias' | 'offsets', table: string, clock: Clock): string {
  return `_bridge_${role}_${table}_${randomId(clock)}`;
}

/** A writer has a second variable, for the checkpoints, so that a fenced one cannot change those either. */
export function checkpointsAliasOf(alias: string): string {
  return alias.replace('_bridge_alias_', '_bridge_checkpoints_');
}

/** Afterwards no write can start through these, and reads show those that had started. */
export async function fenceAliases(
  checkpoints: Checkpoints,
  aliases: readonly CheckpointOf<'alias'>[],
): Promise<void> {
  if (aliases.length === 0) return;
  await checkpoints.client.unbind(
    aliases.flatMap(({ variable }) => [variable, checkpointsAliasOf(variable)]),
  );
  await checkpoints.barrier();
}

/** Fences them and then deletes their records, so an alias that is not on record has no write under way. */
export async function revokeAliases(
  checkpoints: Checkpoints,
  aliases: readonly CheckpointOf<'alias'>[],
): Promise<void> {
  await fenceAliases(checkpoints, aliases);
  await checkpoints.delete(aliases);
}

/** Stops every write to a table. The anchor goes first, so that no further alias can be bound. */
export async function revokeAnchor(checkpoints: Checkpoints, { anchor }: TableEpoch): Promise<void> {
  await checkpoints.client.unbind([anchor]);
  await checkpoints.barrier();
  const aliases = (await checkpoints.read()).of('alias').filter((alias) => alias.anchor === anchor);
  await revokeAliases(checkpoints, aliases);
}

/** Unbinds every variable that keeps the table in the server's memory. */
export async function endTableEpoch(checkpoints: Checkpoints, table: TableEpoch): Promise<void> {
  await revokeAnchor(checkpoints, table);
  if (table.offsets.length > 0)
    await checkpoints.client.unbind(table.offsets.map(({ variable }) => variable));
}
