// Copies a keyed table into `state_dir` while its logs are read, since they expire, are compacted and have no common order.
import { crc32 } from '@node-rs/crc32';
import { type Plan, readsLog } from '../config/plan.ts';
import { type LogProgress, topicOf } from '../coordination/log-progress.ts';
import type { CheckpointOf } from '../coordination/records.ts';
import { latestRevision, withRevision } from '../coordination/revisions.ts';
import type { TableHandle } from '../coordination/table-handle.ts';
import { describeError } from '../core/errors.ts';
import type { MappingSpec } from '../mapping/spec.ts';
import type { Host } from '../state/disk.ts';
import { SnapshotStore, snapshotDirectory } from '../state/snapshots.ts';

/** What a snapshot says about its rows. */
export interface SnapshotNote {
  /** What `mappingSum` gave. */
  readonly mapping: number;
  readonly logs: CheckpointOf<'snapshot'>['logs'];
}

export interface MappedTable {
  readonly table: TableHandle;
  readonly mapping: MappingSpec;
}

/** A table as its writer sees it. */
export interface TableState extends MappedTable {
  /** Every replica's logs, by `topic/partition`. */
  readonly logs: ReadonlyMap<string, LogProgress>;
  readonly size: number;
  /** It has yet to read what the logs held at the takeover. */
  readonly hasBacklog: boolean;
}

/** The least time between two snapshots, and before the first. */
const INTERVAL_MS = { live: 5000, backlog: 60_000 };
/** After this many messages for each row, a copy adds little to the work that they took. */
const MESSAGES_PER_ROW = 10;
/** Fewer changes wait this long for each row, and at the most for an hour, which few topics' retention is below. */
const WAIT_MS_PER_ROW = 1;
const LONGEST_WAIT_MS = 3_600_000;
/** The pause after a snapshot is at least this many times as long as that took. */
const PAUSE_FACTOR = 20;

/** A duration or `none` asks for fewer rows than the table had, and only the logs tell which. */
export function takesSnapshots(plan: Plan): boolean {
  return (
    readsLog(plan) && plan.mapping.table.kind === 'keyed' && plan.table.restoreMs === Number.POSITIVE_INFINITY
  );
}

/** Changes with the settings that decide a message's rows. The formats' own options are left out, as they hold secrets. */
export function mappingSum({ source }: Plan, { key, value, limits, ...settings }: MappingSpec): number {
  return crc32(JSON.stringify([settings, source.topics]));
}

export function isIncomplete({ logs }: SnapshotNote): boolean {
  return logs.some(({ progress }) => progress.missing);
}

export class Snapshots {
  readonly store: SnapshotStore<SnapshotNote>;
  /** The newest snapshot, as far as this process knows. */
  private last: SnapshotNote | undefined = undefined;
  private running: Promise<void> | undefined = undefined;
  private attemptedAt: number | undefined = undefined;
  private durationMs: number = 0;
  /** The table as its writer left it at a clean close, unless it has been taken over again. */
  private closed: TableState | undefined = undefined;

  constructor(
    private readonly plan: Plan,
    private readonly host: Host,
  ) {
    this.store = new SnapshotStore(host, snapshotDirectory(plan.journalDirectory));
  }

  noteTakeover(): void {
    this.attemptedAt ??= this.host.clock.monotonic();
  }

  noteClose(state: TableState | undefined): void {
    this.closed = state;
  }

  /** Begins a snapshot in the background if one is due. */
  tick(state: TableState): void {
    const now = this.host.clock.monotonic();
    const waitedMs = now - (this.attemptedAt ?? now);
    const leastMs = Math.max(
      INTERVAL_MS[state.hasBacklog ? 'backlog' : 'live'],
      Math.min(this.durationMs * PAUSE_FACTOR, LONGEST_WAIT_MS),
    );
    if (this.running || waitedMs < leastMs) return;
    const isOverdue = waitedMs >= Math.min(state.size * WAIT_MS_PER_ROW, LONGEST_WAIT_MS);
    this.running = this.takeIfChanged(state, isOverdue ? 0 : state.size * MESSAGES_PER_ROW).finally(() => {
      this.running = undefined;
    });
  }

