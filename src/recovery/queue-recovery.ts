import type { CheckpointSet } from '../coordination/checkpoints.ts';
import { LocalState } from '../coordination/local-state.ts';
import type { Checkpoint } from '../coordination/records.ts';
import type { TableHandle } from '../coordination/table-handle.ts';
import { describeError, hasCode, isFatal } from '../core/errors.ts';
import type { SubscriptionReport } from '../core/source.ts';
import { Journal } from '../state/journal.ts';
import type { Changes } from '../table/batch.ts';
import type { ColumnScales } from '../table/keyed/key-spelling.ts';
import type { RecoveryOptions } from './options.ts';
import type { RowLimit } from './restore-journal.ts';

/** One connection of a source to its queue. */
export interface QueueConsumer {
  readonly name: string;
  /** Rejects if another consumer may have its messages by now. */
  confirm(): Promise<void>;
}

/** How often replicas learn of each other's journals and losses. */
const SYNC_INTERVAL_MS = 3000;

/** Keeps the rows that a queue's broker forgets, brings them back, and notices those that are gone for good. */
export abstract class QueueRecovery {
  /** Undefined with `restore: none`. */
  protected journal: Journal | undefined = undefined;
  /** A loss that is not yet in the journal or, without one, on the server. */
  private unsavedLoss: string | undefined = undefined;
  /** A standby's journal restores nothing, so it holds on to a loss for as long as a restore would lack those rows. */
  private lossMattersUntil: number = 0;
  private readonly local: LocalState;
  /** Those that this process has read, each with the table epoch in which it first did. */
  private readonly subscriptions: Map<string, string> = new Map();
  /** The checkpoints from before the source connected. Later ones may tell of a queue that was created since. */
  private beforeConnecting: CheckpointSet | undefined = undefined;
  /** Those that were missing, as they are at a first start. */
  private readonly creating: Set<string> = new Set();
  /** Those that were known, and are missing now. */
  private readonly lost: Set<string> = new Set();
  /** The table's checkpoints when they were last read. */
  private seen: { readonly table: TableHandle; readonly found: CheckpointSet } | undefined = undefined;
  private hasUnsavedSubscriptions: boolean = false;
  private syncAt: number = 0;

  constructor(protected readonly options: RecoveryOptions) {
    this.local = new LocalState(options.host, options.directory, options.log);
  }

  /** Fences former writers, and gives the variable to write through. */
  abstract takeOver(
    table: TableHandle,
    consumer: QueueConsumer,
    signal: AbortSignal,
    scales: ColumnScales,
  ): Promise<string>;
  /** Resolves once the table may take new rows. */
  protected abstract restoreFrom(
    journal: Journal,
    table: TableHandle,
    limit: RowLimit,
    signal: AbortSignal,
  ): Promise<void>;
  /** Remembers the other replicas' journals. Says why the table lacks rows of theirs, if it does. */
  protected abstract checkReplicas(
    journal: Journal,
    table: TableHandle,
    read: CheckpointRead,
  ): Promise<string | undefined>;

  /** Whether the table is restored from this journal, so that its losses are the table's. */
  protected isInUse(_journal: Journal): boolean {
    return true;
  }

  async restore(table: TableHandle, limit: RowLimit, signal: AbortSignal): Promise<void> {
    const { host, status, log, directory, restoreMs: retentionMs } = this.options;
    if (retentionMs > 0) {
      // The error ends the source's connection, whose messages belong to the journal's new owner.
      await this.checkLock().catch((error: unknown) => this.close().then(() => Promise.reject(error)));
      const open = async (): Promise<Journal> => {
        this.journal ??= await Journal.open(host, directory, { header: table.header, retentionMs, log });
        const { id } = this.journal;
        await this.local.update(() => ({ journal: id }));
        return this.journal;
      };
      await this.restoreFrom(await status.retryWhilePaused('storage', open, signal), table, limit, signal);
    }
    await this.sync(table);
  }

