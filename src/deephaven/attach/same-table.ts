// Two ways to tell whether two variables mean one table. The API has no call for it.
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
    // Without a console, an empty table with another schema stands in for a deleted variable.
    if (first.size === 0 && Buffer.compare(first.schema, second.schema) !== 0) {
      const found = await Promise.all([client.scope.find(one), client.scope.find(other)]);
      if (!found.every((info) => info?.kind)) return undefined;
    }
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
