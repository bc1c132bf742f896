import { type Clock, randomId } from '../core/clock.ts';
import { hasCode } from '../core/errors.ts';
import type { DeephavenClient } from '../deephaven/api.ts';
import { differences } from '../deephaven/fit.ts';
import { CHECKPOINTS_ANCHOR, Checkpoints } from './checkpoints.ts';
import { createUnderLease, withLease } from './lease.ts';
import { CHECKPOINTS, type CheckpointOf, otherFormat } from './records.ts';
import { sharedSize } from './shared-size.ts';

export type ServerEpoch = CheckpointOf<'server'>;

/** Finds or creates the table of checkpoints, and binds again either of its names that a script has taken. */
export function openServerEpoch(
  client: DeephavenClient,
  clock: Clock,
  signal?: AbortSignal,
): Promise<ServerEpoch> {
  const checkpoints = new Checkpoints(client, CHECKPOINTS.name);
  const fits = async (variable: string): Promise<boolean> => {
    const info = await client.describe(variable).catch((error: unknown) => {
      if (!hasCode(error, 'NOT_A_TABLE')) throw error;
    });
    if (!info) return false;
    if (differences(CHECKPOINTS, info).length === 0) return true;
    if (info.columns.some(({ name }) => name === 'FormatVersion')) throw otherFormat();
    return false;
  };
  const recorded = async (): Promise<ServerEpoch | undefined> =>
    (await checkpoints.read()).of('server').at(0);
  const find = async (): Promise<ServerEpoch | undefined> => {
    if (!(await fits(CHECKPOINTS_ANCHOR))) return undefined;
    const isBound = (await sharedSize(client, CHECKPOINTS_ANCHOR, CHECKPOINTS.name)) !== undefined;
    return isBound ? recorded() : undefined;
  };
  return withLease(
    client,
    clock,
    CHECKPOINTS.name,
    {
      find,
      async make(lease): Promise<ServerEpoch> {
        if (!(await fits(CHECKPOINTS_ANCHOR))) {
          if (await fits(CHECKPOINTS.name)) await client.bind(CHECKPOINTS_ANCHOR, CHECKPOINTS.name);
          else await createUnderLease(client, lease, CHECKPOINTS, CHECKPOINTS_ANCHOR);
        }
        const alias = await checkpoints.aliasFor(lease);
        await client.bind(CHECKPOINTS.name, CHECKPOINTS_ANCHOR);
        const earlier = await recorded();
        if (earlier) return earlier;
        const server: ServerEpoch = { kind: 'server', epoch: randomId(clock), since: clock.now() };
        await checkpoints.write([server], alias);
        // The next holder of the lease must see it.
        await checkpoints.barrier();
        return server;
      },
    },
    signal,
  );
}
