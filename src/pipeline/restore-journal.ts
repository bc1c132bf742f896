import { BridgeError } from '../core/errors.ts';
import { Refusal } from '../deephaven/errors.ts';
import type { Journal } from '../state/journal.ts';
import type { Capacity } from './capacity.ts';
import type { Context } from './context.ts';
import { type JournalMark, markJournal } from './marks.ts';
import type { Target } from './target.ts';

export interface Restoration {
  readonly journal: Journal;
  readonly target: Target;
  readonly capacity: Capacity;
  /** What an interrupted restore left. */
  readonly mark: JournalMark | undefined;
}

/** Writes a journal's rows into the table, going on where an interrupted restore stopped. */
export async function restoreJournal(
  context: Context,
  restoration: Restoration,
  signal: AbortSignal,
): Promise<void> {
  const { journal, target, capacity } = restoration;
  const { client, attachment } = target;
  const { vitals } = context;
  let done = await alreadyRestored(restoration);
  try {
    if (journal.lastSequence > done) {
      vitals.beginRestore('the journal');
      vitals.restoreProgress = 0;
      if (!attachment.startedEmpty && attachment.header.kind === 'append') {
        context.plan.log.warn(
          'the new table began with rows of its own; any that came from the bridge will repeat',
        );
      }
    }
    for await (const { sequence, adds, deletes } of journal.read(done)) {
      signal.throwIfAborted();
      await capacity.admit(adds, adds.length, signal);
      const next = { sequence, size: (await capacity.measure()) + adds.length };
      await markJournal(target, journal.id, { restored: false, sequence: done, next });
      if (adds.length > 0) await client.add(attachment.anchor, adds);
      if (deletes.length > 0) await client.delete(attachment.anchor, deletes);
      done = sequence;
      vitals.restoreProgress = done / journal.lastSequence;
      vitals.moved();
    }
    await markJournal(target, journal.id, { restored: true, sequence: journal.lastSequence });
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    const message = `Deephaven now refuses rows that it once took, so the journal cannot be restored: ${error.rows[0]?.reason ?? error.message}`;
    throw new BridgeError('RESTORE_REFUSED', message, { retry: false, cause: error });
  } finally {
    vitals.restoreProgress = undefined;
  }
}

/** An append table's size tells whether the write that was under way has landed, so that it is not repeated. */
async function alreadyRestored({ journal, target, capacity, mark }: Restoration): Promise<number> {
  const { name, kind } = target.mapping.table;
  if (!mark?.next) return 0;
  await target.attachment.checkpoints.barrier(name);
  const landed =
    kind === 'append' && journal.siblings.length === 0 && (await capacity.measure()) === mark.next.size;
  return landed ? mark.next.sequence : mark.sequence;
}
