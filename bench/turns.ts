/** This machine's speed may drift, so the sides of a comparison take turns and are compared round by round. */

/** Gives each side's results, by round. Every other round runs in reverse, so that no side is always first. */
export async function inTurns<T>(
  rounds: number,
  sides: (() => Promise<T>)[],
  beforeRound?: () => Promise<void>,
): Promise<T[][]> {
  const results = sides.map((): T[] => []);
  const order = [...sides.keys()];
  for (let round = 0; round < rounds; round++) {
    await beforeRound?.();
    for (const side of order) results[side].push(await sides[side]());
    order.reverse();
  }
  return results;
}

export function median(values: number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

/** One ratio for each round. */
export const ratios = (ours: number[], theirs: number[]) => ours.map((value, round) => value / theirs[round]);
