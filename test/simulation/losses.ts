// What the faults of a run have destroyed. That decides what may be missing, and when the bridge may say so.
import type { StateDirectory } from './bridge.ts';
import type { Partition } from './log-broker.ts';
import type { Published } from './workload.ts';
import type { World } from './world.ts';

/** The only cases in which a run may fall short of the guarantee, or of `live`. Each use is counted. */
export const EXEMPTIONS = {
  witnesses: 'a loss leaves no trace: the server, the broker and every state_dir that knew are gone',
  lagging:
    'a loss leaves no trace: the server and the broker forgot before any surviving state_dir had caught up',
  letter: 'a dead letter is gone with its state_dir',
  retired: 'a dead letter is gone: one restore retired it, and the duration of the next no longer reached it',
  replay: 'a replay repeats a row: it was interrupted, or the message had been judged twice',
  blink:
    'an interrupted restore from a journal repeats a write, because a blink table has no size to show it',
  offset: "a blink table repeats a write that ends on the very offset of a lost log's last row",
  compaction:
    'compaction goes unnoticed: the count of gaps is inexact for a restore duration, and for a blink table',
  doubt: 'incomplete with nothing missing: without topic ids, lost commits may mean a new topic',
  revision:
    'incomplete until a reset: a replica restored its snapshot before it had heard of a reset or a replay',
  conflict: 'a keyed table needs a person: it was lost before a standby had heard of the writer',
} as const;
export type Exemption = keyof typeof EXEMPTIONS;

export class Losses {
  wasRevised = false;
  readonly used = new Set<Exemption>();
  /** Why the bridge may say `incomplete`. */
  readonly causes = new Set<string>();
  /** The same, but only once a table has to be restored. */
  private readonly dormantCauses = new Set<string>();
  /** When each witness was last lost. */
  private serverLostAt = 0;
  private commitsLostAt = 0;
  private directoryLostAt = 0;
  private tableLostAt = 0;
  private tableLosses = 0;
  /** When all was last well, and when it had been so for long enough that every state_dir has caught up. */
  private settledAt = 1;
  private readonly caughtUpAt = new Map<object, number>();
  private readonly deliveredAt = new Map<Published, number>();
  private readonly destroyedAt = new Map<Published, number>();
  private readonly skipAdmittedAt = new Map<Published, number>();
  private readonly settledEnds = new Map<Partition, number>();
  /** Every state_dir has a snapshot of these messages, so the log may drop them. */
  private copied = new Set<Published>();
  private readonly copiedEnds = new Map<Partition, number>();
  /** What the log has done to those, which counts only once the snapshots may be of no use. */
  private readonly coveredCauses = new Set<string>();
  private faultsSinceSettled = 0;
  private sawAllCommits = false;

  constructor(private readonly world: World) {}

  /** The pipeline has recorded where it begins in every log, or has been seen to consume. */
  get hasStarted(): boolean {
    const { log, queues } = this.world;
    this.sawAllCommits ||= log
      ? log.group('bridge').commits.size === log.partitions.length
      : queues.every(({ wasConsumed }) => wasConsumed);
    return this.sawAllCommits;
  }

  get hasLostDirectory(): boolean {
    return this.directoryLostAt > 0;
  }

  /** The replicas of a keyed table from a queue may disagree about whose journal has its rows. */
  get mayConflict(): boolean {
    const { broker, kind, replicas, sharesStateDirectory } = this.world.setup;
    return (
      this.tableLosses > 0 && broker !== 'log' && kind === 'keyed' && replicas > 1 && !sharesStateDirectory
    );
  }

  get hasJustLostTable(): boolean {
    return this.tableLostAt >= this.settledAt;
  }

  get hasLostCommits(): boolean {
    return this.commitsLostAt > 0;
  }

  /** A replica whose state_dir does not know a log may have begun it afresh, though another's does. */
  get mayHaveSkipped(): boolean {
    const { replicas, sharesStateDirectory, start } = this.world.setup;
    return (
      this.serverLostAt > 0 &&
      (this.hasLostCommits || start === 'latest') &&
      replicas > 1 &&
      !sharesStateDirectory
    );
  }

  /** One state_dir knows of a reset or a replay, and another may have a snapshot from before it. */
  get mayMissRevision(): boolean {
    const { replicas, sharesStateDirectory } = this.world.setup;
    return this.wasRevised && this.serverLostAt > 0 && replicas > 1 && !sharesStateDirectory;
  }

  private get now(): number {
    return this.world.scheduler.now();
  }

