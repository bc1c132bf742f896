import type { CheckpointSet } from '../coordination/checkpoints.ts';
import type { WriteAccess } from '../coordination/fencing.ts';
import type { CheckpointOf } from '../coordination/records.ts';
import type { TableHandle } from '../coordination/table-handle.ts';
import { BridgeError } from '../core/errors.ts';
import { Refusal } from '../deephaven/errors.ts';
import type { Journal } from '../state/journal.ts';
import type { Rows } from '../table/rows.ts';
import type { RecoveryOptions } from './options.ts';

/** Waits until the table has room for rows. */
export interface RowLimit {
  admit(adds: Rows, least: number, signal: AbortSignal): Promise<unknown>;
  /** A deleted key still takes room. */
  noteDeletes?(keys: Rows): void;
}

export interface JournalRestore {
  readonly journal: Journal;
  readonly table: TableHandle;
  /** Exclusive, so that the table's size shows whether an interrupted write has landed. */
  readonly access: WriteAccess;
  readonly limit: RowLimit;
}

export function isRestored(journal: string, found: CheckpointSet, { epoch }: { epoch: string }): boolean {
  return found.of('journal', epoch).some(({ id, restored }) => id === journal && restored);
}

/** Tells the other replicas that these journals have rows. Gives all that any replica waits for. */
export async function awaitJournals(
  ids: readonly string[],
  found: CheckpointSet,
  table: TableHandle,
): Promise<string[]> {
  const { epoch } = table;
  const known = found.of('awaited', epoch).map(({ id }) => id);
  const missing = [...new Set([...known, ...ids])].filter((id) => !isRestored(id, found, table));
  await table.checkpoints.write(
    missing.filter((id) => !known.includes(id)).map((id) => ({ kind: 'awaited', epoch, id })),
  );
  return missing;
}

/** Writes a journal's rows into the table, going on where an interrupted restore stopped. */
export async function restoreJournal(
  { status, log }: RecoveryOptions,
  { journal, table, access, limit }: JournalRestore,
  signal: AbortSignal,
): Promise<void> {
  const { client, epoch } = table;
  const { id } = journal;
  const earlier = access.found.of('journal', epoch).find((each) => each.id === id);
  if (earlier?.restored) return;
  const record = (
    restored: boolean,
    sequence: number,
    pending?: CheckpointOf<'journal'>['pending'],
  ): Promise<void> => access.checkpoint([{ kind: 'journal', epoch, id, restored, sequence, pending }]);
  let done = earlier?.sequence ?? 0;
  try {
    if (journal.lastSequence > done) {
      status.beginRestore('the journal');
      status.restoreProgress = 0;
      if (!table.startedEmpty && table.header.kind === 'append')
        log.warn('the new table began with rows of its own; any that came from the bridge will repeat');
    }
    for await (const { sequence, adds, deletes } of journal.read(done)) {
      signal.throwIfAborted();
      await limit.admit(adds, adds.length, signal);
      // The size is current only a cycle after the last write.
      await table.checkpoints.nextCycle();
      await record(false, done, { sequence, size: (await table.check()) + adds.length });
      // Deletes go first, so that no old row shows beside the new ones that have displaced it.
      if (deletes.length > 0) await client.delete(access.variable, deletes);
      if (adds.length > 0) await client.add(access.variable, adds);
      limit.noteDeletes?.(deletes);
      done = sequence;
      status.restoreProgress = done / journal.lastSequence;
      status.noteProgress();
    }
    await record(true, journal.lastSequence);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    const message = `Deephaven now refuses rows that it once took, so the journal cannot be restored: ${error.rows[0]?.reason ?? error.message}`;
    throw new BridgeError('RESTORE_REFUSED', message, { retry: false, cause: error });
  } finally {
    status.restoreProgress = undefined;
  }
}
