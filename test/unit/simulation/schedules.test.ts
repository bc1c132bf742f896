import { expect, test } from 'vitest';
import { FAULTS } from '../../simulation/faults.ts';
import { runSchedule } from '../../simulation/schedule.ts';

const SCHEDULES = 500;

test(`${SCHEDULES} schedules of faults keep every guarantee`, { timeout: 600_000 }, async () => {
  const struck = new Set();
  const violations = [];
  let excused = 0;
  for (let seed = 1; seed <= SCHEDULES; seed++) {
    const { violation, faults, exemptions } = await runSchedule(seed);
    if (violation) violations.push(`npm run simulate -- --seed ${seed}: ${violation}`);
    for (const fault of faults) struck.add(fault);
    if (exemptions.length > 0) excused++;
  }
  expect(violations).toEqual([]);
  expect(struck).toEqual(new Set(FAULTS.map(({ name }) => name)));
  expect(excused).toBeLessThan(SCHEDULES / 20);
});

test('a seed always gives the same trace, and another seed a different one', async () => {
  const traceOf = async (seed) => {
    const trace = [];
    const { events } = await runSchedule(seed, { trace });
    return { events, text: trace.join('\n') };
  };
  const texts = new Set();
  for (let seed = 1; seed <= 12; seed++) {
    const first = await traceOf(seed);
    expect(await traceOf(seed)).toEqual(first);
    expect((await runSchedule(seed)).events).toBe(first.events);
    texts.add(first.text);
  }
  expect(texts.size).toBe(12);
});
