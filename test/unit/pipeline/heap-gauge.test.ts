import { expect, test } from 'vitest';
import { systemClock } from '../../../src/core/clock.ts';
import { HeapGauge } from '../../../src/pipeline/budget/heap-gauge.ts';

test('the share of a table that was freed long ago leaves no room behind when it is dropped', () => {
  const gauge = new HeapGauge(systemClock, 1000, 750);
  const stale = 550;
  gauge.note({ usedBytes: 50, tablesBytes: stale });
  gauge.note({ usedBytes: 600, tablesBytes: stale + 500 });
  gauge.noteGone(stale);
  expect(gauge.corrected(500)).toBe(500);
  expect(gauge.headroom(500)).toBe(150);
});