  /** The changes are in the table already, so only this step is retried. */
  async append(changes: Changes, signal: AbortSignal): Promise<void> {
    const { journal } = this;
    if (!journal || changes.adds.length + changes.deletes.length === 0) return;
    // A lost lock does not come back by waiting, so that error passes the retries by.
    const append = (): Promise<unknown> =>
      journal.append(changes).then(
        () => undefined,
        (error: unknown) => (hasCode(error, 'JOURNAL_LOST') ? error : Promise.reject(error)),
      );
    const lostLock = await this.options.status.retryWhilePaused('storage', append, signal);
    if (lostLock) throw lostLock;
  }

  /** Called about once a second, after `restore`. */
  async tick(table: TableHandle): Promise<void> {
    if (this.options.host.clock.monotonic() < this.syncAt) return;
    await this.checkLock();
    // A disk that fails shows at the next append.
    await this.journal?.expire().catch(() => {});
    if (this.hasUnsavedSubscriptions) await this.saveSubscriptions();
    await this.sync(table);
  }

  /** Throws JOURNAL_LOST if another process took the journal while this one stood still. */
  async checkLock(): Promise<void> {
    await this.journal?.checkLock();
  }

  /** Called before each connection of the source. */
  async prepareConnection(): Promise<void> {
    await this.checkLock();
    this.beforeConnecting = await this.seen?.table.readCheckpoints();
  }

  /** The broker has dropped messages, which no restore can bring. */
  reportLoss(reason: string): void {
    // If it cannot be saved now, the next tick tries again.
    this.saveLoss(reason).catch(() => {});
  }

  /** Resolves once a later run would know as much as this one. */
  async reportSubscription({ name, state }: SubscriptionReport): Promise<void> {
    const table = this.seen?.table;
    // A session that is `resumed` may be one that another replica has begun since.
    const found = state === 'resumed' ? await table?.readCheckpoints() : this.beforeConnecting;
    const isKnown =
      this.subscriptions.has(name) ||
      name in (await this.local.read()).subscriptions ||
      found?.of('subscription').some((each) => each.name === name);
    if (state === 'missing') {
      (isKnown ? this.lost : this.creating).add(name);
      if (isKnown) await this.saveLoss(brokerHasLost(name));
      return;
    }
    // Messages were dropped until now, and the table may have been replaced since the loss was saved.
    if (this.lost.delete(name)) this.unsavedLoss ??= withWayOut(brokerHasLost(name));
    const hasRows =
      this.journal?.lastSequence !== 0 || found?.of('journal').some(({ sequence }) => sequence > 0);
    if (state === 'resumed' && !isKnown && !hasRows)
      await this.saveLoss(`an earlier run has read ${name}, and both its table and its state_dir are gone`);
    // The server hears of it before any message is taken, since this state_dir may be the next thing to go.
    const epoch = table?.epoch ?? '';
    const news: Checkpoint[] = isKnown ? [] : [{ kind: 'subscription', epoch, name }];
    const isCreator = this.creating.has(name);
    if (isCreator) news.push({ kind: 'creation', epoch, name });
    await table?.checkpoints.write(news);
    this.creating.delete(name);
    const creation = isCreator ? undefined : found?.of('creation').find((each) => each.name === name);
    if (!this.subscriptions.has(name)) this.subscriptions.set(name, creation?.epoch ?? epoch);
    await this.saveSubscriptions();
    this.syncAt = 0;
  }

  async close(): Promise<void> {
    const { journal } = this;
    this.journal = undefined;
    await journal?.close();
  }

  /** Resolves once the server has it or, failing that, a journal from which the table is restored. */
  protected async saveLoss(problem: string): Promise<void> {
    const reason = withWayOut(problem);
    const table = this.seen?.table;
    this.unsavedLoss ??= reason;
    this.lossMattersUntil = this.options.host.clock.monotonic() + this.options.restoreMs;
    this.syncAt = 0;
    this.options.status.setLoss('table', this.unsavedLoss);
    const onServer = table?.checkpoints.write([{ kind: 'loss', epoch: table.epoch, reason }]);
    const { journal } = this;
    const [server, disk] = await Promise.allSettled([onServer, journal?.markLoss(reason)]);
    const isInJournal = journal !== undefined && disk.status === 'fulfilled' && this.isInUse(journal);
    if (server.status === 'rejected' && !isInJournal) throw server.reason;
  }

