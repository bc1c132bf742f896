import { takeOver, type WriteAccess, withExclusiveAccess } from '../coordination/fencing.ts';
import type { TableHandle } from '../coordination/table-handle.ts';
import type { Journal } from '../state/journal.ts';
import { type CheckpointRead, type QueueConsumer, QueueRecovery } from './queue-recovery.ts';
import { awaitJournals, isRestored, type RowLimit, restoreJournal } from './restore-journal.ts';

/** An append or blink table takes rows from every replica, and is the sum of their journals. */
export class SharedRecovery extends QueueRecovery {
  /** Access that the restore of an empty journal has taken, and that the first takeover can use. */
  private unused: { readonly table: TableHandle; readonly access: WriteAccess } | undefined = undefined;

  async takeOver(table: TableHandle, _consumer: QueueConsumer, signal: AbortSignal): Promise<string> {
    const { journal, unused } = this;
    this.unused = undefined;
    // Without journals there is no restore, which is all that such writers must be fenced for.
    if (!journal) return table.anchor;
    const { id } = journal;
    const access = unused?.table === table ? unused.access : await this.fence(journal, table, signal);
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
    // With no rows to count, there is no reason to keep the other replicas out.
    if (await journal.isEmpty()) {
      const access = await this.fence(journal, table, signal);
      await access.checkpointVisibly([
        { kind: 'journal', epoch: table.epoch, id: journal.id, restored: true, sequence: 0 },
      ]);
      this.unused = { table, access };
      return;
    }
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

  private fence(journal: Journal, table: TableHandle, signal: AbortSignal): Promise<WriteAccess> {
    const confirm = (): Promise<void> => journal.checkLock();
    return takeOver(
      table,
      { scope: [journal.id], confirm, onWait: this.options.status.pauser('replica') },
      signal,
    );
  }
}
