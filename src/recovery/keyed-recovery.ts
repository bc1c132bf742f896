import type { CheckpointSet } from '../coordination/checkpoints.ts';
import { takeOver, type WriteAccess, withExclusiveAccess } from '../coordination/fencing.ts';
import type { CheckpointOf } from '../coordination/records.ts';
import type { TableHandle } from '../coordination/table-handle.ts';
import { sleep } from '../core/clock.ts';
import { BridgeError } from '../core/errors.ts';
import type { Journal } from '../state/journal.ts';
import type { ColumnScales } from '../table/keyed/key-spelling.ts';
import {
  type CheckpointRead,
  type QueueConsumer,
  QueueRecovery,
  START_OR_ACCEPT,
  withWayOut,
} from './queue-recovery.ts';
import { awaitJournals, isRestored, type RowLimit, restoreJournal } from './restore-journal.ts';

type Writer = CheckpointOf<'writer'>;
/** For each journal, how many takeovers with it have gone into these rows. */
type Versions = Readonly<Record<string, number>>;

const POLL_MS = 500;
const ORPHANED = "the journal that held the table's rows has not been restored";

/**
 * Nothing orders a key between two consumers of a queue, so a keyed table has one writer at a time, whose journal
 * holds all its rows. A standby notes that journal as its sibling, and then never restores its own.
 */
export class KeyedRecovery extends QueueRecovery {
  /** The consumer for which this process last took the table over. */
  private consumer: string | undefined = undefined;
  /** Checkpoints that were read before this time may name the former writer. */
  private takenOverAt: number = Number.NEGATIVE_INFINITY;

  /** Fences the former writer, and makes this process's journal the table's. */
  async takeOver(
    table: TableHandle,
    consumer: QueueConsumer,
    signal: AbortSignal,
    scales: ColumnScales,
  ): Promise<string> {
    const { journal, options } = this;
    const confirm = async (found: CheckpointSet): Promise<void> => {
      const active = writerIn(found, table)?.consumer ?? consumer.name;
      if (this.consumer === consumer.name && active !== consumer.name) throw takenOver();
      await consumer.confirm().catch((cause: unknown) => Promise.reject(takenOver(cause)));
      await this.checkLock();
    };
    this.takenOverAt = Number.POSITIVE_INFINITY;
    try {
      const onWait = options.status.pauser('replica');
      const access = await takeOver(table, { scope: ['writer'], confirm, onWait }, signal);
      const versions = journal ? await this.promote(journal, table, access, scales, signal) : {};
      await access.checkpointVisibly([
        { kind: 'writer', epoch: table.epoch, consumer: consumer.name, journal: journal?.id, versions },
      ]);
      this.consumer = consumer.name;
      return access.variable;
    } finally {
      this.takenOverAt = options.host.clock.monotonic();
    }
  }

  protected override isInUse(journal: Journal): boolean {
    return journal.siblings.length === 0;
  }

  /** Restores this journal if it is the table's, and otherwise waits until the one that is has been restored. */
  protected async restoreFrom(
    journal: Journal,
    table: TableHandle,
    limit: RowLimit,
    signal: AbortSignal,
  ): Promise<void> {
    const { status, host } = this.options;
    const restore = async (access: WriteAccess): Promise<void> => {
      if (holderOf(journal, access.found, table) !== journal.id) return;
      if (journal.lastSequence > 0 && !writerIn(access.found, table)?.journal) {
        const versions = versionsOf(journal.id, journal.versions);
        await access.checkpoint([{ kind: 'writer', epoch: table.epoch, journal: journal.id, versions }]);
      }
      await restoreJournal(this.options, { journal, table, access, limit }, signal);
    };
    try {
      for (;;) {
        const found = await table.readCheckpoints();
        await this.compareWithWriter(journal, table, found);
        const holder = holderOf(journal, found, table);
        if (isRestored(holder, found, table)) return;
        if (holder === journal.id) {
          await withExclusiveAccess(table, restore, signal, status.pauser('replica'));
        } else {
          await awaitJournals([holder], found, table);
          status.pause(
            'replica',
            `waiting for the replica that holds the table's journal to restore it; ${START_OR_ACCEPT}`,
          );
          await sleep(host.clock, POLL_MS, signal);
        }
      }
    } finally {
      status.resume('replica');
    }
  }

  protected async checkReplicas(
    journal: Journal,
    table: TableHandle,
    read: CheckpointRead,
  ): Promise<string | undefined> {
    if (read.askedAt <= this.takenOverAt) return undefined;
    const { found } = read;
    await this.compareWithWriter(journal, table, found);
    const epoch = Number.isFinite(this.options.restoreMs) ? table.epoch : undefined;
    const loss = found.of('loss', epoch).at(0)?.reason;
    // This journal alone restores the table, so it must remember a loss that a standby has noticed.
    if (loss && this.isInUse(journal)) await journal.markLoss(loss).catch(() => {});
    // Once the table has a writer, each standby compares it with the journal that it waited for.
    const isAwaited = !writerIn(found, table) && (await awaitJournals([], found, table)).length > 0;
    return isAwaited || isOrphaned(journal, found, table) ? ORPHANED : undefined;
  }

