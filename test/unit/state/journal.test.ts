import { cpSync, readFileSync, rmSync, statSync, truncateSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { systemHost } from '../../../src/state/disk.ts';
import { Journal } from '../../../src/state/journal.ts';
import { ALL_SAMPLES, sampleTable } from '../table/samples.ts';
import {
  changesOf,
  DEVICES,
  EVENTS,
  filesOf,
  newDirectory,
  numbers,
  openJournal,
  tableOf,
} from './journal-support.ts';

afterEach(() => vi.useRealTimers());

/** A closed journal with one entry for each number. */
async function journalOf(values: number[], options = {}) {
  const directory = newDirectory();
  const journal = await openJournal(directory, EVENTS, options);
  for (const value of values) await journal.write(numbers(value));
  await journal.close();
  return directory;
}

/** What is on disk while the owner runs, as a crash would leave it. */
function crashImage(directory) {
  const image = newDirectory();
  cpSync(dirname(filesOf(directory, 'manifest.json')[0]), join(image, 'data', 'free'), { recursive: true });
  return image;
}

function flipByte(path, at) {
  const bytes = readFileSync(path);
  bytes[at] ^= 0x10;
  writeFileSync(path, bytes);
}

describe('keeping rows', () => {
  test('every type comes back, from small and from encoded entries', async () => {
    const directory = newDirectory();
    const [small, large] = [20, 600].map((length) => sampleTable(ALL_SAMPLES, { length, run: length / 15 }));
    const header = { ...EVENTS, columns: small.headers };
    const journal = await openJournal(directory, header);
    for (const { objects } of [small, large, small]) await journal.write(objects);
    await journal.close();
    expect(await (await openJournal(directory, header)).restored()).toEqual(
      [small, large, small].flatMap(({ objects }) => objects),
    );
  });

  test('its id, sequence, loss and siblings last', async () => {
    const directory = newDirectory();
    const first = await openJournal(directory, EVENTS);
    expect(await Promise.all([first.write(numbers(1)), first.write([]), first.write(numbers(2))])).toEqual([
      1, 1, 2,
    ]);
    await Promise.all([
      first.markLoss('why'),
      first.markLoss('later'),
      first.noteSiblings(['other', first.id]),
    ]);
    await first.close();
    const second = await openJournal(directory, EVENTS);
    expect([second.id, second.loss, second.siblings]).toEqual([first.id, 'why', ['other']]);
    expect(await second.write(numbers(3))).toBe(3);
    expect(await second.restored(1)).toEqual(numbers(2, 3));
  });

  test('entries are joined up to a good size, and a read can go on from any of them', async () => {
    const journal = await openJournal(newDirectory(), EVENTS);
    for (let entry = 0; entry < 5; entry++) await journal.write(Array(40_000).fill({ N: entry }));
    const summary = async (after) => {
      const entries = [];
      for await (const { sequence, adds } of journal.read(after)) entries.push([sequence, adds.length]);
      return entries;
    };
    expect(await summary(0)).toEqual([
      [3, 120_000],
      [5, 80_000],
    ]);
    expect(await summary(3)).toEqual([[5, 80_000]]);
  });

  test('only the owner can read the files', async () => {
    const directory = await journalOf([1]);
    await Journal.deliver(systemHost, directory, EVENTS, changesOf(EVENTS, numbers(2)));
    expect([directory, ...filesOf(directory, '')].filter((path) => statSync(path).mode & 0o077)).toEqual([]);
  });

  test('a later format is refused', async () => {
    const directory = await journalOf([1]);
    writeFileSync(filesOf(directory, 'manifest.json')[0], '{"format":2}');
    await expect(openJournal(directory, EVENTS)).rejects.toMatchObject({
      code: 'JOURNAL_FORMAT',
      retry: false,
    });
  });
});

describe('damage', () => {
  test('a torn last write costs only itself', async () => {
    const directory = newDirectory();
    const running = await openJournal(directory, EVENTS);
    await running.write(numbers(1));
    const whole = statSync(filesOf(directory)[0]).size;
    await running.write(numbers(2));
    const torn = statSync(filesOf(directory)[0]).size - whole;
    for (const kept of [1, 39, 40, 41, torn - 1]) {
      const image = crashImage(directory);
      truncateSync(filesOf(image)[0], whole + kept);
      const journal = await openJournal(image, EVENTS);
      await journal.write(numbers(3));
      expect([await journal.restored(), journal.loss]).toEqual([numbers(1, 3), undefined]);
    }
  });

  test('a changed byte anywhere makes a loss, and spares the other entries', async () => {
    const directory = await journalOf([1, 2, 3]);
    const firstEntry = readFileSync(filesOf(directory)[0]).indexOf('DHBJ', 1);
    for (let at = 0; at < statSync(filesOf(directory)[0]).size; at += 17) {
      const image = crashImage(directory);
      flipByte(filesOf(image)[0], at);
      const journal = await openJournal(image, EVENTS);
      expect(await journal.restored()).toHaveLength(at < firstEntry ? 0 : 2);
      expect(journal.loss).toMatch(/missing or damaged/);
    }
  });

  test('damage before the last write is no torn write, even after a crash', async () => {
    const directory = newDirectory();
    const running = await openJournal(directory, EVENTS);
    for (const value of [1, 2]) await running.write(numbers(value));
    const image = crashImage(directory);
    flipByte(filesOf(image)[0], readFileSync(filesOf(image)[0]).indexOf('DHBJ', 1) + 9);
    const journal = await openJournal(image, EVENTS);
    expect(journal.loss).toMatch(/damaged/);
    expect(await journal.restored()).toEqual(numbers(2));
  });

  test.each([
    ['a missing segment', (directory) => rmSync(filesOf(directory)[1]), [1, 3]],
    ['a short segment', (directory) => truncateSync(filesOf(directory)[2], 200), [1, 2]],
    ['a missing manifest', (directory) => rmSync(filesOf(directory, '.json')[0]), [1, 2, 3]],
    ['a damaged manifest', (directory) => flipByte(filesOf(directory, '.json')[0], 60), [1, 2, 3]],
  ])('%s is a loss from the start', async (_, damage, left) => {
    const directory = await journalOf([1, 2, 3], { segmentBytes: 1 });
    damage(directory);
    const journal = await openJournal(directory, EVENTS);
    expect(journal.loss).toMatch(/missing or damaged/);
    expect(await journal.restored()).toEqual(numbers(...left));
  });
});

describe('retention', () => {
  const HOUR = 3_600_000;

  test('old rows are not restored, and leave the disk', async () => {
    vi.useFakeTimers({ toFake: ['Date'] });
    const directory = newDirectory();
    const journal = await openJournal(directory, EVENTS, { retentionMs: 2.5 * HOUR });
    for (const hour of [0, 1, 2, 3, 4]) {
      vi.advanceTimersByTime(HOUR);
      await journal.write(numbers(hour));
      await journal.cleanupDone();
    }
    expect([await journal.restored(), journal.loss]).toEqual([numbers(2, 3, 4), undefined]);
    expect(filesOf(directory)).toHaveLength(3);
    await journal.close();
    expect((await openJournal(directory, EVENTS)).loss).toMatch(/shorter restore/);
  });

  test('a clock that is set back does not make expired rows a loss', async () => {
    vi.useFakeTimers({ toFake: ['Date'] });
    const directory = newDirectory();
    const journal = await openJournal(directory, EVENTS, { retentionMs: HOUR });
    await journal.write(numbers(1));
    vi.advanceTimersByTime(HOUR + 100);
    await journal.close();
    await (await openJournal(directory, EVENTS, { retentionMs: HOUR })).close();
    vi.setSystemTime(Date.now() - 500);
    const next = await openJournal(directory, EVENTS, { retentionMs: HOUR });
    expect([await next.restored(), next.loss]).toEqual([[], undefined]);
    await next.close();
    expect((await openJournal(directory, EVENTS, { retentionMs: 2 * HOUR })).loss).toMatch(/shorter restore/);
  });

  test('compaction does not make old rows young', async () => {
    vi.useFakeTimers({ toFake: ['Date'] });
    const journal = await openJournal(newDirectory(), DEVICES, {
      retentionMs: 2.5 * HOUR,
      segmentBytes: 2000,
    });
    for (let step = 0; step < 60; step++) {
      await journal.write([{ Id: step % 10 ? 99 : step }]);
      await journal.cleanupDone();
      vi.advanceTimersByTime(HOUR / 10);
    }
    expect((await journal.restored()).map(({ Id }) => Id).sort()).toEqual([40, 50, 99]);
  });
});

describe('changed columns', () => {
  async function restoredAs(before, rows, after) {
    const directory = newDirectory();
    const journal = await openJournal(directory, before);
    await journal.write(rows);
    await journal.close();
    return { directory, rows: openJournal(directory, after).then((reopened) => reopened.restored()) };
  }

  test('are matched by name', async () => {
    const { rows } = await restoredAs(
      tableOf({ A: 'int', B: 'string' }),
      [{ A: 1, B: 'b' }],
      tableOf({ C: 'long', B: 'string' }),
    );
    expect(await rows).toEqual([{ C: null, B: 'b' }]);
  });

  test.each([
    ['byte', -5, 'long', -5n],
    ['int', 7, 'double', 7],
    ['long', 2n ** 62n, 'decimal', '4611686018427387904'],
    ['float', 1.5, 'double', 1.5],
    ['char', 'x', 'string', 'x'],
    ['int[]', [1, null], 'long[]', [1n, null]],
    ['map<string, int>', { a: 1 }, 'map<string, union<string, long>>', new Map([['a', 1n]])],
    ['union<int, string>', 'a', 'union<string, boolean, long>', 'a'],
  ])('%s %o widens to %s', async (from, value, to, widened) => {
    const { rows } = await restoredAs(tableOf({ A: from }), [{ A: value }, {}], tableOf({ A: to }));
    expect(await rows).toEqual([{ A: widened }, { A: null }]);
  });

  test.each([
    [tableOf({ Id: 'short', Text: 'string' }, ['Id']), /holds Id as int, which does not fit short/],
    [tableOf({ Id: 'int', Text: 'double' }, ['Id']), /holds Text as string/],
    [tableOf({ Id: 'int', Text: 'string' }, ['Text']), /by the keys Id/],
    [tableOf({ Id: 'int', Site: 'string' }, ['Id', 'Site']), /lack the key Site/],
    [tableOf({ Id: 'int', Text: 'string' }), /by the keys Id/],
  ])('an impossible change is refused and loses nothing: %#', async (after, message) => {
    const written = [{ Id: 1, Text: 'a' }];
    const { directory, rows } = await restoredAs(DEVICES, written, after);
    await expect(rows).rejects.toMatchObject({
      code: 'JOURNAL_MISMATCH',
      retry: false,
      message: expect.stringMatching(message),
    });
    expect(await (await openJournal(directory, DEVICES)).restored()).toEqual(written);
  });
});

describe('rows from another process', () => {
  const deliver = (directory, value) =>
    Journal.deliver(systemHost, directory, EVENTS, changesOf(EVENTS, numbers(value)));

  test('are taken in at the start, before an append and before a read', async () => {
    const directory = newDirectory();
    await deliver(directory, 1);
    const journal = await openJournal(directory, EVENTS);
    await journal.write(numbers(2));
    for (const value of [3, 4]) await deliver(directory, value);
    await journal.write(numbers(5));
    await deliver(directory, 6);
    expect(await journal.restored()).toEqual(numbers(1, 2, 3, 4, 5, 6));
  });

  test('are taken once, even if a crash left their file', async () => {
    const directory = newDirectory();
    await deliver(directory, 1);
    const [path] = filesOf(directory);
    const bytes = readFileSync(path);
    await (await openJournal(directory, EVENTS)).close();
    writeFileSync(join(directory, 'inbox', basename(path)), bytes);
    expect(await (await openJournal(directory, EVENTS)).restored()).toEqual(numbers(1));
  });
});
