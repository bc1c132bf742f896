import type { DeephavenClient } from '../deephaven/api.ts';

/** Even if sizes jumped at random, one table's two names would stay apart this long once in 10^11 tries. */
const ROUNDS = 20;

/**
 * The table's size, or nothing if the sizes show that the variables do not mean one table. Writers move the size
 * between two reads, in both directions, so only ranges that never meet count as a difference.
 */
export async function sharedSize(
  client: DeephavenClient,
  one: string,
  other: string,
): Promise<number | undefined> {
  const ones: number[] = [];
  const others: number[] = [];
  for (let round = 0; round < ROUNDS; round++) {
    const [first, second] = await Promise.all([client.sizeOf(one), client.sizeOf(other)]);
    if (first === undefined || second === undefined) return undefined;
    ones.push(first);
    others.push(second);
    if (Math.max(...ones) >= Math.min(...others) && Math.max(...others) >= Math.min(...ones))
      return Math.max(first, second);
  }
  return undefined;
}
