// Decides where a log is read from, and whether anything has been lost. It only weighs evidence, and asks nobody.
import type { Position } from '../core/message.ts';
import type { LogState } from '../core/source.ts';
import type { OffsetSummary } from '../deephaven/api.ts';
import { type LogProgress, skipProgress } from './log-progress.ts';
import type { TombstoneHorizon } from './tombstones.ts';

/** The copies of one log's progress. Any may be gone or behind. */
export interface Witnesses {
  readonly server?: LogProgress;
  readonly broker?: LogProgress;
  readonly local?: LogProgress;
  /** The progress that the table's snapshot was taken at. */
  readonly snapshot?: LogProgress;
}

export interface Evidence {
  readonly log: LogState;
  readonly tableEpoch: string;
  /** What `latestProgress` gave. */
  readonly known: LogProgress | undefined;
  /** From where the log may differ from what was read. */
  readonly divergence?: Position;
  /** The table has been loaded with a snapshot, which was taken at this progress. */
  readonly snapshot?: { readonly progress: LogProgress; readonly divergence?: Position };
  /** Given for a compacted log whose tombstones delete rows. */
  readonly horizon?: TombstoneHorizon;
  /** The last reset or replay that anyone knows of. */
  readonly revisedAt?: number;
  /** The offsets in an append table's rows past `known.tableSize`. */
  readonly tail?: readonly Position[];
  /** Given in place of the tail where that cannot be read, as from a blink table. */
  readonly summary?: OffsetSummary;
  readonly born: number;
  readonly now: number;
  /** For a `restore` duration: when its window begins, and the positions of the log's first message in it and at all. */
  readonly restore:
    | 'all'
    | 'none'
    | { readonly since: number; readonly position: Position; readonly oldest: Position };
}

export interface Resumption {
  readonly progress: LogProgress;
  /** Messages from `progress.next` on whose rows the table has already. */
  readonly written: readonly Position[];
  /** The table has lost rows of this log, and reading begins again to bring them back. */
  readonly beginsRestore: boolean;
}

export function latestProgress(
  { server, broker, local, snapshot }: Witnesses,
  tableEpoch: string,
): LogProgress | undefined {
  const copies = [broker, server, local, snapshot].filter((copy) => copy !== undefined);
  const byPosition = (a: LogProgress, b: LogProgress): number =>
    b.next - a.next ||
    Number(b.closed ?? false) - Number(a.closed ?? false) ||
    (b.tableSize ?? 0) - (a.tableSize ?? 0);
  if (server?.tableEpoch === tableEpoch) {
    // Each owner writes a checkpoint before any row, so only its own copies can be further on.
    // Version 1 committed first, and did not count takeovers.
    const isSameOwner = (copy: LogProgress): boolean =>
      server.takeovers === 0 ? copy.tableEpoch === tableEpoch : copy.alias === server.alias;
    return copies.filter(isSameOwner).sort(byPosition)[0];
  }
  const latest = copies.sort((a, b) => b.takeovers - a.takeovers || byPosition(a, b)).at(0);
  if (!latest) return undefined;
  const origins = copies.filter(({ identity }) => identity === latest.identity).map(({ origin }) => origin);
  return { ...latest, origin: Math.min(...origins) };
}

