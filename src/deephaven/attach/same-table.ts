// Two ways to tell whether two variables mean one table. The API has no call for it.
import { BridgeError } from '../../core/errors.ts';
import type { Deephaven } from '../client.ts';
import { variableIn } from '../console.ts';

/** Even if sizes jumped at random, one table's two names would stay apart this long once in 10^11 tries. */
const ROUNDS = 20;

/**
 * The table's size, or nothing if the sizes show that the variables do not mean one table. Writers move the size
 * between two reads, in both directions, so only ranges that never meet count as a difference.
 */
export async function sharedSize(client: Deephaven, one: string, other: string): Promise<number | undefined> {
  const ones: number[] = [];
  const others: number[] = [];
  for (let round = 0; round < ROUNDS; round++) {
    const [first, second] = await Promise.all([client.scope.lookUp(one), client.scope.lookUp(other)]);
    if (typeof first === 'string' || typeof second === 'string') return undefined;
    // No input table is static, but the stand-in for a deleted variable is.
    if (first.isStatic || second.isStatic) return undefined;
    ones.push(first.size);
    others.push(second.size);
    if (Math.max(...ones) >= Math.min(...others) && Math.max(...others) >= Math.min(...ones)) {
      return Math.max(first.size, second.size);
    }
  }
  return undefined;
}

/** Exact, but it runs a script, which stops the update graph for a moment. True if there is no console to ask. */
export async function isIdentical(client: Deephaven, one: string, other: string): Promise<boolean> {
  const language = await client.console.language();
  if (!language) return true;
  return client.console.holds(language, `${variableIn(language, one)} == ${variableIn(language, other)}`);
}

/** A filtered view looks like a table that has lost rows, and restoring through it would add them all again. */
export async function requireNoFilter(client: Deephaven, anchor: string, name: string): Promise<void> {
  const language = await client.console.language();
  const tables = await Promise.all([anchor, name].map((variable) => client.scope.lookUp(variable)));
  if (!language || tables.some((table) => typeof table === 'string' || table.isStatic)) return;
  const [one, other] = [anchor, name].map(
    (variable) =>
      `${variableIn(language, variable)}${language === 'python' ? '.j_table' : ''}.getAttribute('InputTable')`,
  );
  if (!(await client.console.holds(language, `${one} == ${other}`))) return;
  const message = `A script has bound ${name} to a view that shows only some of its rows; give the view another name, and delete ${name} so that it is filled again`;
  throw new BridgeError('TABLE_FILTERED', message, { retry: false });
}
