import { describe, expect, test } from 'vitest';
import {
  advanceProgress,
  fromCommit,
  stampProgress,
  toCommit,
} from '../../../src/coordination/log-progress.ts';
import { formatMember, requireSameTarget } from '../../../src/coordination/membership.ts';
import { latestProgress, resume } from '../../../src/coordination/resume.ts';

const at = (next, tableEpoch, more = {}) => ({
  ...{ next, tableEpoch, identity: 'id', born: 1, origin: 10, reached: 10, takeovers: 1, alias: 'a' },
  ...more,
});
const highest = (offset, last = offset) => ({ highest: offset, last });

function resumeWith({ server, broker, local, tail, summary, divergence, restore = 'all', ...log }) {
  const state = {
    earliest: 0,
    end: 100,
    start: 5,
    identity: 'id',
    committed: broker && toCommit(broker),
    ...log,
  };
  const known = latestProgress({ server, broker: fromCommit(state.committed), local }, 'now');
  return resume({
    log: state,
    tableEpoch: 'now',
    known,
    tail,
    summary,
    divergence,
    born: 1,
    now: 500,
    restore: restore.since === undefined ? restore : { oldest: state.earliest, ...restore },
  });
}

describe('a log is read from', () => {
  const theirs = { next: 90, note: '' };
  test.each([
    ['its start, when nothing is known', {}, 5],
    ["another program's commit, at first", { committed: { next: 30, note: 'theirs' } }, 30],
    ["a commit behind an open transaction's end", { committed: theirs, end: 80, highWatermark: 90 }, 90],
    ["the table's own rows, past a stale commit", { server: at(20, 'now'), tail: [19, 20, 21] }, 22],
    ["a blink table's last row", { server: at(20, 'now'), summary: highest(49) }, 50],
    ['the rows of a table that a script has loaded', { broker: at(60, 'old'), summary: highest(49) }, 50],
    [
      'the commit, past messages that gave no row',
      { server: at(20, 'now'), broker: at(60, 'now'), summary: highest(49) },
      60,
    ],
    ['the checkpoint, whatever an operator committed', { committed: theirs, server: at(40, 'now') }, 40],
    [
      "the checkpoint, whatever a former owner's copy says",
      { server: at(40, 'now'), local: at(70, 'now', { alias: 'b' }) },
      40,
    ],
    [
      'a clean stop, whatever was added by hand',
      { server: at(20, 'now', { closed: true }), tail: [20, 500] },
      20,
    ],
    ['its origin, into a new table', { broker: at(60, 'old'), server: at(60, 'old') }, 10],
    ['the origin in state_dir, when the commits have expired', { local: at(60, 'old'), start: 100 }, 10],
    ['the origin in state_dir, when the commits were moved', { local: at(60, 'old'), committed: theirs }, 10],
    ['the commit, with restore: none', { broker: at(60, 'old'), restore: 'none' }, 60],
    ["the duration's start", { broker: at(60, 'old'), restore: { since: 0, position: 45 } }, 45],
    [
      "no later than the commit, though the duration's start is",
      { broker: at(60, 'old'), restore: { since: 0, position: 80 } },
      60,
    ],
    [
      'where it had come, when a restore is cut short',
      { broker: at(15, 'old', { reached: 60 }), restore: 'none' },
      60,
    ],
  ])('%s', (_, evidence, next) => {
    const { progress } = resumeWith(evidence);
    expect([progress.next, progress.missing]).toEqual([next, undefined]);
  });
});

test('after a crash, a row skips only its own message', () => {
  expect(resumeWith({ server: at(20, 'now'), tail: [20, 21, 70] })).toMatchObject({
    progress: { next: 22 },
    written: [70],
  });
});

test.each([
  ['among the newest rows', { server: at(20, 'now'), tail: [20, 500] }, 21],
  ['after an election', { server: at(20, 'now'), tail: [20, 22, 500], divergence: 50 }, 23],
  ['in a blink table', { server: at(20, 'now'), summary: highest(500), leaderEpoch: '1' }, 20],
  ['in a new table', { broker: at(60, 'old'), summary: highest(500) }, 10],
])('an offset that the log has yet to reach skips nothing, %s', (_, evidence, next) => {
  const { progress, written } = resumeWith(evidence);
  expect([progress.next, progress.missing, written]).toEqual([next, undefined, []]);
});

test('a restore begins once, and remembers where it ends', () => {
  const first = resumeWith({ broker: at(60, 'old') });
  expect(first).toMatchObject({ beginsRestore: true, progress: { origin: 10, start: 10, reached: 60 } });
  const second = resumeWith({ server: first.progress, broker: { ...first.progress, next: 25 } });
  expect(second).toMatchObject({ beginsRestore: false, progress: { next: 25, start: 10, reached: 60 } });
});

test('a loss to retention lasts as long as the table', () => {
  const { progress } = resumeWith({ broker: at(60, 'old'), earliest: 30 });
  expect([progress.next, progress.missing]).toEqual([30, 'offsets 10 to 29 are no longer in the broker']);
  expect(resumeWith({ server: { ...progress, next: 40 }, earliest: 30 }).progress.missing).toBe(
    progress.missing,
  );
});

