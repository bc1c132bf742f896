// Fills a new keyed table from a snapshot, before any replica reads its logs into it.
import type { Plan } from '../config/plan.ts';
import type { CheckpointSet } from '../coordination/checkpoints.ts';
import { type WriteAccess, withExclusiveAccess } from '../coordination/fencing.ts';
import { fromCommit, type LogProgress, streamKey } from '../coordination/log-progress.ts';
import type { CheckpointOf } from '../coordination/records.ts';
import { latestRevision, type Revision, unrecordedRevision } from '../coordination/revisions.ts';
import { type TombstoneHorizon, tombstoneHorizons } from '../coordination/tombstones.ts';
import { sleep } from '../core/clock.ts';
import type { AssignmentSpec, LogState } from '../core/source.ts';
import type { StatusTracker } from '../core/status-tracker.ts';
import { Refusal } from '../deephaven/errors.ts';
import type { RowLimit } from '../recovery/restore-journal.ts';
import type { SnapshotStore, StoredSnapshot } from '../state/snapshots.ts';
import { isIncomplete, type MappedTable, mappingSum, type SnapshotNote } from './snapshots.ts';

type Snapshot = StoredSnapshot<SnapshotNote>;

export interface RestoreOptions extends MappedTable {
  readonly plan: Plan;
  readonly status: StatusTracker;
  readonly store: SnapshotStore<SnapshotNote>;
  readonly spec: AssignmentSpec;
  readonly limit: RowLimit;
  /** What `state_dir` remembers. */
  readonly local: Readonly<Record<string, LogProgress | undefined>>;
  readonly revision: Revision | undefined;
}

/** One of this replica's own logs. */
interface OwnLog extends LogState {
  readonly stream: string;
  readonly known: readonly LogProgress[];
  /** Only a compacted log has one. */
  readonly horizon: TombstoneHorizon | undefined;
}

/** Long enough for a replica that runs to find the new table. */
const PEER_WAIT_MS = 10_000;
const POLL_MS = 500;

export class SnapshotRestore {
  private hasLoaded: boolean = false;

  constructor(
    private readonly options: RestoreOptions,
    private readonly signal: AbortSignal,
  ) {}

  /** Does nothing once any replica has begun to fill the table. True if this one has loaded a snapshot. */
  async run(): Promise<boolean> {
    const { table, spec, status, store, plan } = this.options;
    const damaged: string[] = [];
    const stored = await status.retryWhilePaused(
      'storage',
      () => store.list((folder) => damaged.push(folder)),
      this.signal,
    );
    if (table.isNew && stored.length + damaged.length === 0 && spec.peers.length <= 1) return false;
    const found = await table.readCheckpoints();
    if (this.hasBegun(found)) return false;
    for (const folder of damaged) plan.log.warn(damageWarning(folder));
    const logs = await this.describeLogs(found);
    const snapshot = await this.choose(stored, logs, latestRevision(found, this.options.revision));
    const needsPeer = snapshot ? !isSufficient(snapshot, logs) : this.needsSnapshot(logs);
    if (needsPeer && spec.peers.length > 1 && (await this.waitForPeers())) return false;
    if (!snapshot && found.of('snapshot', table.epoch).length === 0) return false;
    const load = (access: WriteAccess): Promise<void> => this.load(snapshot, access);
    await withExclusiveAccess(table, load, this.signal, status.pauser('replica'));
    return this.hasLoaded;
  }

  private hasBegun(found: CheckpointSet): boolean {
    const { epoch } = this.options.table;
    return found.of('position', epoch).length > 0 || found.of('snapshot', epoch).some(({ loaded }) => loaded);
  }

  private async describeLogs(found: CheckpointSet): Promise<OwnLog[]> {
    const { spec, status, local, table } = this.options;
    const recorded = new Map(found.of('position').map(({ stream, progress }) => [stream, progress]));
    const [states, horizons] = await status.retryWhilePaused(
      'source',
      () => Promise.all([spec.describe(), tombstoneHorizons(spec, table.clock.now())]),
      this.signal,
    );
    return spec.logs.map(streamKey).map((stream, index) => {
      const copies = [fromCommit(states[index].committed), local[stream], recorded.get(stream)];
      return {
        ...states[index],
        stream,
        horizon: horizons[index],
        known: copies.filter((copy) => copy !== undefined),
      };
    });
  }

  /** Whether the logs alone may not give the table that there was. */
  private needsSnapshot(logs: readonly OwnLog[]): boolean {
    const { update } = this.options.mapping.table;
    return logs.some(({ earliest, known }) =>
      known.some(({ origin, next }) => origin < earliest || (update === 'merge' && origin < next)),
    );
  }

  private async choose(
    stored: readonly Snapshot[],
    logs: readonly OwnLog[],
    revision: Revision | undefined,
  ): Promise<Snapshot | undefined> {
    const { plan, spec, store } = this.options;
    // A new group starts afresh, which is how a loss is accepted.
    const own = stored.filter(({ note }) => note.logs.some(({ group }) => group === spec.group));
    const sufficient = own.filter((snapshot) => isSufficient(snapshot, logs));
    for (const snapshot of new Set([...sufficient, ...own])) {
      const doubt = this.doubtAbout(snapshot, logs, revision);
      if (doubt && !this.isOnlyCopy(snapshot, logs)) continue;
      const misfit = snapshot.layout.misfit(this.options.table.header);
      if (misfit) {
        plan.log.warn(`the snapshot ${snapshot.folder} is not restored, because ${misfit}`);
      } else if (await store.isIntact(snapshot)) {
        if (doubt)
          plan.log.warn(`${doubt}; its rows come back as they were, since the topic may have lost some`);
        return snapshot;
      } else {
        plan.log.warn(damageWarning(snapshot.folder));
      }
    }
    return undefined;
  }

