import { expect, test } from 'vitest';
import { advanceProgress, LOST_TOMBSTONES } from '../../../src/coordination/log-progress.ts';
import { resume } from '../../../src/coordination/resume.ts';

test.each([
  ['among old unread messages is reported', 10, 6, LOST_TOMBSTONES],
  ['among newer ones is not', 10, 20, undefined],
  ['is harmless to a table that is younger than the retention', 900, 6, undefined],
])('a gap in a compacted log %s', (_, filledSince, from, missing) => {
  const known = {
    next: 5,
    tableEpoch: 'one',
    identity: 'id',
    born: 0,
    origin: 0,
    reached: 0,
    takeovers: 1,
    filledSince,
  };
  const { progress } = resume({
    log: { earliest: 0, end: 50, start: 0, committed: undefined, identity: 'id' },
    tableEpoch: 'one',
    known,
    horizon: { time: 500, position: 20 },
    born: 0,
    now: 1000,
    restore: 'all',
  });
  expect(advanceProgress(progress, 30, [{ from, to: from + 1 }]).missing).toBe(missing);
});
