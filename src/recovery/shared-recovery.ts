import { takeOver, withExclusiveAccess } from '../coordination/fencing.ts';
import type { TableHandle } from '../coordination/table-handle.ts';
import type { Journal } from '../state/journal.ts';
import { type CheckpointRead, type QueueConsumer, QueueRecovery } from './queue-recovery.ts';
import { awaitJournals, isRestored, type RowLimit, restoreJournal } from './restore-journal.ts';

/** An append or blink table takes rows from every replica, and is the sum of their journals. */
export class SharedRecovery extends QueueRecovery {
  async takeOver(table: TableHandle, _consumer: QueueConsumer, signal: AbortSignal): Promise<string> {
    const { journal } = this;
    // Without journals there is no restore, which is all that such writers must be fenced for.
    if (!journal) return table.anchor;
    const { id } = journal;
    const confirm = (): Promise<void> => journal.checkLock();
    const onWait = this.options.status.pauser('replica');
    const access = await takeOver(table, { scope: [id], confirm, onWait }, signal);
    // From here on the journal may have rows, and the other replicas must miss it if it does not come back.
    const sequence = Math.max(1, journal.lastSequence);
    await access.checkpoint([{ kind: 'journal', epoch: table.epoch, id, restored: true, sequence }]);
    return access.variable;
  }

  protected async restoreFrom(
    journal: Journal,
    table: TableHandle,
    limit: RowLimit,
    signal: AbortSignal,
  ): Promise<void> {
    if (isRestored(journal.id, await table.readCheckpoints(), table)) return;
    await withExclusiveAccess(
      table,
      (access) => restoreJournal(this.options, { journal, table, access, limit }, signal),
      signal,
      this.options.status.pauser('replica'),
    );
  }

  protected async checkReplicas(
    journal: Journal,
    table: TableHandle,
    { found }: CheckpointRead,
  ): Promise<string | undefined> {
    const withRows = found.of('journal').filter(({ restored, sequence }) => sequence > 0 || !restored);
    const ids = withRows.map(({ id }) => id).filter((id) => id !== journal.id);
    // They count even while a full disk cannot store them.
    await journal.noteSiblings(ids).catch(() => {});
    const missing = await awaitJournals([...journal.siblings, ...ids], found, table);
    return missing.length > 0
      ? `${missing.length} of the other replicas' journals have not been restored`
      : undefined;
  }
}