  /** Whether the logs have lost some of what the snapshot has. */
  private isOnlyCopy(snapshot: Snapshot, logs: readonly OwnLog[]): boolean {
    const merges = this.options.mapping.table.update === 'merge';
    return (
      (merges && logs.some(({ horizon }) => horizon)) ||
      someLog(snapshot, logs, ({ earliest }, { origin }) => earliest > origin)
    );
  }

  /** Why reading the logs afresh would be better, if they still had everything. */
  private doubtAbout(snapshot: Snapshot, logs: readonly OwnLog[], revision?: Revision): string | undefined {
    const { plan, table, mapping } = this.options;
    const { note } = snapshot;
    const revisedAt = logs
      .flatMap(({ known }) => known)
      .reduce((latest, progress) => Math.max(latest, progress.revisedAt ?? 0), revision?.at ?? 0);
    // A reset is on record before it ends its epoch, so a snapshot from in between bears its time.
    const isOfResetEpoch =
      revision?.isReset && note.logs.some(({ progress }) => progress.tableEpoch === revision.epoch);
    if (isOfResetEpoch || note.logs.every(({ progress }) => (progress.revisedAt ?? 0) < revisedAt))
      return 'the snapshot is older than the last reset or replay';
    if (note.mapping !== mappingSum(plan, mapping)) return 'the snapshot was taken with another mapping';
    if (someLog(snapshot, logs, ({ horizon }, { next }) => (horizon?.position ?? 0) > next))
      return "the snapshot is older than the topic's tombstones";
    if (isIncomplete(note)) return 'the snapshot is of an incomplete table';
    return table.startedEmpty ? undefined : 'the snapshot cannot delete rows that the new table began with';
  }

  /** Another replica's snapshot may be better. True once one has begun to fill the table. */
  private async waitForPeers(): Promise<boolean> {
    const { table, status } = this.options;
    try {
      for (let waited = 0; waited < PEER_WAIT_MS; waited += POLL_MS) {
        status.pause('replica', 'waiting for another replica to restore its snapshot');
        await sleep(table.clock, POLL_MS, this.signal);
        if (this.hasBegun(await table.readCheckpoints())) return true;
      }
      return false;
    } finally {
      status.resume('replica');
    }
  }

  /** With no snapshot, it only clears up after a load that was interrupted. */
  private async load(snapshot: Snapshot | undefined, access: WriteAccess): Promise<void> {
    const { table, plan, revision } = this.options;
    const { epoch } = table;
    if (this.hasBegun(access.found)) return;
    const record: CheckpointOf<'snapshot'> = { kind: 'snapshot', epoch, loaded: false, logs: [] };
    const wasInterrupted = access.found.of('snapshot', epoch).length > 0;
    await access.checkpoint([record]);
    // Rows of another snapshot may have been deleted before this one, so they go, or else the logs are read whole.
    let isExact = !wasInterrupted || (await this.clear(access));
    try {
      if (snapshot) await this.addRows(snapshot, access);
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      const reason = error.rows[0]?.reason ?? error.message;
      plan.log.warn(`Deephaven refuses rows of the snapshot, so the topic is read instead: ${reason}`);
      await this.clear(access);
      isExact = false;
    }
    const logs = isExact ? (snapshot?.note.logs ?? []) : [];
    await access.checkpoint([
      { ...record, loaded: true, logs },
      ...unrecordedRevision(access.found, revision),
    ]);
    this.hasLoaded = logs.length > 0;
  }

  private async addRows(snapshot: Snapshot, { variable }: WriteAccess): Promise<void> {
    const { table, status, store, limit } = this.options;
    status.beginRestore('a snapshot');
    status.restoreProgress = 0;
    try {
      for await (const rows of store.read(snapshot, table.header)) {
        this.signal.throwIfAborted();
        await limit.admit(rows, rows.length, this.signal);
        await table.client.add(variable, rows);
        status.restoreProgress += 1 / snapshot.parts;
        status.noteProgress();
      }
    } finally {
      status.restoreProgress = undefined;
    }
  }

  /** False if the table has rows of a script, which nothing would bring back. */
  private async clear({ variable }: WriteAccess): Promise<boolean> {
    const { table, mapping } = this.options;
    const { client, header, checkpoints, startedEmpty } = table;
    if (!startedEmpty) return false;
    await checkpoints.nextCycle();
    const keys = header.columns.filter(({ name }) => header.keys.includes(name));
    for await (const rows of table.readRows(variable, keys, mapping.columns)) {
      if (rows.length > 0) await client.delete(variable, rows);
      this.options.limit.noteDeletes?.(rows);
    }
    return true;
  }
}

function damageWarning(folder: string): string {
  return `the snapshot ${folder} is damaged; restoring from the one before it, or else from the topic`;
}

/** Compares each of these logs with where it stood in the snapshot. */
function someLog(
  { note }: Snapshot,
  logs: readonly OwnLog[],
  test: (log: OwnLog, copied: LogProgress) => boolean,
): boolean {
  const byStream = new Map(logs.map((log) => [log.stream, log]));
  return note.logs.some(({ stream, progress }) => {
    const log = byStream.get(stream);
    return log !== undefined && test(log, progress);
  });
}

/** The snapshot and the logs after it have everything. */
function isSufficient(snapshot: Snapshot, logs: readonly OwnLog[]): boolean {
  return (
    !isIncomplete(snapshot.note) && !someLog(snapshot, logs, ({ earliest }, { next }) => earliest > next)
  );
}
