import { rm } from 'node:fs/promises';
import { BridgeError } from '../core/errors.ts';
import { Fenced } from '../deephaven/errors.ts';
import type { Journal } from '../state/journal.ts';
import { Rows } from '../table/rows.ts';
import { Archive } from './archive.ts';
import { type Marks, markJournal, markWriter, readMarks } from './marks.ts';
import type { Target } from './target.ts';
import { pause } from './waiting.ts';

const POLL_MS = 500;

/**
 * Nothing orders a key between two consumers of a queue, so a keyed table has one writer and one journal at a
 * time. A journal that knows of a sibling has been replaced by it.
 */
export class SoleArchive extends Archive {
  private isCopying: boolean = false;

  /** Fences off the former writer, and makes this process's journal the table's. */
  async takeOver(target: Target, former: string | undefined, signal: AbortSignal): Promise<string> {
    const { attachment } = target;
    const { journal } = this;
    const { writer } = await this.restoredMarks(target, signal);
    if (former && writer?.alias && writer.alias !== former) throw new Fenced(former);
    if (writer?.alias) await attachment.retireAlias(writer.alias);
    const alias = await attachment.newAlias();
    const tableJournal = journal && (writer?.journal ?? journal.id);
    await markWriter(target, { alias, journal: tableJournal });
    await attachment.checkpoints.barrier(target.mapping.table.name);
    if (tableJournal !== journal?.id) await this.copyTable(target, alias, signal);
    return alias;
  }

  protected async isCurrent(target: Target, journal: Journal, signal: AbortSignal): Promise<boolean> {
    const { writer, journals } = await this.restoredMarks(target, signal);
    const hasRows = journal.lastSequence > 0;
    if (writer?.journal === undefined && hasRows)
      await markWriter(target, { ...writer, journal: journal.id });
    if (writer?.journal === undefined || writer.journal === journal.id) return true;
    if (!hasRows || journal.siblings.length > 0 || journals.get(journal.id)?.restored) return false;
    const message = `another replica has filled this keyed table, without the rows in ${this.context.plan.journalDirectory}; delete that folder if it is out of date, or else stop the other replica and run dh-bridge reset`;
    throw new BridgeError('JOURNAL_CONFLICT', message, { retry: false });
  }

  protected async takeCensus(journal: Journal, { writer }: Marks): Promise<undefined> {
    const isSettled = !this.isCopying && journal === this.journal;
    if (isSettled && writer?.journal !== undefined) await journal.noteSiblings([writer.journal]);
  }

  /** Starts a new journal with the table's rows. */
  private async copyTable(target: Target, alias: string, signal: AbortSignal): Promise<void> {
    this.isCopying = true;
    try {
      await this.close();
      await rm(this.context.plan.journalDirectory, { recursive: true });
      const journal = await this.open(target, signal);
      await markJournal(target, journal.id, { restored: true, sequence: 0 });
      for await (const adds of target.client.read(alias, target.attachment.header.columns)) {
        await journal.append({ adds, deletes: new Rows([]) });
      }
      await markWriter(target, { alias, journal: journal.id });
    } finally {
      this.isCopying = false;
    }
  }

  /** Waits while the table's rows are in another replica's journal and not yet in the table. */
  private async restoredMarks(target: Target, signal: AbortSignal): Promise<Marks> {
    const { journal } = this;
    const { vitals, plan } = this.context;
    const reason = `waiting for the replica that holds the table's journal to restore it; if that journal is lost, delete ${plan.journalDirectory} and restart`;
    try {
      for (;;) {
        const marks = await readMarks(target);
        const holder = marks.writer?.journal ?? journal?.siblings[0];
        if (!journal || holder === undefined || holder === journal.id) return marks;
        if (marks.writer?.journal !== undefined && marks.journals.get(holder)?.restored) return marks;
        vitals.block('replica', reason);
        await pause(POLL_MS, signal);
      }
    } finally {
      vitals.unblock('replica');
    }
  }
}
