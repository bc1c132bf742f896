import type { CheckpointSet } from '../coordination/checkpoints.ts';
import type { WriteAccess } from '../coordination/fencing.ts';
import { advanceProgress, type LogProgress, stampProgress } from '../coordination/log-progress.ts';
import { type GroupMember, requireSameTarget } from '../coordination/membership.ts';
import { latestRevision, type Revision, withRevision } from '../coordination/revisions.ts';
import { type LogStart, takeOverLogs } from '../coordination/take-over-logs.ts';
import { describeError, isFatal } from '../core/errors.ts';
import type { Position } from '../core/message.ts';
import type { AssignmentSpec } from '../core/source.ts';
import { Fenced } from '../deephaven/errors.ts';
import { type MappingSpec, needsSingleReader } from '../mapping/spec.ts';
import { type LogRecovery, letterStream, recordedLoss } from '../recovery/log-recovery.ts';
import type { Changes } from '../table/batch.ts';
import type { Rows } from '../table/rows.ts';
import type { PipelineContext } from './context.ts';
import { partitionCountsOf, recordedTruncates, truncateAfter, truncateLoss } from './log-truncates.ts';
import type { PendingBatch } from './pending-batch.ts';
import type { PositionStore, StreamCursor } from './position-store.ts';
import { SnapshotRestore } from './restore-snapshot.ts';
import type { Snapshots, TableState } from './snapshots.ts';
import { holdsOffsets, type Target } from './target.ts';

/** How often the copies of the positions on the server and in `state_dir` catch up. */
const SAVE_INTERVAL_MS = 5000;

/** Where one table stands in the logs of one assignment. */
export class LogPositions implements PositionStore {
  /** What is settled, in the order of the logs. Empty before the first takeover. */
  progress: LogProgress[] = [];
  isResuming: boolean = true;
  private owner: { target: Target; access: WriteAccess; starts: readonly LogStart[] } | undefined = undefined;
  private checkpointed: readonly LogProgress[] = [];
  /** The table's checkpoints when they were last read, which show the other replicas' logs. */
  private found: CheckpointSet | undefined = undefined;
  /** The table's size when the positions were last saved. */
  private size: number = 0;
  private isWriting: boolean = false;
  /** The takeover for which a mapping was last given. */
  private mappedFor: unknown = undefined;
  private saveAt: number = 0;
  /** What `state_dir` had at the takeover. */
  private revision: Revision | undefined = undefined;

  constructor(
    private readonly context: PipelineContext,
    private readonly spec: AssignmentSpec,
    private readonly recovery: LogRecovery,
    private readonly member: GroupMember,
    private readonly snapshots: Snapshots | undefined,
  ) {}

  /** Where a log ended at the takeover. */
  endOf(index: number): Position {
    return this.owner?.starts[index].end ?? 0;
  }

  async takeOver(target: Target, signal: AbortSignal): Promise<string> {
    const { plan, status, runtime } = this.context;
    const { spec, recovery, snapshots } = this;
    const { table, mapping, capacity: limit } = target;
    this.isResuming = true;
    snapshots?.noteClose(undefined);
    // A peer that writes to a restarted server must not be compared with the server's former epoch.
    if (spec.peers.length > 1) await table.check();
    requireSameTarget(this.member, table.server, spec.peers);
    const local = await status.retryWhilePaused('storage', () => recovery.remembered(spec.group), signal);
    const revision =
      snapshots && (await status.retryWhilePaused('storage', () => recovery.revision(), signal));
    const restore = { plan, status, spec, table, mapping, limit, local, revision };
    const hasLoaded =
      snapshots && (await new SnapshotRestore({ ...restore, store: snapshots.store }, signal).run());
    const { access, starts } = await takeOverLogs(
      {
        table,
        spec,
        status,
        local,
        revision,
        source: plan.source,
        restoreMs: plan.table.restoreMs,
        holdsOffsets: holdsOffsets(mapping),
        singleReader: needsSingleReader(mapping),
        needsAllMessages: mapping.table.kind !== 'keyed' || mapping.table.update === 'merge',
        takesTombstones: mapping.table.kind === 'keyed' && mapping.tombstones !== 'skip',
        takesSnapshots: snapshots !== undefined,
      },
      signal,
    );
    this.owner = { target, access, starts };
    this.progress = starts.map(({ progress }) => progress);
    this.checkpointed = [...this.progress];
    this.found = access.found;
    this.revision = revision;
    this.size = 0;
    this.isWriting = false;
    await status.retryWhilePaused('storage', () => recovery.retireObsolete(table, local, this.all()), signal);
    await this.remember();
    if (!hasLoaded && starts.some(({ beginsRestore }) => beginsRestore)) status.beginRestore('the broker');
    this.saveAt = runtime.clock.monotonic() + SAVE_INTERVAL_MS;
    this.isResuming = false;
    snapshots?.noteTakeover();
    return access.variable;
  }

