import { existsSync } from 'node:fs';
import type { Plan } from '../config/plan.ts';
import { hasCode } from '../core/errors.ts';
import { dropTable } from '../deephaven/attach.ts';
import type { ColumnsOptions } from '../mapping/options.ts';
import { tableHeader } from '../mapping/spec.ts';
import { columnsOf, mappingFor, openTarget } from '../pipeline/target.ts';
import { systemHost } from '../state/disk.ts';
import { Journal } from '../state/journal.ts';
import { loadPlans, withDeephaven } from './pipelines.ts';
import type { Terminal } from './terminal.ts';

export async function reset(
  terminal: Terminal,
  file: string,
  name: string,
  options: { yes?: boolean },
): Promise<boolean> {
  const [plan] = await loadPlans(terminal, file, name);
  const table = plan.mapping.table.name;
  if (!plan.table.create) {
    throw new Error(
      `a server script owns ${table} (create: false); redefine it there, and the bridge refills it`,
    );
  }
  const columns = await columnsOf(plan);
  const journal = await openJournal(plan, columns);
  const fate =
    plan.table.restoreMs === 0
      ? 'Its rows are lost, as restore is none.'
      : 'Only rows that can be restored come back.';
  if (
    !options.yes &&
    !(await terminal.confirm(`Replace ${table} on ${plan.deephaven.url} with an empty table? ${fate}`))
  ) {
    await journal?.close();
    terminal.note('Nothing was changed. To go ahead, answer yes or pass --yes.');
    return false;
  }
  await withDeephaven(plan, async (client) => {
    await dropTable(client, table);
    const { attachment } = await openTarget(
      plan,
      client,
      columns,
      () => {},
      new AbortController().signal,
    ).catch((error: unknown) => {
      if (!hasCode(error, 'TABLE_MISFIT')) throw error;
      throw new Error(`a bridge that runs the old config has created ${table} again; stop it, then reset`);
    });
    await attachment.close();
  });
  await journal?.forgetLosses();
  await journal?.close();
  terminal.print(`${table} has been rebuilt. Start dh-bridge run with this config to fill it.`);
  return true;
}

/** Opening it shows that its rows fit the new table, before the old one is dropped. */
async function openJournal(plan: Plan, columns: ColumnsOptions): Promise<Journal | undefined> {
  if (plan.table.restoreMs === 0 || !existsSync(plan.journalDirectory)) return undefined;
  const header = tableHeader(mappingFor(plan, columns, undefined));
  const options = { header, retentionMs: Number.POSITIVE_INFINITY, log: plan.log };
  return Journal.open(systemHost, plan.journalDirectory, options).catch((error: unknown) => {
    if (!hasCode(error, 'JOURNAL_LOCKED')) throw error;
    throw new Error(`a bridge is running the pipeline ${plan.name}; stop it, then reset`);
  });
}