  noteFault(): void {
    this.faultsSinceSettled++;
    this.noteInterruption();
  }

  /** A clean stop is no fault, but it does not wait for a restore. */
  noteInterruption(): void {
    if (this.hasJustLostTable) this.excuseRestoreRepeat();
  }

  noteTableLoss(): void {
    // The loss is one fault, and any other may still be at work.
    if (this.faultsSinceSettled > 1) this.excuseRestoreRepeat();
    this.tableLostAt = this.now;
    this.tableLosses++;
    for (const cause of this.dormantCauses) this.causes.add(cause);
  }

  noteServerLoss(): void {
    this.serverLostAt = this.now;
    this.noteTableLoss();
  }

  noteCommitLoss(): void {
    this.commitsLostAt = this.now;
    if (!this.world.setup.topicIds) this.distrustSnapshots();
    // Once the other witnesses are gone too, a moved commit is a new starting point.
    for (const message of this.world.ledger.messages) message.isBeforeStart = false;
  }

  /** It deletes the checkpoints, and accepts what a journal has lost. */
  noteReset(): void {
    this.noteRevision();
    this.noteServerLoss();
    if (this.world.log) return;
    for (const message of this.world.ledger.messages) if (this.isGone(message)) message.isOptional = true;
  }

  /** After a reset or a replay, the table is meant to differ from its snapshots. */
  noteRevision(): void {
    this.wasRevised = true;
    this.distrustSnapshots();
  }

  /** Every replica has stopped cleanly, with all that is published in a live table. */
  noteSnapshots(): void {
    this.copied = new Set(this.world.ledger.messages.filter((each) => !this.isGone(each)));
    for (const partition of this.world.log?.partitions ?? []) this.copiedEnds.set(partition, partition.end);
  }

  distrustSnapshots(): void {
    this.copied.clear();
    this.copiedEnds.clear();
    for (const cause of this.coveredCauses) {
      this.dormantCauses.add(cause);
      if (this.tableLosses > 0) this.causes.add(cause);
    }
    this.coveredCauses.clear();
  }

  /** Retention or compaction has taken messages before `end`. That is no loss while the snapshots have them. */
  noteExpiry(cause: string, partition: Partition, end: number, affectedEnd = end): void {
    if (end <= (this.copiedEnds.get(partition) ?? 0)) this.coveredCauses.add(cause);
    else this.noteCause(cause, affectedEnd <= this.settledEnd(partition));
  }

  noteDirectoryLoss(directory: StateDirectory): void {
    this.distrustSnapshots();
    directory.isLost = true;
    this.directoryLostAt = this.now;
    if (!this.world.log) this.noteCause('a lost journal', true);
  }

  /** Call after the broker has dropped something. `isInTable` says that the table was seen to have all of it. */
  noteCause(cause: string, isInTable = false): void {
    this.distrustSnapshots();
    this.dormantCauses.add(cause);
    if (!isInTable || this.hasJustLostTable) this.causes.add(cause);
    for (const message of this.world.ledger.messages) this.dateLoss(message);
  }

  /** Also for a new message, which is lost at once if its queue is missing. */
  dateLoss(message: Published): void {
    if (message.destroyedBy && !this.destroyedAt.has(message)) this.destroyedAt.set(message, this.now);
  }

  /** How far the table was seen to have a log when all was last well. */
  settledEnd(partition: Partition): number {
    return this.settledEnds.get(partition) ?? 0;
  }

  /** It was acknowledged so long ago that every witness has heard of it. */
  wasSettled({ time, isAcknowledged }: Published): boolean {
    return isAcknowledged && (!this.world.log || (time < this.settledAt && !this.hasLostCommits));
  }

  noteSettled(): void {
    this.settledAt = this.now;
    this.faultsSinceSettled = 0;
    for (const { returned } of this.world.queues) returned.clear();
    for (const partition of this.world.log?.partitions ?? []) this.settledEnds.set(partition, partition.end);
  }

  noteCaughtUp(): void {
    for (const { directory } of this.world.running) {
      directory.wasFull = false;
      this.caughtUpAt.set(directory, this.settledAt);
    }
  }

  noteDelivery(message: Published, directory: StateDirectory): void {
    // One judgement can make a dead letter and the next a row, or a second letter on another replica.
    // A restore retires the earlier table's letters, so with none they still count.
    const since = this.world.setup.restore === 'none' ? 0 : this.tableLostAt;
    if (message.isBad && (this.deliveredAt.get(message) ?? 0) > since) message.repeatsExcused++;
    this.deliveredAt.set(message, this.now);
    message.givenTo.add(directory);
  }