  /** Comes before the first row. From then on, a log with no commit may belong to a new topic. */
  async noteCommitted(): Promise<void> {
    if (!this.progress.some(({ awaitsCommit }) => awaitsCommit)) return;
    this.progress = this.progress.map((each) => ({ ...each, awaitsCommit: undefined }));
    await this.writeCheckpoints();
    await this.remember();
  }

  cursors(): StreamCursor[] {
    return (this.owner?.starts ?? []).map(({ stream, written }, index) => ({
      name: letterStream(stream, this.progress[index]),
      next: this.progress[index].next,
      backlogEnd: this.endOf(index),
      written: toSkip(this.progress[index], written),
    }));
  }

  async mapping({ mapping, table }: Target): Promise<MappingSpec> {
    if (mapping.envelope !== 'debezium') return mapping;
    // Since the takeover, another group may have begun to copy another topic into the table.
    if (this.mappedFor === this.owner) this.found = await table.readCheckpoints();
    this.mappedFor = this.owner;
    return { ...mapping, partitionCounts: partitionCountsOf(this.spec, this.all()) };
  }

  truncates({ mapping }: Target): Rows | undefined {
    return recordedTruncates(this.all().values(), mapping);
  }

  beginWrite(): void {
    if (!this.isWriting) this.noteSize();
    this.isWriting = true;
  }

  async settle(batch: PendingBatch, changes: Changes): Promise<void> {
    const { ends, gaps } = batch;
    const { plan, runtime } = this.context;
    for (const [index, before] of this.progress.entries()) {
      if (ends[index] === before.next) continue;
      const advanced = advanceProgress(before, ends[index], gaps.get(index) ?? []);
      this.progress[index] = stampProgress(advanced, runtime.clock.now(), plan.table.restoreMs);
      if (advanced.missing !== before.missing) this.showLoss();
    }
    if (batch.rows.deletesScopes || batch.letters.length > 0 || changes.hasTruncateTie)
      this.noteTruncates(batch, changes);
    this.isWriting = false;
  }

  /** A blink table answers before its rows are applied, so its checkpoint is also its back pressure. */
  async checkpoint(target: Target): Promise<void> {
    // The other replicas must hear of a loss at once.
    const hasNewLoss = this.progress.some(
      ({ missing }, index) => missing !== this.checkpointed[index].missing,
    );
    if (hasNewLoss || !hasOwnPosition(target)) await this.writeCheckpoints();
  }

  async tick(target: Target, size: number): Promise<void> {
    const { clock } = this.context.runtime;
    if (this.isResuming || this.owner?.target !== target) return;
    if (clock.monotonic() < this.saveAt) return;
    this.size = size;
    if (!this.isWriting) this.noteSize();
    this.saveAt = clock.monotonic() + SAVE_INTERVAL_MS;
    // A writer that has been fenced learns of it at its next write.
    if (hasOwnPosition(target)) await this.writeCheckpoints().catch(unlessFenced);
    if (this.spec.peers.length > 1) this.found = await target.table.readCheckpoints();
    await this.remember();
    this.snapshots?.tick(this.tableState(target));
  }

  /** Notes that no write is under way or will follow. Never rejects. */
  async close(): Promise<void> {
    this.progress = this.progress.map((each, index) =>
      this.hasTail(index) ? each : { ...each, closed: true },
    );
    await Promise.allSettled([this.writeCheckpoints(), this.remember()]);
    if (this.owner) this.snapshots?.noteClose(this.tableState(this.owner.target));
  }