  /** The server has them too, so a disk that fails does not stop the rows. The next tick tries again. */
  private async saveSubscriptions(): Promise<void> {
    const own = Object.fromEntries(this.subscriptions);
    try {
      await this.local.update(({ subscriptions }) => ({ subscriptions: { ...own, ...subscriptions } }));
      this.hasUnsavedSubscriptions = false;
    } catch (error) {
      if (isFatal(error)) throw error;
      this.hasUnsavedSubscriptions = true;
      this.options.log.warn(`could not note the subscription in state_dir: ${describeError(error)}`);
    }
  }

  /** What fed an earlier table epoch had been lost, if a replica has had to create it since. */
  private async checkCreations(found: CheckpointSet, current: string): Promise<void> {
    const restoresAll = !Number.isFinite(this.options.restoreMs);
    for (const { name, epoch } of found.of('creation', restoresAll ? undefined : current)) {
      const since = (await this.local.read()).subscriptions[name] ?? epoch;
      if (since !== epoch) this.unsavedLoss ??= withWayOut(brokerHasLost(name));
    }
  }

  /** Exchanges what this replica knows with the server, through which the others learn of it. */
  private async sync(table: TableHandle): Promise<void> {
    const { journal, options } = this;
    const { epoch, checkpoints } = table;
    const askedAt = options.host.clock.monotonic();
    this.syncAt = askedAt + SYNC_INTERVAL_MS;
    const found = await table.readCheckpoints();
    this.seen = { table, found };
    if (found.of('loss', epoch).length === 0) await this.checkCreations(found, epoch);
    const { unsavedLoss } = this;
    const absence = journal && (await this.checkReplicas(journal, table, { found, askedAt }));
    const isSaved = !unsavedLoss || (await journal?.markLoss(unsavedLoss).catch(() => false)) !== false;
    const journalLoss = journal && this.isInUse(journal) ? journal.loss : undefined;
    const ownLoss = unsavedLoss ?? (journalLoss && withWayOut(journalLoss));
    const sharedLoss = found.of('loss', epoch).at(0)?.reason;
    options.status.setLoss('table', sharedLoss ?? ownLoss ?? (absence && `${absence}; ${START_OR_ACCEPT}`));
    // The journal is probably being restored right now, so the next tick looks again.
    if (absence) this.syncAt = 0;

    const known = new Set(found.of('subscription').map(({ name }) => name));
    const news: Checkpoint[] = [...this.subscriptions.keys()]
      .filter((name) => !known.has(name))
      .map((name) => ({ kind: 'subscription', epoch, name }));
    if (ownLoss && !sharedLoss) news.push({ kind: 'loss', epoch, reason: ownLoss });
    if (news.length > 0) await checkpoints.write(news);
    const isHandedOn = !journal || this.isInUse(journal) || askedAt > this.lossMattersUntil;
    if (isSaved && unsavedLoss && isHandedOn) this.unsavedLoss = undefined;
  }
}

/** Checkpoints, and the monotonic time at which they were asked for. */
export interface CheckpointRead {
  readonly found: CheckpointSet;
  readonly askedAt: number;
}

function brokerHasLost(name: string): string {
  return `the broker has lost ${name}, with any messages that waited there`;
}

export const START_OR_ACCEPT =
  'start the replica that has it or, if its state_dir is gone, stop the bridge and run dh-bridge reset';
const WAY_OUT = '; to accept that, stop the bridge and run dh-bridge reset';

export function withWayOut(problem: string): string {
  return problem.endsWith(WAY_OUT) ? problem : problem + WAY_OUT;
}
