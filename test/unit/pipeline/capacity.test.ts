import { expect, test } from 'vitest';
import { systemClock } from '../../../src/core/clock.ts';
import { Capacity } from '../../../src/pipeline/capacity.ts';

const rows = (length) => ({ length, headers: [] });

test.each([
  ['between writes', false],
  ['also while one is under way', true],
])('an append table stops at max_rows though its size, measured %s, lags behind', async (_, measures) => {
  let [landed, shown] = [0, 0];
  const nextCycle = async () => {
    shown = landed;
  };
  const table = {
    header: { kind: 'append', columns: [] },
    epoch: 'e',
    clock: systemClock,
    client: {
      heap: async () => ({ maxBytes: 2 ** 30, usedBytes: 0 }),
      acceptsDictionaries: async () => true,
    },
    check: async () => shown,
    checkpoints: { nextCycle, shares: [], tables: 1 },
  };
  const context = { plan: { table: { maxRows: 250 } }, status: { retryWhilePaused: (_, work) => work() } };
  const capacity = new Capacity(context, table);
  await capacity.measure();
  const write = async (length) => {
    const admitted = await capacity.admit(rows(length), 1);
    if (admitted < length) return admitted;
    if (measures) await capacity.measure();
    await nextCycle();
    landed += length;
    return admitted;
  };

  expect([await write(100), await write(100), await write(100), await write(50)]).toEqual([100, 100, 50, 50]);
  await expect(write(1)).rejects.toThrow('table.max_rows');
});