  /** Makes this journal a standby if another is the table's. That one must have all the rows that this one has. */
  private async compareWithWriter(journal: Journal, table: TableHandle, found: CheckpointSet): Promise<void> {
    const writer = found.of('writer').at(0);
    if (!writer?.journal || writer.journal === journal.id) return;
    const [own, theirs] = [
      versionsOf(journal.id, journal.versions),
      versionsOf(writer.journal, writer.versions),
    ];
    const hasRows = journal.lastSequence > 0;
    const isInherited = includes(theirs, own) || isRestored(journal.id, found, writer);
    if (writer.epoch !== table.epoch) {
      // If each journal has rows that the other lacks, the one that is restored second finds the conflict.
      if (hasRows && isInherited && !includes(own, theirs)) await journal.noteSiblings([writer.journal]);
      return;
    }
    const { siblings } = journal;
    const isCovered =
      siblings.length > 0 ? siblings.some((sibling) => sibling in theirs) : !hasRows || isInherited;
    if (!isCovered) {
      const problem =
        "another replica has filled this keyed table without the rows of an earlier writer's journal";
      const loss = { kind: 'loss', epoch: table.epoch, reason: withWayOut(problem) } as const;
      if (found.of('loss', table.epoch).length === 0) await table.checkpoints.write([loss]);
      const message = `another replica has filled this keyed table, without the rows in ${this.options.directory}; to keep these rows, stop the other replica, delete its journal and run dh-bridge reset; to keep the other's, delete that folder`;
      if (siblings.length === 0) throw new BridgeError('JOURNAL_CONFLICT', message, { retry: false });
    }
    await journal.noteSiblings([writer.journal]);
  }

  /** Gives the journal's new version vector, once it has all the table's rows. */
  private async promote(
    journal: Journal,
    table: TableHandle,
    access: WriteAccess,
    scales: ColumnScales,
    signal: AbortSignal,
  ): Promise<Versions> {
    const { found } = access;
    const { id } = journal;
    const store = (step: () => Promise<void>): Promise<void> =>
      this.options.status.retryWhilePaused('storage', step, signal);
    await this.compareWithWriter(journal, table, found);
    if (!isRestored(holderOf(journal, found, table), found, table)) {
      const message = "another replica has begun to restore the table's journal";
      throw new BridgeError('RESTORE_PENDING', message, { retry: true });
    }
    if (isOrphaned(journal, found, table)) await this.saveLoss(ORPHANED);
    const writer = writerIn(found, table);
    await access.checkpoint([{ kind: 'journal', epoch: table.epoch, id, restored: true, sequence: 1 }]);
    if (journal.siblings.length > 0 && writer?.journal !== id) {
      // The old rows stay until the copy is whole, so a failure on the way leaves this journal a standby.
      await journal.replaceAll(table.readRows(access.variable, table.header.columns, scales));
    }
    const loss = found.of('loss', table.epoch).at(0)?.reason;
    if (loss) await store(() => journal.markLoss(loss));
    const inherited = writer?.journal ? versionsOf(writer.journal, writer.versions) : {};
    const versions: Record<string, number> = { ...journal.versions };
    for (const [other, count] of Object.entries(inherited))
      versions[other] = Math.max(count, versions[other] ?? 0);
    versions[id] = (versions[id] ?? 0) + 1;
    await journal.promote(versions);
    return versions;
  }
}

function writerIn(found: CheckpointSet, { epoch }: TableHandle): Writer | undefined {
  return found.of('writer', epoch).at(0);
}

/** The journal from which this table epoch is, or has to be, restored. */
function holderOf(journal: Journal, found: CheckpointSet, table: TableHandle): string {
  return writerIn(found, table)?.journal ?? journal.siblings.at(-1) ?? journal.id;
}

/** The table's last writer had rows in a journal that has not come back, and this one has none to offer. */
function isOrphaned(journal: Journal, found: CheckpointSet, table: TableHandle): boolean {
  const former = found.of('writer').find(({ epoch }) => epoch !== table.epoch)?.journal;
  return former !== undefined && former !== journal.id && journal.lastSequence === 0;
}

function versionsOf(journal: string, versions: Versions): Versions {
  return { [journal]: 0, ...versions };
}

function includes(later: Versions, earlier: Versions): boolean {
  return Object.entries(earlier).every(([journal, count]) => (later[journal] ?? -1) >= count);
}

function takenOver(cause?: unknown): BridgeError {
  return new BridgeError('TAKEN_OVER', 'another replica may have taken the table over', {
    retry: true,
    cause,
  });
}
