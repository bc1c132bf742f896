import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { describeError, isFatal, type LogId, type Position } from '../../src/plugin.ts';
import type { Cluster, PinnedLog } from './client/cluster.ts';
import { explainRefusal } from './client/diagnosis.ts';
import { errorOfCode } from './client/kafkajs.ts';
import type { Broker } from './client/metadata.ts';
import { askForEnds } from './client/offsets.ts';
import { groupBy, logName } from './client/wire.ts';

/** A partition that is unreadable for less than this is having an ordinary election. */
export const ELECTION_MS = 2000;
export const ELECTION_POLL_MS = 200;
/** One silent broker must not hold back the verdict on the others for a whole `request_timeout`. */
const ANSWER_MS = 5000;
const MOST_NAMED = 3;

interface Unreadable {
  readonly log: LogId;
  readonly problem: string;
  readonly since: number;
}

/** Finds out which partitions have a leader that answers. */
export class LeaderMonitor {
  /** Where each readable partition ended at the last check, by `logName`. */
  ends: ReadonlyMap<string, Position> = new Map();
  readable: readonly PinnedLog[] = [];
  /** Some partition has only just become unreadable, and is probably about to get a new leader. */
  isElecting = false;
  /** Names the partitions that have stayed unreadable, and why. */
  outage: string | undefined;
  private unreadable: ReadonlyMap<string, Unreadable> = new Map();

  constructor(
    private readonly cluster: Cluster,
    private readonly logs: readonly LogId[],
  ) {}

  /** Goes by the leaders as last heard, so refresh the cluster's metadata first. */
  async check(): Promise<void> {
    const { cluster, logs } = this;
    const pinned = logs.flatMap((log) => cluster.pin(log) ?? []);
    const ends = new Map<string, Position>();
    const problems = new Map<string, string>();
    const asking = Array.from(
      groupBy(pinned, ({ leader }) => leader),
      async ([leader, led]) => {
        for (const [index, answer] of (await this.ask(leader, led)).entries()) {
          if (typeof answer === 'number') ends.set(logName(led[index]), answer);
          else problems.set(logName(led[index]), answer);
        }
      },
    );
    await Promise.all(asking);

    const now = performance.now();
    const unreadable = logs
      .filter((log) => !ends.has(logName(log)))
      .map((log) => ({
        log,
        problem: problems.get(logName(log)) ?? cluster.whyNoLeader(log),
        since: this.unreadable.get(logName(log))?.since ?? now,
      }));
    const lasting = unreadable.filter(({ since }) => now - since >= ELECTION_MS);
    this.unreadable = new Map(unreadable.map((entry) => [logName(entry.log), entry]));
    this.ends = ends;
    this.readable = pinned.filter((log) => ends.has(logName(log)));
    this.isElecting = lasting.length < unreadable.length;
    this.outage = describeOutage(lasting);
  }

  /** The ends of those of `logs` that are readable, and still as they were pinned. */
  endsOfUnchanged(logs: readonly PinnedLog[]): Map<string, Position> {
    const pinned = new Map(logs.map((log) => [logName(log), log]));
    const unchanged = this.readable.filter((log) => isDeepStrictEqual(log, pinned.get(logName(log))));
    const names = new Set(unchanged.map(logName));
    return new Map([...this.ends].filter(([name]) => names.has(name)));
  }

  /** Gives each partition's end, or else the problem. */
  private async ask(leader: Broker, logs: readonly LogId[]): Promise<(Position | string)[]> {
    const answered = new AbortController();
    const silence = sleep(ANSWER_MS, undefined, { signal: answered.signal }).then(() => {
      throw new Error(`its leader, broker ${leader.nodeId}, does not answer`);
    });
    try {
      const answers = await Promise.race([askForEnds(this.cluster, leader, logs), silence]);
      return answers.map(({ errorCode, offset }, index) =>
        errorCode === 0
          ? Number(offset)
          : problemOf(explainRefusal(errorOfCode(errorCode), logs[index].topic)),
      );
    } catch (error) {
      return logs.map(() => problemOf(error));
    } finally {
      answered.abort();
    }
  }
}

function problemOf(error: unknown): string {
  if (isFatal(error)) throw error;
  return describeError(error);
}

/** Undefined for no partitions. */
export function describeOutage(partitions: readonly { log: LogId; problem: string }[]): string | undefined {
  if (partitions.length === 0) return undefined;
  const names = partitions.slice(0, MOST_NAMED).map(({ log }) => logName(log));
  const others = partitions.length > MOST_NAMED ? ` and ${partitions.length - MOST_NAMED} more` : '';
  const noun = partitions.length === 1 ? 'partition' : 'partitions';
  return `Kafka ${noun} ${names.join(', ')}${others} cannot be read: ${partitions[0].problem}`;
}
