import { type Clock, randomId } from '../core/clock.ts';
import { hasCode } from '../core/errors.ts';
import { differences } from '../deephaven/fit.ts';
import { CHECKPOINTS_ANCHOR, type CheckpointSet, type Checkpoints } from './checkpoints.ts';
import { createUnderLease, withLease } from './lease.ts';
import { CHECKPOINTS, type CheckpointOf, otherFormat } from './records.ts';
import { sharedSize } from './shared-size.ts';

export type ServerEpoch = CheckpointOf<'server'>;

export interface OpenedServer {
  readonly server: ServerEpoch;
  /** The checkpoints that were read on the way. */
  readonly found: CheckpointSet;
}

/** Finds or creates the table of checkpoints, and binds again either of its names that a script has taken. */
export function openServerEpoch(
  checkpoints: Checkpoints,
  clock: Clock,
  signal?: AbortSignal,
): Promise<OpenedServer> {
  const { client } = checkpoints;
  const fits = async (variable: string): Promise<boolean> => {
    const info = await client.describe(variable).catch((error: unknown) => {
      if (!hasCode(error, 'NOT_A_TABLE')) throw error;
    });
    if (!info) return false;
    if (differences(CHECKPOINTS, info).length === 0) return true;
    if (info.columns.some(({ name }) => name === 'FormatVersion')) throw otherFormat();
    return false;
  };
  const recorded = async (): Promise<OpenedServer | undefined> => {
    const found = await checkpoints.read();
    const server = found.of('server').at(0);
    return server && { server, found };
  };
  const find = async (): Promise<OpenedServer | undefined> => {
    const [isFit, size] = await Promise.all([
      fits(CHECKPOINTS_ANCHOR),
      sharedSize(client, CHECKPOINTS_ANCHOR, CHECKPOINTS.name),
    ]);
    return isFit && size !== undefined ? recorded() : undefined;
  };
  return withLease(
    client,
    clock,
    CHECKPOINTS.name,
    {
      find,
      async make(lease): Promise<OpenedServer | undefined> {
        const hasAnchor = await fits(CHECKPOINTS_ANCHOR);
        const isNew = !hasAnchor && !(await fits(CHECKPOINTS.name));
        if (isNew) await createUnderLease(client, lease, CHECKPOINTS, CHECKPOINTS_ANCHOR);
        else if (!hasAnchor) await client.bind(CHECKPOINTS_ANCHOR, CHECKPOINTS.name);
        const alias = await checkpoints.aliasFor(lease);
        await client.bind(CHECKPOINTS.name, CHECKPOINTS_ANCHOR);
        // No former holder can have written to a table that this one has created.
        if (!isNew) await checkpoints.barrier();
        const earlier = isNew ? undefined : await recorded();
        if (earlier) return earlier;
        await checkpoints.writeVisibly(
          [{ kind: 'server', epoch: randomId(clock), since: clock.now() }],
          alias,
        );
        return recorded();
      },
    },
    signal,
  );
}
