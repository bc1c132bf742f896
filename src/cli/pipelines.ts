// What several commands do with a config's pipelines.
import { loadBridge } from '../app.ts';
import type { Plan } from '../config/plan.ts';
import { chooseFrom } from '../config/problems.ts';
import { Deephaven } from '../deephaven/client.ts';
import type { Terminal } from './terminal.ts';

/** The named pipeline, or all. */
export async function loadPlans(terminal: Terminal, file: string, name?: string): Promise<readonly Plan[]> {
  const { plans } = await loadBridge(file, terminal.secrets);
  const chosen = plans.filter((plan) => name === undefined || plan.name === name);
  if (chosen.length > 0) return chosen;
  const names = plans.map((plan) => plan.name);
  throw new Error(`the pipeline ${chooseFrom(name, names)}`);
}

export async function withDeephaven<Result>(
  plan: Plan,
  use: (client: Deephaven) => Promise<Result>,
): Promise<Result> {
  const client = new Deephaven(plan.deephaven, plan.log);
  try {
    await client.connect();
    return await use(client);
  } finally {
    await client.close();
  }
}
