// A reset or a replay changes a table beside its logs, so that earlier snapshots no longer show it as it should be.
import { join } from 'node:path';
import { z } from 'zod';
import { hasCode } from '../core/errors.ts';
import type { Host } from '../state/disk.ts';
import { readJsonFile, writeJsonFile } from '../state/json-file.ts';
import { snapshotDirectory } from '../state/snapshots.ts';
import type { CheckpointSet } from './checkpoints.ts';
import type { LogProgress } from './log-progress.ts';
import { type CheckpointOf, revisionSchema } from './records.ts';

export type Revision = CheckpointOf<'revision'>;

const FORMAT_VERSION = 1;
const storedSchema = revisionSchema.extend({ version: z.literal(FORMAT_VERSION) });

/** The last revision that a command has made with this `state_dir`, for when the server has forgotten it. */
export class RevisionFile {
  private readonly path: string;

  constructor(
    private readonly host: Host,
    journalDirectory: string,
  ) {
    this.path = join(snapshotDirectory(journalDirectory), 'revision.json');
  }

  /** A damaged file counts as lost, since the server and the broker hold the same. */
  async read(): Promise<Revision | undefined> {
    const stored = await readJsonFile(this.host, this.path).catch((error: unknown) =>
      hasCode(error, 'STATE_DAMAGED') ? undefined : Promise.reject(error),
    );
    return storedSchema.safeParse(stored).data;
  }

  /** Stores a revision that is later than all that are known, whatever the clocks say. Record it on the server too. */
  async add(epoch: string, isReset: boolean, found: CheckpointSet): Promise<Revision> {
    const earlier = [
      latestRevision(found, await this.read())?.at ?? 0,
      ...found.of('position').map(({ progress }) => progress.revisedAt ?? 0),
    ];
    const at = Math.max(this.host.clock.now(), ...earlier.map((time) => time + 1));
    const revision: Revision = { kind: 'revision', epoch, at, isReset };
    await writeJsonFile(this.host, this.path, { version: FORMAT_VERSION, ...revision });
    return revision;
  }
}

export function latestRevision(found: CheckpointSet, local?: Revision): Revision | undefined {
  const recorded = found.of('revision').at(0);
  return local && local.at > (recorded?.at ?? 0) ? local : recorded;
}

/** The revision to record on the server, if only `state_dir` has it. */
export function unrecordedRevision(found: CheckpointSet, local: Revision | undefined): Revision[] {
  return local && latestRevision(found, local) === local ? [local] : [];
}

/** Notes the revision in a log's progress, if the table's rows reflect it. */
export function withRevision(progress: LogProgress, revision: Revision | undefined): LogProgress {
  if (!revision || revision.at <= (progress.revisedAt ?? 0)) return progress;
  return missesRevision(progress, revision) ? progress : { ...progress, revisedAt: revision.at };
}

/** Whether the table came from a snapshot that is older than the revision. An epoch that outlives its reset was never reset. */
export function missesRevision(progress: LogProgress, revision: Revision | undefined): boolean {
  if (!revision || revision.epoch === progress.tableEpoch) return false;
  return progress.base !== undefined && (progress.revisedAt ?? 0) < revision.at;
}
