// Nothing orders a key between two consumers of a queue, so a keyed table has one writer and one journal at a time.
import { BridgeError } from '../core/errors.ts';
import { Fenced } from '../deephaven/errors.ts';
import type { Journal } from '../state/journal.ts';
import { Rows } from '../table/rows.ts';
import type { Context } from './context.ts';
import { type Marks, markJournal, markWriter, readMarks } from './journal-marks.ts';
import type { Target } from './target.ts';
import { pause } from './waiting.ts';

const POLL_MS = 500;

/** Whether another replica's journal keeps the table. If so, this one's is out of date and must not be restored. */
export async function isStandby(
  context: Context,
  target: Target,
  journal: Journal,
  signal: AbortSignal,
): Promise<boolean> {
  const wasReplaced = journal.siblings.length > 0;
  const { writer, journals } = await settledMarks(context, target, journal, signal);
  const hasRows = journal.lastSequence > 0;
  if (writer?.journal === undefined) {
    if (hasRows) await markWriter(target, { ...writer, journal: journal.id });
    return false;
  }
  if (writer.journal === journal.id) return false;
  if (hasRows && !wasReplaced && !journals.get(journal.id)?.restored) {
    const message = `another replica has filled this keyed table, without the rows in ${context.plan.journalDirectory}; delete that folder if it is out of date, or else stop the other replica and run dh-bridge reset`;
    throw new BridgeError('JOURNAL_CONFLICT', message, { retry: false });
  }
  return true;
}

export interface Takeover {
  readonly target: Target;
  /** The alias that this connection wrote through before a fault. */
  readonly former: string | undefined;
  readonly journal: Journal | undefined;
  renewJournal(): Promise<Journal>;
}

/** Fences off the former writer, and makes this process's journal the table's. Gives the alias to write through. */
export async function takeOver(context: Context, takeover: Takeover, signal: AbortSignal): Promise<string> {
  const { target, former, journal } = takeover;
  const { attachment, client } = target;
  const { writer } = await settledMarks(context, target, journal, signal);
  if (former && writer?.alias && writer.alias !== former) throw new Fenced(former);
  if (writer?.alias) await attachment.retireAlias(writer.alias);
  const alias = await attachment.newAlias();
  await markWriter(target, { alias, journal: journal && (writer?.journal ?? journal.id) });
  await attachment.checkpoints.barrier(target.mapping.table.name);
  if (!journal || writer?.journal === undefined || writer.journal === journal.id) return alias;

  const renewed = await takeover.renewJournal();
  await markJournal(target, renewed.id, { restored: true, sequence: 0 });
  for await (const adds of client.read(alias, attachment.header.columns)) {
    if (adds.length > 0) await renewed.append({ adds, deletes: new Rows([]) });
  }
  await markWriter(target, { alias, journal: renewed.id });
  return alias;
}

/** Waits while the table's rows are in another replica's journal and not yet in the table. */
async function settledMarks(
  { vitals, plan }: Context,
  target: Target,
  journal: Journal | undefined,
  signal: AbortSignal,
): Promise<Marks> {
  try {
    for (;;) {
      const marks = await readMarks(target);
      const keeper = marks.writer?.journal ?? journal?.siblings[0];
      if (!journal || keeper === undefined || keeper === journal.id) return marks;
      if (marks.writer?.journal !== undefined && marks.journals.get(keeper)?.restored) return marks;
      const reason = `waiting for the replica that holds the table's journal to restore it; if that journal is lost, delete ${plan.journalDirectory} and restart`;
      vitals.block('replica', reason);
      await pause(POLL_MS, signal);
    }
  } finally {
    vitals.unblock('replica');
  }
}