export function resume(evidence: Evidence): Resumption {
  const { log, known, summary, tableEpoch, horizon } = evidence;
  const isCurrent = known?.tableEpoch === tableEpoch;
  const recorded = known && isCurrent ? known : afterSnapshot(beginEpoch(evidence), evidence);
  const [caughtUp, written] = addUnrecordedRows(recorded, evidence);
  const repaired = checkForTruncation(caughtUp, written, evidence);
  const { next, missing, ...rest } = repaired ?? caughtUp;
  const skipBelow = repaired ? undefined : rest.skipBelow;
  const wanted = Math.max(next, skipBelow ?? next);
  const expired =
    wanted < log.earliest
      ? `offsets ${wanted} to ${log.earliest - 1} are no longer in the broker`
      : undefined;
  const from = Math.max(next, log.earliest);
  const progress: LogProgress = {
    ...rest,
    next: from,
    start: isCurrent ? rest.start : Math.max(from, wanted),
    skipBelow: wanted > from ? wanted : undefined,
    identity: log.identity || rest.identity,
    leaderEpoch: log.leaderEpoch,
    born: evidence.born,
    takeovers: rest.takeovers + 1,
    // A new leader may lack messages that were read but not recorded, and whose dead letters bear their positions.
    truncations: evidence.divergence === undefined ? rest.truncations : (recorded.truncations ?? 0) + 1,
    closed: undefined,
    // A tombstone outlasts its key's messages by the retention, so a table that is younger has missed none.
    tombstonesBefore: horizon && (rest.filledSince ?? 0) < horizon.time ? horizon.position : undefined,
    awaitsCommit: !log.identity && !log.committed && !wasCommitted(known) ? true : undefined,
    staleOffset: summary && summary.highest >= from ? summary.last : undefined,
    // One that is read again is judged afresh.
    truncate: rest.truncate && rest.truncate.position < from ? rest.truncate : undefined,
    missing: missing ?? expired,
  };
  return {
    progress,
    written: repaired ? [] : written,
    beginsRestore: !isCurrent && Math.max(from, wanted) < progress.reached,
  };
}

function wasCommitted(known: LogProgress | undefined): boolean {
  return known !== undefined && !known.awaitsCommit;
}

/** Where an empty table begins. */
function beginEpoch({ log, known, tableEpoch, born, restore, revisedAt, now }: Evidence): LogProgress {
  const origin = known?.origin ?? log.committed?.next ?? log.start;
  const reached = Math.max(origin, known?.next ?? 0, known?.reached ?? 0);
  let floor = restore === 'none' ? reached : origin;
  let older: Position | undefined;
  if (typeof restore === 'object') {
    // A window that begins with the log may have lost its start, unless what came before is known to be older.
    older = known?.history?.findLast(([time]) => time <= restore.since)?.[1];
    floor =
      restore.position > restore.oldest ? restore.position : Math.min(restore.position, older ?? origin);
  }
  const wanted = Math.min(reached, Math.max(origin, floor));
  // Compaction may have taken the window's first messages, so gaps are counted from the last position known to be older.
  const next = known?.gaps && older !== undefined ? Math.min(wanted, Math.max(older, log.earliest)) : wanted;
  // Gaps before that would leave room for new ones to hide in, so they count as met already.
  const countedFrom = known?.gaps?.from ?? 0;
  const gapsBefore =
    known?.history?.findLast(([, position]) => position > countedFrom && position <= next)?.[2] ?? 0;
  const includesLoss =
    typeof restore === 'object' ? (known?.lossAt ?? 0) >= restore.since : restore === 'all';
  return {
    next,
    skipBelow: wanted,
    tableEpoch,
    identity: known?.identity ?? log.identity,
    born,
    origin,
    reached,
    takeovers: known?.takeovers ?? 0,
    truncations: known?.truncations,
    gaps: known?.gaps && { ...known.gaps, restored: gapsBefore },
    history: known?.history,
    truncate: known?.truncate,
    revisedAt,
    filledSince: now,
    loss: known?.loss,
    lossAt: known?.lossAt,
    missing: includesLoss ? known?.loss : undefined,
  };
}

/** Skips what a snapshot has brought. If that may be less than it should, the log is read over the snapshot's rows. */
function afterSnapshot(begun: LogProgress, { log, snapshot }: Evidence): LogProgress {
  if (!snapshot) return begun;
  const { progress: copied, divergence = copied.next } = snapshot;
  const isRecreated = Boolean(copied.identity && log.identity) && copied.identity !== log.identity;
  const isCut = isRecreated || divergence < copied.next;
  const cut = isCut ? "the broker has lost messages whose rows are in the table's snapshot" : undefined;
  const missing = begun.missing ?? copied.missing ?? cut;
  const base = copied.base ?? copied.start ?? copied.origin;
  const isOutdated = copied.lossAt !== begun.lossAt || (copied.revisedAt ?? 0) < (begun.revisedAt ?? 0);
  const loaded = { ...begun, missing, filledSince: copied.filledSince };
  if (isCut || isOutdated || base > begun.origin) return loaded;
  const { gaps } = begun;
  return {
    ...loaded,
    next: copied.next,
    reached: Math.max(begun.reached, copied.next),
    base,
    gaps: gaps && copied.gaps?.from === gaps.from ? { ...gaps, restored: copied.gaps.first } : gaps,
  };
}