  /** Takes a last snapshot after a clean close, if anything has changed. Never rejects. */
  async finish(): Promise<void> {
    const { closed } = this;
    if (!closed) return;
    await this.running;
    await this.takeIfChanged(closed, 0);
  }

  /** The logs still hold what is new, so a failure does not stop the rows. */
  async tryToTake(target: MappedTable): Promise<void> {
    const { clock } = this.host;
    const began = clock.monotonic();
    await this.take(target).catch((error: unknown) =>
      this.plan.log.warn(`could not take a snapshot of the table: ${describeError(error)}`),
    );
    this.attemptedAt = clock.monotonic();
    this.durationMs = this.attemptedAt - began;
  }

  /**
   * Writers go on meanwhile. The positions are read first, so the rows have all that lies before them, and whatever
   * they have beyond is only written once more after a restore. It takes none of a table that is still being restored.
   */
  private async take({ table, mapping }: MappedTable): Promise<void> {
    const { checkpoints, header, epoch } = table;
    // A read just after a write's answer can still lack it, which holds for the positions and then for the rows.
    await checkpoints.nextCycle();
    const found = await table.readCheckpoints();
    const groups = new Map(found.of('reader', epoch).map(({ topic, group }) => [topic, group]));
    const logs = found.of('position', epoch).map(({ stream, progress }) => ({
      stream,
      group: groups.get(topicOf(stream)),
      progress: withRevision(progress, latestRevision(found)),
    }));
    const begun = new Set(logs.map(({ stream }) => stream));
    const restored = found.of('snapshot', epoch).at(0)?.logs ?? [];
    const isRestoring =
      logs.some(({ progress }) => progress.next < progress.reached) ||
      restored.some(({ stream }) => groups.has(topicOf(stream)) && !begun.has(stream));
    // The positions do not tell of such a loss, so a table that is restored from them would hide it.
    if (isRestoring || logs.length === 0 || found.of('loss', epoch).length > 0) return;
    await checkpoints.nextCycle();
    const note = { mapping: mappingSum(this.plan, mapping), logs };
    const earlier = await this.store.list();
    // The last complete snapshot may be the only copy of what an incomplete table lacks.
    const kept = (isIncomplete(note) && earlier.find((each) => !isIncomplete(each.note))) || earlier.at(0);
    await this.store.write(
      header,
      table.readRows(table.anchor, header.columns, mapping.columns),
      note,
      kept?.folder,
    );
    this.last = note;
    this.plan.log.debug('took a snapshot of the table');
  }

  private async takeIfChanged(state: TableState, moreThan: number): Promise<void> {
    this.last ??= (await this.store.list().catch(() => [])).at(0)?.note;
    if (this.changesIn(state) > moreThan) await this.tryToTake(state);
  }

  /** The messages since the last snapshot. Infinity if more than messages has come in between. */
  private changesIn({ logs, mapping }: TableState): number {
    const copied = new Map(this.last?.logs.map(({ stream, progress }) => [stream, progress]));
    const isSameMapping = this.last?.mapping === mappingSum(this.plan, mapping);
    let changes = 0;
    for (const [stream, now] of logs) {
      if (now.next < now.reached) return 0;
      const before = copied.get(stream);
      const isFollowing =
        isSameMapping &&
        before?.tableEpoch === now.tableEpoch &&
        before.lossAt === now.lossAt &&
        (before.revisedAt ?? 0) >= (now.revisedAt ?? 0);
      changes += isFollowing ? Math.max(0, now.next - before.next) : Number.POSITIVE_INFINITY;
    }
    return changes;
  }
}
