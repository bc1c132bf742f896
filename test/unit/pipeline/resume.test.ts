import { describe, expect, test } from 'vitest';
import { requireSameServer } from '../../../src/pipeline/badge.ts';
import { logNote } from '../../../src/pipeline/notes.ts';
import { resume } from '../../../src/pipeline/resume.ts';

const NONE = Number.POSITIVE_INFINITY;
const note = (incarnation, more = {}) =>
  logNote.format({ incarnation, identity: 'id', born: 1, origin: 10, reached: 10, ...more });
const commit = (next, incarnation, more?) => ({ next, note: note(incarnation, more) });

function resumeWith({ checkpoint, highestOffset, last = highestOffset, restoreFloor = 0, ...log }) {
  const state = { earliest: 0, end: 100, start: 5, identity: 'id', ...log };
  const offsets = highestOffset === undefined ? undefined : { highest: highestOffset, last };
  return resume({ log: state, incarnation: 'now', checkpoint, offsets, born: 1, restoreFloor });
}

describe('a log is read from', () => {
  test.each([
    ['its start, when nothing is known', {}, 5],
    ["another program's commit, at first", { committed: { next: 30, note: 'theirs' } }, 30],
    ["the table's own offset, past a stale commit", { committed: commit(20, 'now'), highestOffset: 49 }, 50],
    ['the commit, past messages that gave no row', { committed: commit(60, 'now'), highestOffset: 49 }, 60],
    [
      'the checkpoint, whatever an operator committed',
      { committed: { next: 90, note: '' }, checkpoint: { position: 40, note: note('now') } },
      40,
    ],
    [
      'its origin, into a new table',
      { committed: commit(60, 'old'), checkpoint: { position: 60, note: note('old') } },
      10,
    ],
    ['the commit, with restore: none', { committed: commit(60, 'old'), restoreFloor: NONE }, 60],
    ["the duration's floor", { committed: commit(60, 'old'), restoreFloor: 45 }, 45],
    ['no later than the commit, though the floor is', { committed: commit(60, 'old'), restoreFloor: 80 }, 60],
    [
      'where it had come, when a restore is cut short',
      { committed: commit(15, 'old', { reached: 60 }), restoreFloor: NONE },
      60,
    ],
  ])('%s', (_, evidence, from) => {
    const resumed = resumeWith(evidence);
    expect(resumed.from).toBe(from);
    expect(resumed.note.hole).toBeUndefined();
  });
});

test('a restore begins once, and remembers where it ends', () => {
  const first = resumeWith({ committed: commit(60, 'old') });
  expect(first).toMatchObject({ beginsRestore: true, note: { origin: 10, reached: 60 } });
  const second = resumeWith({ committed: { next: 25, note: logNote.format(first.note) } });
  expect(second).toMatchObject({ from: 25, beginsRestore: false, note: { reached: 60 } });
});

test('a hole lasts as long as the table', () => {
  const { from, note: holed } = resumeWith({ committed: commit(60, 'old'), earliest: 30 });
  expect([from, holed.hole]).toEqual([30, 'offsets 10 to 29 are no longer in the broker']);
  expect(resumeWith({ committed: { next: 40, note: logNote.format(holed) }, earliest: 30 }).note.hole).toBe(
    holed.hole,
  );
});

test("a re-created topic starts again, and the old topic's offsets no longer count", () => {
  const old = { checkpoint: { position: 70, note: note('now') }, highestOffset: 69, identity: 'new' };
  const first = resumeWith(old);
  expect(first).toMatchObject({ from: 0, note: { hole: expect.stringContaining('created again') } });
  expect(resumeWith({ ...old, committed: { next: 8, note: logNote.format(first.note) } }).from).toBe(8);
  expect(
    resumeWith({ ...old, last: 20, committed: { next: 8, note: logNote.format(first.note) } }).from,
  ).toBe(21);
  const nextLife = resumeWith({
    identity: 'new',
    committed: { next: 8, note: logNote.format({ ...first.note, incarnation: 'old' }) },
  });
  expect(nextLife.note.hole).toContain('created again');
});

test('stored notes of version 1 are read, and a later version is refused', () => {
  const stored =
    '{"dhBridge":1,"incarnation":"a","identity":"b","born":0,"origin":1,"reached":2,"alias":"c"}';
  expect(logNote.parse(stored)).toEqual({
    incarnation: 'a',
    identity: 'b',
    born: 0,
    origin: 1,
    reached: 2,
    alias: 'c',
  });
  expect(() => logNote.parse(stored.replace(':1,', ':2,'))).toThrow(/format version 2; upgrade/);
});

test("a peer's other server is a mistake only if it lived beside ours", () => {
  const server = { id: 'ours', since: 1000 };
  expect(() => requireSameServer(server, ['ours 2000', '', 'former 900'])).not.toThrow();
  expect(() => requireSameServer(server, ['other 1100'])).toThrow(/different Deephaven server/);
});
