import { type Plan, readsLog } from '../config/plan.ts';
import { dropTable } from '../coordination/open-table.ts';
import { hasCode } from '../core/errors.ts';
import { StatusTracker } from '../core/status-tracker.ts';
import type { ColumnsOptions } from '../mapping/options.ts';
import { tableHeader } from '../mapping/spec.ts';
import { Journal } from '../state/journal.ts';
import type { Runtime } from './context.ts';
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

/** Replaces the table with an empty one, which the next run restores. It accepts the journal's losses, and closes it. */
export async function resetTable(
  plan: Plan,
  runtime: Runtime,
  columns: ColumnsOptions,
  journal: Journal | undefined,
): Promise<void> {
  const { name } = plan.mapping.table;
  const context = { plan, runtime, status: new StatusTracker(plan.log, runtime.clock) };
  const client = runtime.createClient();
  try {
    await client.connect();
    await dropTable(client, runtime.clock, name);
    (await openTarget(context, client, columns, new AbortController().signal)).table.close();
    await journal?.forgetLosses();
  } catch (error) {
    if (!hasCode(error, 'TABLE_MISFIT') || !(await client.describe(name))?.kind) throw error;
    throw new Error(`a bridge that runs the old config has created ${name} again; stop it, then reset`);
  } finally {
    await Promise.all([client.close(), journal?.close()]);
  }
}
