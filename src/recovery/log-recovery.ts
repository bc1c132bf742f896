// What `state_dir` does for a table that is restored from logs: it holds a third copy of the positions, and dead letters.
import { type LocalContent, LocalState } from '../coordination/local-state.ts';
import { ACCEPT_LOG_LOSS, LOST_TOMBSTONES, type LogProgress } from '../coordination/log-progress.ts';
import { missesRevision, type Revision, RevisionFile } from '../coordination/revisions.ts';
import type { TableHandle } from '../coordination/table-handle.ts';
import type { DeadLetter, DeadLetters } from '../state/dead-letters.ts';
import type { RecoveryOptions } from './options.ts';

/** By `topic/partition`, in one table epoch. */
type Logs = ReadonlyMap<string, LogProgress>;

/** The progress that `state_dir` holds, by `topic/partition` and from any table epoch. */
type Remembered = Readonly<Record<string, LogProgress>>;

/** Names a log in dead letters, apart from an earlier log whose positions it uses again. */
export function letterStream(stream: string, { identity, truncations }: LogProgress): string {
  return `${stream}${identity ? `#${identity.slice(0, 8)}` : ''}${truncations ? `~${truncations}` : ''}`;
}

/** The `topic/partition` that a letter came from. */
export function logOfLetter({ position }: DeadLetter): string {
  return position.replace(/(#[^#/]*)?(~\d+)?@\d+$/, '');
}

/** A restore judges its messages afresh. One that now becomes a row must not be replayed as well. */
export function isObsolete(letter: DeadLetter, logs: Logs): boolean {
  const stream = logOfLetter(letter);
  const progress = logs.get(stream);
  if (progress?.start === undefined || progress.keepsLetters || letter.tableEpoch === progress.tableEpoch)
    return false;
  const isSameTopic = letter.position.startsWith(letterStream(stream, { ...progress, truncations: 0 }));
  return isSameTopic && letter.message.position >= progress.start;
}

/** The loss that the first log with missing messages has on record. */
export function recordedLoss(logs: Logs): string | undefined {
  for (const [stream, { missing }] of logs)
    if (missing) return `${stream}: ${missing}${missing === LOST_TOMBSTONES ? '' : `; ${ACCEPT_LOG_LOSS}`}`;
  return undefined;
}

/** A new group starts afresh, which is how a loss is accepted. */
function logsOf(content: LocalContent, group: string | undefined): Remembered {
  return content.group === group ? content.logs : {};
}

const OUTDATED_SNAPSHOT =
  'another replica has restored a snapshot from before the last reset or replay; run dh-bridge reset';
const RECREATED = 'its topic was deleted and created again';

function isRecreated({ identity: before }: LogProgress, { identity: now }: LogProgress): boolean {
  return Boolean(before && now) && before !== now;
}

export class LogRecovery {
  private readonly local: LocalState;
  private readonly revisions: RevisionFile;
  /** For each log, the table epoch whose obsolete letters are gone. */
  private readonly retiredFor: Map<string, string> = new Map();
  private loss: { readonly epoch: string; readonly reason: string } | undefined = undefined;

  constructor(
    private readonly options: RecoveryOptions,
    private readonly deadLetters: DeadLetters,
  ) {
    this.local = new LocalState(options.host, options.directory, options.log);
    this.revisions = new RevisionFile(options.host, options.directory);
  }

  revision(): Promise<Revision | undefined> {
    return this.revisions.read();
  }

  /** Reports a snapshot that another replica has restored, not knowing of a revision that this `state_dir` shows. */
  async checkRevision(table: TableHandle, logs: Logs, revision: Revision | undefined): Promise<void> {
    if (this.loss?.epoch === table.epoch) return;
    if ([...logs.values()].some((progress) => missesRevision(progress, revision)))
      await this.reportLoss(table, OUTDATED_SNAPSHOT);
  }

  async remembered(group: string | undefined): Promise<Remembered> {
    return logsOf(await this.local.read(), group);
  }

  /** A loss in this table epoch that the other replicas have overlooked, and only this `state_dir` shows. */
  overlookedLoss(epoch: string | undefined): string | undefined {
    return this.loss?.epoch === epoch ? this.loss?.reason : undefined;
  }

  /** Comes before the restore stores any letter, since a position is stored only once. */
  async retireObsolete({ epoch }: TableHandle, remembered: Remembered, logs: Logs): Promise<void> {
    const isDone = (stream: string): boolean =>
      this.retiredFor.get(stream) === epoch || remembered[stream]?.tableEpoch === epoch;
    if (![...logs.keys()].every(isDone)) await this.deadLetters.retire((letter) => isObsolete(letter, logs));
    // Also when another replica has done it, since a shared `state_dir` may move on to a later table.
    for (const stream of logs.keys()) this.retiredFor.set(stream, epoch);
  }

  /** Saves every replica's positions, since any of those logs may be this one's after the next restart. */
  remember(table: TableHandle, group: string | undefined, logs: Logs): Promise<void> {
    return this.local.update(async (content) => {
      const remembered = logsOf(content, group);
      const merged = await this.merge(table, remembered, logs);
      await this.retireObsolete(table, remembered, logs);
      return { group, logs: merged };
    });
  }

  /** Reports a loss that the other replicas have overlooked, and keeps it, and each log's earlier origin, for the next table. */
  private async merge(table: TableHandle, remembered: Remembered, logs: Logs): Promise<Remembered> {
    const saved = new Map(logs);
    for (const [stream, progress] of logs) {
      const before = remembered[stream];
      if (!before) continue;
      const problem = before.tableEpoch === table.epoch ? undefined : this.overlooked(before, progress);
      if (problem) await this.reportLoss(table, `${stream}: ${problem}; ${ACCEPT_LOG_LOSS}`);
      if (progress.loss) continue;
      const origin =
        before.identity === progress.identity ? Math.min(before.origin, progress.origin) : progress.origin;
      const { loss, lossAt } = isRecreated(before, progress)
        ? { loss: RECREATED, lossAt: this.options.host.clock.now() }
        : before;
      saved.set(stream, { ...progress, origin, loss, lossAt });
    }
    return { ...remembered, ...Object.fromEntries(saved) };
  }

  private async reportLoss({ epoch, checkpoints }: TableHandle, reason: string): Promise<void> {
    await checkpoints.write([{ kind: 'loss', epoch, reason }]);
    this.loss = { epoch, reason };
  }

  /** A replica with an empty `state_dir` starts afresh when the server and the broker have both forgotten a log. */
  private overlooked(before: LogProgress, now: LogProgress): string | undefined {
    if (now.missing) return undefined;
    const { restoreMs } = this.options;
    if (isRecreated(before, now) && !now.loss) return RECREATED;
    const wanted = restoreMs === 0 ? before.next : before.origin;
    if (wanted < now.origin && !now.loss)
      return `another replica began at offset ${now.origin}, not knowing that reading had begun earlier`;
    const isInRestore = restoreMs > 0 && (before.lossAt ?? 0) >= this.options.host.clock.now() - restoreMs;
    return isInRestore ? before.loss : undefined;
  }
}