/** A writer that died may have added rows after its last commit. */
function addUnrecordedRows(progress: LogProgress, evidence: Evidence): [LogProgress, Position[]] {
  const { log, known, tail, summary, divergence } = evidence;
  if (progress.closed) return [progress, []];
  const skipTo = (next: Position): [LogProgress, Position[]] => [skipProgress(progress, next), []];
  const validTo = validEnd(evidence);
  if (summary && summary.last !== progress.staleOffset) {
    const last = progress.staleOffset === undefined ? summary.highest : summary.last;
    // Unless the log has been cut under this table, an offset that it has yet to reach is not from it.
    const mayBeCut = known === progress && (divergence !== undefined || log.leaderEpoch === undefined);
    if (last >= progress.next && (last < validTo || mayBeCut)) return skipTo(last + 1);
  }
  // A row stands for its own message only, so one that was added by hand makes no other be skipped.
  const written = new Set(tail?.filter((offset) => offset >= progress.next));
  let { next } = progress;
  while (written.delete(next)) next++;
  const inLog = [...written].filter((offset) => offset < validTo).sort((a, b) => a - b);
  // The next takeover must not take the other rows for the log's later messages, so the whole tail is settled now.
  if (inLog.length > 0 && inLog.length < written.size) return skipTo(inLog[inLog.length - 1] + 1);
  return [{ ...progress, next }, inLog];
}

/** Up to here, the log has what it had when it was last read. */
function validEnd({ log, divergence }: Evidence): Position {
  const end = log.highWatermark ?? log.end;
  return Math.min(end, divergence ?? end);
}

/** Undefined if the log still has all that was read from it, as far as its end is concerned. */
function checkForTruncation(
  progress: LogProgress,
  written: readonly Position[],
  evidence: Evidence,
): LogProgress | undefined {
  const { log, known } = evidence;
  const end = log.highWatermark ?? log.end;
  const writtenTo = Math.max(progress.next, (written.at(-1) ?? -1) + 1);
  const readTo = Math.max(writtenTo, progress.reached);
  const restart = (next: Position, reached: Position, origin: Position, loss: string): LogProgress => {
    const truncations = (progress.truncations ?? 0) + 1;
    return {
      ...progress,
      next,
      reached,
      origin,
      truncations,
      gaps: undefined,
      history: undefined,
      loss,
      lossAt: evidence.now,
      missing: loss,
    };
  };

  const hasIdentity = Boolean(progress.identity && log.identity);
  // Deleting a topic erases its commits, which is the only sign of it where topics have no ids.
  const mayBeNew = !hasIdentity && wasCommitted(known) && log.committed === undefined;
  if (hasIdentity ? progress.identity !== log.identity : mayBeNew && readTo > end) {
    const reason = 'its topic was deleted and created again, so it is read from its beginning';
    return restart(log.earliest, log.earliest, log.earliest, reason);
  }
  const validTo = validEnd(evidence);
  if (readTo > validTo) {
    const reason = `the broker lost its log from offset ${validTo} or earlier, after ${readTo - 1} had been read`;
    const { reached, origin } = progress;
    return restart(
      Math.min(writtenTo, validTo),
      Math.min(reached, validTo),
      Math.min(origin, validTo),
      reason,
    );
  }
  if (!mayBeNew) return undefined;
  const doubt =
    "the group's commits are gone, and this broker does not tell whether the topic was created again";
  return {
    ...progress,
    next: writtenTo,
    loss: progress.loss ?? doubt,
    lossAt: evidence.now,
    missing: progress.missing ?? doubt,
  };
}
