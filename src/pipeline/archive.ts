import { rm } from 'node:fs/promises';
import { readsLog } from '../config/plan.ts';
import { hasCode } from '../core/errors.ts';
import { Fenced } from '../deephaven/errors.ts';
import { Journal } from '../state/journal.ts';
import type { Changes } from '../table/batch.ts';
import type { Capacity } from './capacity.ts';
import { type Context, overcome } from './context.ts';
import { type Marks, markJournal, readMarks } from './journal-marks.ts';
import type { Keeper } from './queue-feed.ts';
import { restoreJournal } from './restore-journal.ts';
import { isStandby, takeOver } from './sole-writer.ts';
import type { Target } from './target.ts';

const CENSUS_INTERVAL_MS = 3000;

/** Keeps the rows that a queue's broker forgets, and brings them back. With `restore: none` it has no journal. */
export class Archive implements Keeper {
  private journal: Journal | undefined = undefined;
  /** Other replicas can see that this journal has rows. */
  private announced: boolean = false;
  private nextCensus: number = Number.POSITIVE_INFINITY;

  constructor(private readonly context: Context) {}

  /** Resolves once the table has all that the journal holds. */
  async restore(target: Target, capacity: Capacity, signal: AbortSignal): Promise<void> {
    const { context } = this;
    if (readsLog(context.plan) || context.plan.table.restoreMs === 0) return;
    this.nextCensus = Number.POSITIVE_INFINITY;
    const journal = this.journal ?? (await this.open(target, signal));
    if (!isKeyed(target) || !(await isStandby(context, target, journal, signal))) {
      const mark = (await readMarks(target)).journals.get(journal.id);
      if (!mark?.restored) await restoreJournal(context, { journal, target, capacity, mark }, signal);
      this.announced = (mark?.sequence ?? 0) > 0;
    }
    this.nextCensus = 0;
    await this.tend(target);
  }

  async claim(target: Target, former: string | undefined, signal: AbortSignal): Promise<string> {
    if (!isKeyed(target)) return target.attachment.anchor;
    const renewJournal = async (): Promise<Journal> => {
      await this.close();
      await rm(this.context.plan.journalDirectory, { recursive: true });
      return this.open(target, signal);
    };
    this.nextCensus = Number.POSITIVE_INFINITY;
    const alias = await takeOver(
      this.context,
      { target, former, journal: this.journal, renewJournal },
      signal,
    );
    this.nextCensus = 0;
    return alias;
  }

  /** The changes are in the table already, so only this step is retried. */
  async record(changes: Changes, signal: AbortSignal): Promise<void> {
    const { journal } = this;
    if (!journal || changes.adds.length + changes.deletes.length === 0) return;
    const append = (): Promise<boolean> =>
      journal.append(changes).then(
        () => true,
        (error: unknown) => (hasCode(error, 'JOURNAL_LOST') ? false : Promise.reject(error)),
      );
    if (await overcome(this.context, 'storage', append, signal)) return;
    // Another process took the lock while this one stood still, and is now the one that writes.
    await this.close();
    throw new Fenced(this.context.plan.journalDirectory);
  }

  /** A blink table answers before its rows are applied, so this write is also its back pressure. */
  async confirm(target: Target): Promise<void> {
    const sequence = this.journal?.lastSequence ?? 0;
    if (target.mapping.table.kind !== 'blink' && (this.announced || sequence === 0)) return;
    await markJournal(target, this.journal?.id ?? 'none', { restored: true, sequence });
    this.announced = sequence > 0;
  }

  /** Keeps track of other replicas' journals, so that a missing one is noticed after a restart. */
  async tend(target: Target): Promise<void> {
    const { journal } = this;
    if (!journal || performance.now() < this.nextCensus) return;
    this.nextCensus = performance.now() + CENSUS_INTERVAL_MS;
    const marks = await readMarks(target);
    const unknown = siblingsIn(marks, target).filter(
      (id) => id !== journal.id && !journal.siblings.includes(id),
    );
    if (journal !== this.journal) return;
    if (unknown.length > 0) await journal.noteSiblings(unknown);
    const missing = isKeyed(target) ? [] : journal.siblings.filter((id) => !marks.journals.get(id)?.restored);
    const absence =
      missing.length > 0 ? `the journals of ${missing.length} other replicas are not restored` : undefined;
    this.context.vitals.setHole('journal', journal.hole ?? absence);
  }

  async close(): Promise<void> {
    const { journal } = this;
    this.journal = undefined;
    await journal?.close();
  }

  private async open({ attachment }: Target, signal: AbortSignal): Promise<Journal> {
    const { journalDirectory, table, log } = this.context.plan;
    const options = { header: attachment.header, retentionMs: table.restoreMs, log };
    this.journal = await overcome(
      this.context,
      'storage',
      () => Journal.open(journalDirectory, options),
      signal,
    );
    return this.journal;
  }
}

function isKeyed(target: Target): boolean {
  return target.mapping.table.kind === 'keyed';
}

/** An append table is the sum of its journals. A keyed table has one, which replaces all others. */
function siblingsIn({ journals, writer }: Marks, target: Target): string[] {
  if (isKeyed(target)) return writer?.journal === undefined ? [] : [writer.journal];
  return [...journals].filter(([, { sequence }]) => sequence > 0).map(([id]) => id);
}