  /** A replay writes first and retires afterwards, so it delivers at least once. */
  noteDisturbedReplay(directory: StateDirectory): void {
    for (const message of this.world.ledger.messages)
      if (message.isBad && message.givenTo.has(directory)) message.repeatsExcused++;
  }

  /** No restore can bring it: the broker has dropped it, or its only copy was in a lost journal. */
  isGone(message: Published): boolean {
    if (message.destroyedBy) return !this.copied.has(message);
    if (!message.acknowledgedBy) return false;
    // The journal of a keyed table passes from replica to replica.
    const isPassedOn = this.world.setup.kind === 'keyed' && this.hasLostDirectory;
    return isPassedOn || [...message.givenTo].some(isLost);
  }

  /** Whether the bridge has to say `incomplete` because this message is gone. */
  mustBeReported(message: Published, now: number): boolean {
    const { destroyedBy, isAcknowledged } = message;
    // A log that drops an unread message from its middle or end looks as if it had never had it.
    if (this.world.log && destroyedBy !== 'retention' && !isAcknowledged) return false;
    // The loss of an earlier table says nothing about one that is not meant to have those rows.
    const destroyedAt = this.destroyedAt.get(message) ?? (destroyedBy ? message.time : 0);
    return this.world.ledger.isRestored(message, now) || destroyedAt > this.tableLostAt;
  }

  /** The bridge says `incomplete`, and this message, which the broker still has, is among the missing. */
  noteAdmittedSkip(message: Published): void {
    if (!this.skipAdmittedAt.has(message)) this.skipAdmittedAt.set(message, this.now);
  }

  /** An earlier table said that it lacked the message, and the present one is not meant to have it. */
  wasSkippedByEarlierTable(message: Published, now: number): boolean {
    const admittedAt = this.skipAdmittedAt.get(message) ?? Number.POSITIVE_INFINITY;
    return admittedAt <= this.tableLostAt && !this.world.ledger.isRestored(message, now);
  }

  /** Why a message may be missing although the state is `live`. */
  exemptionFor(message: Published): Exemption | undefined {
    const { log, replicas, setup, ledger } = this.world;
    if (message.isBad && [...message.givenTo].some(isLost)) return 'letter';
    const isTooOld = setup.restore === 'duration' && !ledger.isRestored(message, this.now);
    if (log && message.isBad && message.isAcknowledged && isTooOld && this.tableLosses > 1) return 'retired';
    if (message.destroyedBy === 'compaction' && (setup.restore === 'duration' || setup.kind === 'blink'))
      return 'compaction';
    // An append table holds its own position, which the checkpoints and state_dir copy only every few seconds.
    // Retention shows without a position, unless a new topic that has no id has taken the log's place.
    const isTopicUnknown = !setup.topicIds && this.dormantCauses.has('a recreated topic');
    const needsPosition =
      log && message.destroyedBy !== undefined && (message.destroyedBy !== 'retention' || isTopicUnknown);
    const serverForgot =
      (needsPosition && setup.kind === 'append' ? this.tableLostAt : this.serverLostAt) > 0;
    if (!serverForgot || (log && !this.hasLostCommits)) return undefined;
    const directories = replicas.map(({ directory }) => directory);
    const isIntact = !this.hasLostDirectory && directories.every(({ wasFull }) => !wasFull);
    if (log) {
      // A state_dir learns where a log begins at the takeover.
      const since = needsPosition ? message.time : 0;
      if (directories.some((directory) => (this.caughtUpAt.get(directory) ?? 0) > since)) return undefined;
      return isIntact ? (needsPosition ? 'lagging' : undefined) : 'witnesses';
    }
    if (isIntact || !this.isGone(message)) return undefined;
    const lostAt = this.destroyedAt.get(message) ?? message.time;
    if (directories.some((directory) => (this.caughtUpAt.get(directory) ?? 0) > lostAt)) return undefined;
    return directories.length > 1 && !setup.sharesStateDirectory ? 'lagging' : 'witnesses';
  }

  private excuseRestoreRepeat(): void {
    const { log, setup, ledger } = this.world;
    if (log || setup.kind !== 'blink') return;
    for (const message of ledger.messages) if (message.givenTo.size > 0) message.repeatsExcused++;
  }
}

function isLost(directory: object): boolean {
  return (directory as StateDirectory).isLost;
}
