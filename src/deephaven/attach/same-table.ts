// Two ways to tell whether two variables mean one table. The API has no call for it.
import { BridgeError } from '../../core/errors.ts';
import type { Deephaven } from '../client.ts';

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

/** A filtered view looks like a table that has lost rows, and restoring through it would add them all again. */
export async function requireNoFilter(client: Deephaven, anchor: string, name: string): Promise<void> {
  if (!(await client.sharesInputTable(anchor, name))) return;
  const message = `A script has bound ${name} to a view that shows only some of its rows; give the view another name, and delete ${name} so that it is filled again`;
  throw new BridgeError('TABLE_FILTERED', message, { retry: false });
}
