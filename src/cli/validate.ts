import type { Plan } from '../config/plan.ts';
import { describeError } from '../core/errors.ts';
import { requireFit } from '../deephaven/fit.ts';
import { tableHeader } from '../mapping/spec.ts';
import { guaranteeOf } from '../pipeline/guarantee.ts';
import { columnsOf, mappingFor } from '../pipeline/target.ts';
import { loadPlans, withDeephaven } from './pipelines.ts';
import type { Terminal } from './terminal.ts';

const BROKER_TIMEOUT_MS = 20_000;

export async function validate(
  terminal: Terminal,
  file: string,
  options: { connect?: boolean },
): Promise<boolean> {
  const plans = await loadPlans(terminal, file);
  terminal.print(`${file} is valid: ${plans.map(({ name }) => name).join(', ')}`);
  let succeeded = true;
  for (const plan of options.connect ? plans : []) {
    terminal.print(plan.name);
    for (const outcome of await Promise.allSettled([checkBroker(plan), checkTable(plan)])) {
      const lines =
        outcome.status === 'fulfilled' ? outcome.value : [`error: ${describeError(outcome.reason)}`];
      for (const line of lines) terminal.print(`  ${line}`);
      succeeded &&= outcome.status === 'fulfilled';
    }
  }
  return succeeded;
}

async function checkBroker({ source }: Plan): Promise<string[]> {
  if (!source.inspect) return ['broker: not checked, as this source offers no check'];
  const { backlog, warnings = [] } = await source.inspect(AbortSignal.timeout(BROKER_TIMEOUT_MS));
  return [
    'broker: connected',
    `backlog: ${backlog === undefined ? 'not told by this broker' : `${backlog} messages`}`,
    ...warnings.map((warning) => `warning: ${warning}`),
  ];
}

async function checkTable(plan: Plan): Promise<string[]> {
  const { name } = plan.mapping.table;
  const existing = await withDeephaven(plan, (client) => client.describe(name));
  const mapping = mappingFor(plan, await columnsOf(plan), existing);
  if (existing) requireFit(tableHeader(mapping), existing);
  const absent = plan.table.create ? 'will be created' : 'does not exist yet, and will be waited for';
  return [
    `table: ${name} ${existing ? 'exists and fits' : absent}`,
    `guarantee: ${guaranteeOf(plan, mapping)}`,
  ];
}