test("a duration's restore is whole only if what retention took is known to be older", () => {
  const HOUR = 3_600_000;
  const read = (...steps) => {
    let progress = at(10, 'old');
    for (const [time, next] of steps) progress = stampProgress({ ...progress, next }, time, HOUR);
    return progress;
  };
  const missing = (broker) =>
    resumeWith({ broker, earliest: 30, restore: { since: 9 * HOUR, position: 30 } }).progress.missing;
  expect(missing(read([HOUR, 30], [9.5 * HOUR, 60]))).toBeUndefined();
  expect(missing(read([HOUR, 20], [9.5 * HOUR, 60]))).toBe('offsets 20 to 29 are no longer in the broker');
  const steady = Array.from({ length: 1000 }, (_, minute) => [minute * 60_000, 11 + minute]);
  expect(read(...steady).history.length).toBeLessThanOrEqual(6);
});

test('a restore that meets more gaps than the first reading did has lost messages to compaction', () => {
  const markers = [{ from: 14, to: 15 }];
  const first = advanceProgress(at(10, 'old', { gaps: { from: 10, first: 0, restored: 0 } }), 60, markers);
  const { progress } = resumeWith({ broker: first });
  expect(advanceProgress(progress, 70, [...markers, { from: 62, to: 66 }]).missing).toBeUndefined();
  expect(advanceProgress(progress, 70, [{ from: 13, to: 15 }]).missing).toContain('compaction');
});

test("a blink table's crash does not lose the count of gaps", () => {
  const server = at(20, 'now', { gaps: { from: 10, first: 1, restored: 0 } });
  expect(resumeWith({ server, summary: highest(22) }).progress.gaps).toEqual({
    from: 10,
    first: 3,
    restored: 0,
  });
});

describe('a log that was cut', () => {
  test.each([
    ['and has grown again', { server: at(60, 'now'), divergence: 40 }, 40],
    ['under rows that were not committed', { server: at(20, 'now'), tail: [20, 21, 22], end: 21 }, 21],
    [
      'on a broker without topic ids',
      { server: at(60, 'now'), broker: at(60, 'now'), identity: '', end: 45 },
      45,
    ],
    ['before a restore', { broker: at(60, 'old'), end: 45 }, 10],
  ])('%s is read on from the cut, and reported', (_, evidence, next) => {
    expect(resumeWith(evidence).progress).toMatchObject({
      next,
      missing: expect.stringContaining('lost its log'),
    });
  });

  test('stays a loss for each restore whose duration reaches back to it', () => {
    const broker = { ...resumeWith({ server: at(60, 'now'), divergence: 40 }).progress, tableEpoch: 'old' };
    const missing = (since) => resumeWith({ broker, restore: { since, position: 20 } }).progress.missing;
    expect([missing(499), missing(501)]).toEqual([expect.stringContaining('lost its log'), undefined]);
  });

  test('is not suspected after a clean change of leader', () => {
    expect(resumeWith({ server: at(60, 'now'), divergence: 60 }).progress.missing).toBeUndefined();
  });
});

test("a re-created topic starts again, and the old topic's offsets no longer count", () => {
  const old = { summary: highest(69), identity: 'new' };
  const { progress } = resumeWith({ ...old, server: at(70, 'now') });
  expect(progress).toMatchObject({ next: 0, missing: expect.stringContaining('created again') });
  const server = { ...progress, next: 8 };
  expect(resumeWith({ ...old, server }).progress.next).toBe(8);
  expect(resumeWith({ ...old, server, summary: highest(69, 20) }).progress.next).toBe(21);
  const nextEpoch = resumeWith({ identity: 'new', broker: { ...server, tableEpoch: 'old' } });
  expect(nextEpoch.progress.missing).toContain('created again');
});

test('without topic ids, lost commits mean a new topic or a doubt', () => {
  const server = at(60, 'now', { identity: '' });
  expect(resumeWith({ server, identity: '', end: 30 }).progress).toMatchObject({ next: 0 });
  expect(resumeWith({ server, identity: '' }).progress).toMatchObject({
    next: 60,
    missing: expect.stringContaining('does not tell'),
  });
});

test('commit metadata of version 1 is read, and a later version is refused', () => {
  const note =
    '{"dhBridge":1,"incarnation":"a","identity":"b","born":0,"origin":1,"reached":2,"hole":"why","alias":"c"}';
  expect(fromCommit({ next: 3, note })).toEqual({
    ...{ next: 3, tableEpoch: 'a', identity: 'b', born: 0, origin: 1, reached: 2 },
    ...{ missing: 'why', alias: 'c', takeovers: 0 },
  });
  expect(() => fromCommit({ next: 3, note: note.replace(':1,', ':3,') })).toThrow(
    /format version 3; upgrade/,
  );
});

describe('the members of a group', () => {
  const self = { server: 'ours', seenAt: 2000, startedAt: 500, tables: 'orders' };
  const check = (...peers) => requireSameTarget(self, { epoch: 'ours', since: 1000 }, peers);

  test("mind a peer's other server only if it ran beside theirs", () => {
    expect(() => check(formatMember(self), '', 'ours 2000', 'former 900')).not.toThrow();
    expect(() => check('other 1100')).toThrow(/different Deephaven server/);
  });

  test('leave it to a later one with another server to stop, if it can tell', () => {
    const other = { ...self, server: 'other', startedAt: 600, serverSince: 1500 };
    const beside = (changes) => () => check(formatMember(self), formatMember({ ...other, ...changes }));
    expect(beside({})).not.toThrow();
    for (const changes of [{ startedAt: 400 }, { serverSince: 2100 }, { serverSince: undefined }])
      expect(beside(changes)).toThrow(/different Deephaven server/);
  });

  test('refuse the one that came later with another table', () => {
    expect(() => check(formatMember({ ...self, tables: 'copy', startedAt: 600 }))).not.toThrow();
    expect(() => check(formatMember({ ...self, tables: 'first', startedAt: 400 }))).toThrow(
      /fills the table first/,
    );
  });
});
