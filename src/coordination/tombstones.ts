// A compacted log drops a tombstone after a while, and a table that has not read it by then keeps the key for good.
import type { Position } from '../core/message.ts';
import type { AssignmentSpec } from '../core/source.ts';

export interface TombstoneHorizon {
  /** Tombstones from before this time, in epoch milliseconds, may be gone. */
  readonly time: number;
  /** The log's first message since then. */
  readonly position: Position;
}

/** Undefined for each log that is not compacted. */
export async function tombstoneHorizons(
  spec: AssignmentSpec,
  now: number,
): Promise<(TombstoneHorizon | undefined)[]> {
  const retentions = (await spec.tombstoneRetentions?.()) ?? [];
  const horizons: (TombstoneHorizon | undefined)[] = spec.logs.map(() => undefined);
  for (const retentionMs of new Set(retentions.filter((each) => each !== undefined))) {
    const time = Math.max(0, now - retentionMs);
    for (const [index, position] of (await spec.positionsAt(time)).entries())
      if (retentions[index] === retentionMs) horizons[index] = { time, position };
  }
  return horizons;
}