  private tableState({ table, mapping }: Target): TableState {
    const revision = this.found && latestRevision(this.found);
    const logs = new Map([...this.all()].map(([stream, each]) => [stream, withRevision(each, revision)]));
    const hasBacklog = this.progress.some(({ next }, index) => next < this.endOf(index));
    return { table, mapping, logs, size: this.size, hasBacklog };
  }

  private noteTruncates(batch: PendingBatch, changes: Changes): void {
    const mapping = this.owner?.target.mapping;
    if (mapping?.envelope !== 'debezium') return;
    const counts = partitionCountsOf(this.spec, this.all());
    for (const [index, { name }] of this.cursors().entries()) {
      const before = this.progress[index];
      const log = { stream: name, hasSiblings: counts.get(this.spec.logs[index].topic) !== 1 };
      const truncate = truncateAfter(before.truncate, log, batch, changes, mapping);
      if (truncate !== before.truncate) this.progress[index] = { ...before, truncate };
    }
    this.showLoss();
  }

  /** The table has rows of a former owner beyond this log's position. */
  private hasTail(index: number): boolean {
    return this.progress[index].next <= (this.owner?.starts[index].written.at(-1) ?? -1);
  }

  /** Between two writes, every row that was counted earlier is settled, so a takeover need not look at those. */
  private noteSize(): void {
    const { size: tableSize } = this;
    if (!this.owner || !hasOwnPosition(this.owner.target)) return;
    for (const [index, each] of this.progress.entries())
      if (tableSize > (each.tableSize ?? 0) && !this.hasTail(index))
        this.progress[index] = { ...each, tableSize };
  }

  private async writeCheckpoints(): Promise<void> {
    const { owner } = this;
    const settled = [...this.progress];
    const moved = (owner?.starts ?? []).flatMap(({ stream }, index) => {
      const progress = settled[index];
      return progress === this.checkpointed[index]
        ? []
        : [{ kind: 'position', epoch: progress.tableEpoch, stream, progress } as const];
    });
    if (moved.length > 0) await owner?.access.checkpoint(moved);
    if (owner === this.owner) this.checkpointed = settled;
  }

  /** The progress of every replica's logs in this table epoch. */
  private all(): Map<string, LogProgress> {
    const others = this.found?.of('position', this.owner?.target.table.epoch) ?? [];
    const own =
      this.owner?.starts.map(({ stream }, index) => ({ stream, progress: this.progress[index] })) ?? [];
    return new Map([...others, ...own].map(({ stream, progress }) => [stream, progress]));
  }

  /** The server and the broker hold the positions too, so a disk that fails does not stop the rows. */
  private async remember(): Promise<void> {
    if (!this.owner) return;
    try {
      await this.recovery.checkRevision(this.owner.target.table, this.all(), this.revision);
      await this.recovery.remember(this.owner.target.table, this.spec.group, this.all());
    } catch (error) {
      if (isFatal(error)) throw error;
      this.context.plan.log.warn(`could not save the copy of the positions: ${describeError(error)}`);
    }
    this.showLoss();
  }

  private showLoss(): void {
    const epoch = this.owner?.target.table.epoch;
    const shared = this.found?.of('loss', epoch).at(0)?.reason ?? this.recovery.overlookedLoss(epoch);
    this.context.status.setLoss('table', recordedLoss(this.all()) ?? truncateLoss(this.all()) ?? shared);
  }
}

/** An append table's rows show how far it has come, so it needs no checkpoint for each write. */
function hasOwnPosition({ mapping }: Target): boolean {
  return mapping.table.kind === 'append' && holdsOffsets(mapping);
}

function toSkip({ next, skipBelow = 0 }: LogProgress, written: readonly Position[]): StreamCursor['written'] {
  if (next >= skipBelow && written.length === 0) return undefined;
  const inTable = new Set(written);
  return { has: (position) => position < skipBelow || inTable.has(position) };
}

function unlessFenced(error: unknown): void {
  if (!(error instanceof Fenced)) throw error;
}
