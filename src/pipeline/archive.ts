import { hasCode } from '../core/errors.ts';
import { systemHost } from '../state/disk.ts';
import { Journal } from '../state/journal.ts';
import type { Changes } from '../table/batch.ts';
import type { Capacity } from './capacity.ts';
import { type Context, overcome } from './context.ts';
import { type Marks, markJournal, readMarks } from './marks.ts';
import type { Keeper } from './queue-feed.ts';
import { restoreJournal } from './restore-journal.ts';
import type { Target } from './target.ts';

const CENSUS_INTERVAL_MS = 3000;

/** Keeps the rows that a queue's broker forgets, and brings them back. With `restore: none` it has no journal. */
export abstract class Archive implements Keeper {
  protected journal: Journal | undefined = undefined;
  /** Other replicas can see that this journal has rows. */
  private isAnnounced: boolean = false;
  private censusAt: number = 0;

  constructor(protected readonly context: Context) {}

  abstract takeOver(target: Target, former: string | undefined, signal: AbortSignal): Promise<string>;
  /** Whether this journal's rows belong in the table. */
  protected abstract isCurrent(target: Target, journal: Journal, signal: AbortSignal): Promise<boolean>;
  /** Remembers other replicas' journals. Says why the table lacks rows of theirs, if it does. */
  protected abstract takeCensus(journal: Journal, marks: Marks): Promise<string | undefined>;

  /** Resolves once the table has all that the journal holds. */
  async restore(target: Target, capacity: Capacity, signal: AbortSignal): Promise<void> {
    if (this.context.plan.table.restoreMs === 0) return;
    if (await this.hasLostLock()) await this.close();
    const journal = this.journal ?? (await this.open(target, signal));
    if (await this.isCurrent(target, journal, signal)) {
      const mark = (await readMarks(target)).journals.get(journal.id);
      if (!mark?.restored) await restoreJournal(this.context, { journal, target, capacity, mark }, signal);
      this.isAnnounced = (mark?.sequence ?? 0) > 0;
    }
    this.censusAt = 0;
    await this.tend(target);
  }

  /** The changes are in the table already, so only this step is retried. */
  async record(changes: Changes, signal: AbortSignal): Promise<void> {
    const { journal } = this;
    if (!journal || changes.adds.length + changes.deletes.length === 0) return;
    // A lost lock does not come back by waiting, so that error passes the retries by.
    const append = (): Promise<unknown> =>
      journal.append(changes).then(
        () => undefined,
        (error: unknown) => (hasCode(error, 'JOURNAL_LOST') ? error : Promise.reject(error)),
      );
    const loss = await overcome(this.context, 'storage', append, signal);
    if (loss) throw loss;
  }

  /** A blink table answers before its rows are applied, so this write is also its back pressure. */
  async confirm(target: Target): Promise<void> {
    const sequence = this.journal?.lastSequence ?? 0;
    if (target.mapping.table.kind !== 'blink' && (this.isAnnounced || sequence === 0)) return;
    await markJournal(target, this.journal?.id ?? 'none', { restored: true, sequence });
    this.isAnnounced = sequence > 0;
  }

  /** Called about once a second, after `restore`. */
  async tend(target: Target): Promise<void> {
    const { journal } = this;
    if (!journal || performance.now() < this.censusAt) return;
    this.censusAt = performance.now() + CENSUS_INTERVAL_MS;
    await journal.checkLock();
    const absence = await this.takeCensus(journal, await readMarks(target));
    this.context.vitals.setHole('journal', journal.loss ?? absence);
  }

  /** Another process took the lock while this one stood still, and is now the one that consumes. */
  async hasLostLock(): Promise<boolean> {
    return (await this.journal?.checkLock().catch(() => true)) === true;
  }

  /** The broker has dropped messages, which no restore can bring. */
  noteLoss(reason: string): void {
    this.context.vitals.setHole('source', reason);
    // The loss is reported already, and a broken disk shows at the next append.
    this.journal?.markLoss(reason).catch(() => {});
  }

  async close(): Promise<void> {
    const { journal } = this;
    this.journal = undefined;
    await journal?.close();
  }

  protected async open({ attachment }: Target, signal: AbortSignal): Promise<Journal> {
    const { journalDirectory, table, log } = this.context.plan;
    const options = { header: attachment.header, retentionMs: table.restoreMs, log };
    this.journal = await overcome(
      this.context,
      'storage',
      () => Journal.open(systemHost, journalDirectory, options),
      signal,
    );
    return this.journal;
  }
}

/** An append or blink table takes rows from every replica, and is the sum of their journals. */
export class SharedArchive extends Archive {
  async takeOver({ attachment }: Target): Promise<string> {
    return attachment.anchor;
  }

  protected async isCurrent(): Promise<boolean> {
    return true;
  }

  protected async takeCensus(journal: Journal, { journals }: Marks): Promise<string | undefined> {
    await journal.noteSiblings([...journals].flatMap(([id, { sequence }]) => (sequence > 0 ? [id] : [])));
    const missing = journal.siblings.filter((id) => !journals.get(id)?.restored).length;
    return missing > 0 ? `${missing} of the other replicas' journals have not been restored` : undefined;
  }
}
