// How far a table has read one log. The broker's commit, the server's checkpoint and `state_dir` each hold a copy.
import { z } from 'zod';
import { BridgeError } from '../core/errors.ts';
import type { Position } from '../core/message.ts';
import type { Commit, LogId } from '../core/source.ts';

const FORMAT_VERSION = 2;

export const logProgressSchema = z.object({
  /** The table holds the rows of the messages from `start` up to here. */
  next: z.number(),
  tableEpoch: z.string(),
  /** Where reading began in this table epoch. Version 1 did not record it. */
  start: z.number().optional(),
  /** A snapshot has brought the rows of the messages from here up to `start`. */
  base: z.number().optional(),
  /** When the first of the table's rows may have been read, in epoch milliseconds. */
  filledSince: z.number().optional(),
  /** A position before this that holds no message may have held a tombstone for one of the table's keys. */
  tombstonesBefore: z.number().optional(),
  /** The last reset or replay that the table's rows reflect. */
  revisedAt: z.number().optional(),
  /** Earlier epochs' dead letters stay, since a snapshot that lacks their rows may yet be restored. */
  keepsLetters: z.boolean().optional(),
  /** Messages before this are older than the `restore` duration. They are read only to count the gaps. */
  skipBelow: z.number().optional(),
  /** The log's identity, which changes when its topic is created again. */
  identity: z.string(),
  leaderEpoch: z.string().optional(),
  /** When the pipeline first started, in epoch milliseconds. */
  born: z.number(),
  /** Where the pipeline first started, and so where a full restore begins. */
  origin: z.number(),
  /** How far earlier table epochs came. A restore is over once it gets here. */
  reached: z.number(),
  /** Counts takeovers, and so tells which of two copies is newer. */
  takeovers: z.number().default(0),
  /** Counts the times that the log may have been cut or replaced, after which its positions are used again. */
  truncations: z.number().optional(),
  /** The variable that the owner writes through. */
  alias: z.string().optional(),
  /** The owner has stopped cleanly, so the table has no row of its from `next` on. */
  closed: z.boolean().optional(),
  /** The log has no identity and may never have had a commit, so finding none is no sign of a new topic. */
  awaitsCommit: z.boolean().optional(),
  /** An append table has no row from `next` on among this many first rows. */
  tableSize: z.number().optional(),
  /** The offset in the table's newest row, when that row does not show how far the log has been read. */
  staleOffset: z.number().optional(),
  /** Positions from `from` on that held no message: when they were first read, and in this epoch's restore. */
  gaps: z.object({ from: z.number(), first: z.number(), restored: z.number() }).optional(),
  /** For a `restore` duration: a time, with the position and the number of gaps that had been reached by then. */
  history: z.array(z.tuple([z.number(), z.number(), z.number()])).optional(),
  /** The last Debezium truncate before `next`: its scope and version, or why the table is not as it should have left it. */
  truncate: z
    .object({
      position: z.number(),
      values: z.record(z.string(), z.unknown()).optional(),
      problem: z.string().optional(),
    })
    .optional(),
  /** Why this table epoch lacks rows. */
  missing: z.string().optional(),
  /** Why the log itself lacks messages, which every later table epoch then does too. */
  loss: z.string().optional(),
  /** When that was noticed, in epoch milliseconds. A `restore` duration that begins later lacks nothing. */
  lossAt: z.number().optional(),
});
export type LogProgress = Readonly<z.output<typeof logProgressSchema>>;

/** Positions that held no message, from `from` up to but not including `to`. */
export interface Gap {
  readonly from: Position;
  readonly to: Position;
}

/** The way out of every loss in a log. */
export const ACCEPT_LOG_LOSS = 'to accept that, change source.group and run dh-bridge reset';
/** The log itself is whole, so reading it afresh mends this. */
export const LOST_TOMBSTONES =
  'compaction may have removed tombstones before they were read, so deleted keys may remain; run dh-bridge reset';
/** A `restore` duration is covered by this many entries of `history`. */
const HISTORY_STEPS = 4;

export function streamKey({ topic, partition }: LogId): string {
  return `${topic}/${partition}`;
}

export function topicOf(stream: string): string {
  return stream.slice(0, stream.lastIndexOf('/'));
}

export function toCommit({ next, ...rest }: LogProgress): Commit {
  return { next, note: JSON.stringify({ dhBridge: FORMAT_VERSION, ...rest }) };
}

/** Undefined for a commit that another program made. */
export function fromCommit(commit: Commit | undefined): LogProgress | undefined {
  if (!commit?.note.startsWith('{"dhBridge":')) return undefined;
  const { dhBridge: version, ...stored } = JSON.parse(commit.note);
  if (version !== 1 && version !== FORMAT_VERSION) {
    const message = `the stored position has format version ${version}; upgrade deephaven-bridge`;
    throw new BridgeError('NOTE_VERSION', message, { retry: false });
  }
  const renamed = version === 1 ? { tableEpoch: stored.incarnation, missing: stored.hole } : {};
  return logProgressSchema.parse({ ...stored, ...renamed, next: commit.next });
}

/**
 * Moves on to `next`, and compares a restore with the first reading. More empty positions than there were then
 * mean that compaction has removed messages.
 */
export function advanceProgress(progress: LogProgress, next: Position, passed: readonly Gap[]): LogProgress {
  const lacksTombstones = passed.some(({ from }) => from < (progress.tombstonesBefore ?? 0));
  const missing = progress.missing ?? (lacksTombstones ? LOST_TOMBSTONES : undefined);
  if (!progress.gaps || passed.length === 0) return { ...progress, next, missing };
  const gaps = { ...progress.gaps };
  for (const { from, to } of passed) {
    gaps.restored += Math.max(0, Math.min(to, progress.reached) - Math.max(from, gaps.from));
    gaps.first += Math.max(0, to - Math.max(from, gaps.from, progress.reached));
  }
  const compacted = gaps.restored > progress.gaps.first;
  const reason = compacted ? 'compaction has removed messages that the table once had' : undefined;
  return { ...progress, next, gaps, missing: progress.missing ?? reason ?? missing };
}

/** Moves on past positions that were not read. All but the last may have been gaps, and so count as such. */
export function skipProgress(progress: LogProgress, next: Position): LogProgress {
  const from = Math.max(progress.next, progress.reached);
  return advanceProgress(progress, next, [{ from, to: next - 1 }]);
}

/** Notes that all before `next` is older than `now`, so that a restore can tell whether retention took any of its window. */
export function stampProgress(progress: LogProgress, now: number, restoreMs: number): LogProgress {
  if (restoreMs === 0 || !Number.isFinite(restoreMs)) return progress;
  const stepOf = (time: number): number => Math.floor((time * HISTORY_STEPS) / restoreMs);
  const earlier = progress.history ?? [];
  const position = Math.max(progress.next, progress.reached);
  if (earlier.at(-1)?.[1] === position) return progress;
  const lastExpired = earlier.findLastIndex(([time]) => time <= now - restoreMs);
  const kept = earlier.slice(Math.max(0, lastExpired)).filter(([time]) => stepOf(time) !== stepOf(now));
  return { ...progress, history: [...kept, [now, position, progress.gaps?.first ?? 0]] };
}
