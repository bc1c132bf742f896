import { systemRuntime } from '../pipeline/context.ts';
import { lockJournal, resetTable } from '../pipeline/reset.ts';
import { columnsOf } from '../pipeline/target.ts';
import { loadPlans } from './pipelines.ts';
import type { Terminal } from './terminal.ts';

export async function reset(
  terminal: Terminal,
  file: string,
  name: string,
  options: { yes?: boolean },
): Promise<boolean> {
  const [plan] = await loadPlans(terminal, file, name);
  const table = plan.mapping.table.name;
  const columns = await columnsOf(plan);
  const runtime = systemRuntime(plan);
  const journal = await lockJournal(plan, runtime, columns);
  if (!plan.table.create) {
    const hasLosses = journal !== undefined && (journal.loss !== undefined || journal.siblings.length > 0);
    const owned = `a server script owns ${table} (create: false); redefine it there, and the bridge refills it`;
    if (!hasLosses) {
      await journal?.close();
      throw new Error(owned);
    }
    await resetTable(plan, runtime, columns, journal);
    terminal.print(`The missing rows are no longer reported. The table is unchanged: ${owned}.`);
    return true;
  }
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
  await resetTable(plan, runtime, columns, journal);
  terminal.print(`${table} has been rebuilt. Start dh-bridge run with this config to fill it.`);
  return true;
}
