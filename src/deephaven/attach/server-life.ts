// biome-ignore lint/style/noRestrictedImports: this file belongs in coordination
import { withLease } from '../../coordination/lease.ts';
import { systemClock } from '../../core/clock.ts';
import {
  CHECKPOINTS,
  CHECKPOINTS_ANCHOR,
  type Checkpoints,
  otherFormat,
  SERVER_RECORDS,
} from '../checkpoints.ts';
import type { Deephaven } from '../client.ts';
import { differences } from '../fit.ts';
import { newId } from './names.ts';
import { sharedSize } from './same-table.ts';

/** One run of the server, as its first bridge recorded it. */
export interface ServerLife {
  readonly id: string;
  /** In milliseconds since 1970, by that bridge's clock. */
  readonly since: number;
}

const STREAM = '#server';

/** Finds or creates the table of checkpoints, and gives back either of its names that a script has taken. */
export function openServerLife(
  client: Deephaven,
  checkpoints: Checkpoints,
  signal?: AbortSignal,
): Promise<ServerLife> {
  const { scope } = client;
  const fits = async (variable: string): Promise<boolean> => {
    const info = await scope.find(variable);
    if (!info) return false;
    if (differences(CHECKPOINTS, info).length === 0) return true;
    if (info.columns.some(({ name }) => name === 'FormatVersion')) throw otherFormat();
    return false;
  };
  const recorded = async (): Promise<ServerLife | undefined> => {
    const record = (await checkpoints.read(SERVER_RECORDS)).get(STREAM);
    return record && { id: record.incarnation, since: record.position };
  };
  const find = async (): Promise<ServerLife | undefined> => {
    if (!(await fits(CHECKPOINTS_ANCHOR))) return undefined;
    return (await sharedSize(client, CHECKPOINTS_ANCHOR, CHECKPOINTS.name)) === undefined
      ? undefined
      : recorded();
  };
  const make = async (): Promise<ServerLife> => {
    if (!(await fits(CHECKPOINTS_ANCHOR))) {
      if (await fits(CHECKPOINTS.name)) await scope.bind(CHECKPOINTS_ANCHOR, CHECKPOINTS.name);
      else await client.createTable(CHECKPOINTS, CHECKPOINTS_ANCHOR);
    }
    await scope.bind(CHECKPOINTS.name, CHECKPOINTS_ANCHOR);
    const earlier = await recorded();
    if (earlier) return earlier;
    const life = { id: newId(), since: Date.now() };
    await checkpoints.write(SERVER_RECORDS, [
      { stream: STREAM, incarnation: life.id, position: life.since, note: '' },
    ]);
    // The next claimant must see the record.
    await checkpoints.barrier(CHECKPOINTS.name);
    return life;
  };
  return withLease(client, systemClock, CHECKPOINTS.name, { find, make }, signal);
}
