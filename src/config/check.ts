import { checkMapping } from '../mapping/check.ts';
import { legalName, nameProblem } from '../table/names.ts';
import { type Plan, positionColumnsOf } from './plan.ts';
import type { Problem } from './problems.ts';

const OWN_TABLES = /^(_bridge_|bridge_status$|bridge_dead_letters$)/;

/** Paths are within the pipeline's block. */
export function findMistakes(plan: Plan): Problem[] {
  const { mapping } = plan;
  const problems: Problem[] = checkMapping(mapping);
  const tableProblem = tableNameProblem(mapping.table.name);
  if (tableProblem) problems.push({ path: ['table', 'name'], message: tableProblem });
  if (mapping.table.kind === 'blink' && plan.table.maxRows !== undefined) {
    const message = 'does not apply to a blink table, which keeps no rows';
    problems.push({ path: ['table', 'max_rows'], message });
  }
  for (const { name } of positionColumnsOf(plan)) {
    if (!mapping.columns.some((column) => column.name === name)) continue;
    problems.push({ path: ['columns', name], message: 'is added by the bridge itself; leave it out' });
  }
  return problems;
}

function tableNameProblem(name: string): string | undefined {
  if (OWN_TABLES.test(name)) return `${name} is kept for the bridge's own tables; choose another name`;
  const problem = name.includes('$') ? 'has a $, which scripts cannot use' : nameProblem(name);
  return problem && `${name} ${problem}; use ${legalName(name.replaceAll('$', '_'))}`;
}

/** Two pipelines that shared a table, group, queue or client id would each silently get a part. */
export function findConflicts(plan: Plan, others: readonly Plan[]): Problem[] {
  const problems: Problem[] = [];
  for (const other of others) {
    const conflict = (key: string, what: string): void => {
      const message = `shares ${what} with pipeline ${other.name}; give each its own`;
      problems.push({ path: [key], message });
    };
    const table = plan.mapping.table.name;
    if (table === other.mapping.table.name) conflict('table', `the table ${table}`);
    for (const claim of plan.source.claims ?? []) {
      if (other.source.claims?.includes(claim)) conflict('source', claim);
    }
  }
  return problems;
}
