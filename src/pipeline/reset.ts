import { type Plan, readsLog } from '../config/plan.ts';
import { type CheckpointSet, Checkpoints } from '../coordination/checkpoints.ts';
import { dropTable } from '../coordination/open-table.ts';
import { RevisionFile } from '../coordination/revisions.ts';
import { openServerEpoch } from '../coordination/server-epoch.ts';
import { hasCode } from '../core/errors.ts';
import type { ColumnsOptions } from '../mapping/options.ts';
import { tableHeader } from '../mapping/spec.ts';
import { Journal } from '../state/journal.ts';
import { createContext, type Runtime } from './context.ts';
import { takesSnapshots } from './snapshots.ts';
import { mappingFor, openTarget } from './target.ts';

/** Opening the journal shows that its rows fit the new table, before the old one is dropped. */
export async function lockJournal(
  plan: Plan,
  runtime: Runtime,
  columns: ColumnsOptions,
): Promise<Journal | undefined> {
  if (plan.table.restoreMs === 0 || readsLog(plan)) return undefined;
  const header = tableHeader(mappingFor(plan, columns, undefined));
  const options = { header, retentionMs: Number.POSITIVE_INFINITY, log: plan.log };
  return Journal.open(runtime, plan.journalDirectory, options).catch((error: unknown) => {
    if (!hasCode(error, 'JOURNAL_LOCKED')) throw error;
    throw new Error(`a bridge is running the pipeline ${plan.name}; stop it, then reset`);
  });
}

/**
 * Replaces the table with an empty one, which the next run restores; a script's own table stays as it is.
 * It accepts the losses that have been reported, and closes the journal.
 */
export async function resetTable(
  plan: Plan,
  runtime: Runtime,
  columns: ColumnsOptions,
  journal: Journal | undefined,
): Promise<void> {
  const { name } = plan.mapping.table;
  const context = createContext(plan, runtime);
  const client = runtime.createClient();
  try {
    await client.connect();
    const checkpoints = new Checkpoints(client, name);
    const { found } = await openServerEpoch(checkpoints, runtime.clock);
    const abandoned = missingJournals(found);
    if (plan.table.create) {
      // This comes first, since a bridge that runs on would fill the new table from its snapshot at once.
      if (takesSnapshots(plan)) {
        const epoch = found.of('table').at(0)?.epoch ?? '';
        await checkpoints.write([
          await new RevisionFile(runtime, plan.journalDirectory).add(epoch, true, found),
        ]);
      }
      await dropTable(client, runtime.clock, name);
      (await openTarget(context, client, columns, new AbortController().signal)).table.close();
    } else {
      const isAbandoned = ({ id }: { id: string }): boolean => abandoned.includes(id);
      await checkpoints.delete([
        ...found.of('loss'),
        ...found.of('creation'),
        ...found.of('awaited'),
        ...found.of('journal').filter(isAbandoned),
      ]);
    }
    await checkpoints.write(abandoned.map((id) => ({ kind: 'abandoned', epoch: '', id })));
    await journal?.forgetLosses(abandoned);
  } catch (error) {
    if (!hasCode(error, 'TABLE_MISFIT') || !(await client.describe(name))?.kind) throw error;
    throw new Error(`a bridge that runs the old config has created ${name} again; stop it, then reset`);
  } finally {
    await Promise.all([client.close(), journal?.close()]);
  }
}

/** Only journals that were reported as missing. Any other replica's still has rows that the new table needs. */
function missingJournals(found: CheckpointSet): string[] {
  const epoch = found.of('table').at(0)?.epoch ?? '';
  const restored = found.of('journal', epoch).flatMap(({ id, restored }) => (restored ? [id] : []));
  const reported = [...found.of('awaited', epoch), ...found.of('abandoned')].map(({ id }) => id);
  return [...new Set(reported)].filter((id) => !restored.includes(id));
}
