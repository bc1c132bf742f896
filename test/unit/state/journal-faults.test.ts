import { describe, expect, test } from 'vitest';
import { Journal } from '../../../src/state/journal.ts';
import { changesOf, EVENTS, numbers, openJournal } from './journal-support.ts';
import { atEveryStep, Machine } from './machine.ts';

const DIRECTORY = '/state/journal';
const HOUR = 3_600_000;
const many = (N) => Array.from({ length: 300 }, (_, index) => ({ N: N + index }));

async function start(machine, options = {}) {
  const host = machine.start();
  const journal = await openJournal(DIRECTORY, EVENTS, { host, ...options, leaveOpen: true });
  return { host, journal };
}

const deliver = (machine, value) =>
  Journal.deliver(machine.start(), DIRECTORY, EVENTS, changesOf(EVENTS, numbers(value)));

async function* rowsOf(...values) {
  for (const value of values) yield changesOf(EVENTS, numbers(value)).adds;
}

describe('replacing all rows', () => {
  /** Rows 1 and 2 are in segments, and 3 waits in the inbox. */
  async function setUp() {
    const machine = new Machine();
    const { host, journal } = await start(machine, { segmentBytes: 1 });
    for (const value of [1, 2]) await journal.write(numbers(value));
    await journal.promote({ a: 2 });
    await journal.noteSiblings(['b']);
    await journal.markLoss('why');
    await deliver(machine, 3);
    return { machine, host, journal };
  }

  test('keeps the id, siblings and versions, and what is delivered meanwhile', async () => {
    const { machine, journal } = await setUp();
    await journal.replaceAll(
      (async function* () {
        yield* rowsOf(7);
        await deliver(machine, 9);
        yield* rowsOf(8);
      })(),
    );
    expect(await journal.write(numbers(10))).toBe(6);
    await journal.close();
    const next = (await start(machine)).journal;
    expect([next.id, next.siblings, next.versions, next.loss]).toEqual([
      journal.id,
      ['b'],
      { a: 2 },
      undefined,
    ]);
    expect(await next.restored(2)).toEqual(numbers(7, 8, 9, 10));
    await next.promote({ a: 2, c: 1 });
    expect([next.siblings, next.versions]).toEqual([[], { a: 2, c: 1 }]);
    await next.replaceAll(rowsOf());
    expect([await next.restored(), await next.write(numbers(11))]).toEqual([[], 7]);
  });

  test('a failure of the rows or of the disk leaves the old rows, and no files', async () => {
    const { machine, journal } = await setUp();
    const { usedBytes } = machine.disk;
    const failure = new Error('the server restarted');
    async function* failing() {
      yield* rowsOf(7);
      throw failure;
    }
    await expect(journal.replaceAll(failing())).rejects.toBe(failure);
    for (let room = 0; room < 1000; room += 50) {
      machine.disk.setCapacity(usedBytes + room);
      await expect(journal.replaceAll(rowsOf(7, 8))).rejects.toMatchObject({ code: 'JOURNAL_IO' });
      expect(machine.disk.usedBytes).toBe(usedBytes);
    }
    machine.disk.setCapacity(Infinity);
    expect([await journal.restored(), journal.loss]).toEqual([numbers(1, 2, 3), 'why']);
  });

  test.each(['kill', 'power loss'])('a %s at any step leaves all old rows or all new ones', async (fault) => {
    const outcomes = new Set();
    await atEveryStep(async (steps) => {
      const { machine, host, journal } = await setUp();
      const isDone = await host.runFor(steps, () => journal.replaceAll(rowsOf(7, 8)));
      if (fault === 'power loss') machine.disk.powerLoss(() => 0.5);
      const next = (await start(machine)).journal;
      const outcome = `${(await next.restored()).map(({ N }) => N)} ${next.loss}`;
      outcomes.add(outcome);
      if (isDone) expect(outcome).toBe('7,8 undefined');
      return isDone;
    });
    expect([...outcomes]).toEqual(['1,2,3 why', '7,8 undefined']);
  });
});

describe('a full disk', () => {
  const options = { retentionMs: HOUR };

  /** The rows from 0 are in a finished segment, and those from 1000 in the one being written. */
  async function setUp() {
    const machine = new Machine();
    const { host, journal } = await start(machine, options);
    await journal.write(many(0));
    machine.now += HOUR / 2;
    await journal.write(many(1000));
    await journal.cleanupDone();
    machine.disk.setCapacity(machine.disk.usedBytes);
    return { machine, host, journal };
  }

  test('takes rows again once old ones are past the retention', async () => {
    const { machine, journal } = await setUp();
    await expect(journal.write(numbers(1))).rejects.toMatchObject({ code: 'JOURNAL_IO', retry: true });
    machine.now += 0.6 * HOUR;
    expect(await journal.write(numbers(1))).toBe(3);
    expect([await journal.restored(), journal.loss]).toEqual([[...many(1000), { N: 1 }], undefined]);
  });

  test('is freed by a process that opens the journal after a crash', async () => {
    const { machine, host } = await setUp();
    machine.disk.markDead(host.disk.pid);
    machine.now += 2 * HOUR;
    const { journal } = await start(machine, options);
    expect([await journal.write(numbers(1)), journal.loss]).toEqual([3, undefined]);
  });

  test.each(['kill', 'power loss'])(
    'is freed with no room for a manifest, despite a %s at any step',
    async (fault) => {
      await atEveryStep(async (steps) => {
        const { machine, host, journal } = await setUp();
        machine.disk.setFull(true);
        machine.now += 2 * HOUR;
        const isDone = await host.runFor(steps, () => journal.expire());
        if (isDone) expect(machine.disk.usedBytes).toBeLessThan(500);
        if (fault === 'power loss') machine.disk.powerLoss();
        machine.disk.setFull(false);
        const next = (await start(machine, options)).journal;
        expect([await next.write(numbers(1)), await next.restored(), next.loss]).toEqual([
          3,
          numbers(1),
          undefined,
        ]);
        await next.close();
        expect((await start(machine)).journal.loss).toMatch(/shorter restore/);
        return isDone;
      });
    },
  );

  test('is not filled further by retries', async () => {
    for (let room = 0; room < 1200; room += 100) {
      const { machine, journal } = await setUp();
      machine.now += HOUR / 4;
      machine.disk.setCapacity(machine.disk.usedBytes + room);
      const sizes = [];
      for (let attempt = 0; attempt < 4; attempt++) {
        await expect(journal.write(many(2000))).rejects.toMatchObject({ code: 'JOURNAL_IO' });
        sizes.push(machine.disk.usedBytes);
      }
      expect(new Set(sizes).size).toBe(1);
      machine.disk.setCapacity(Infinity);
      await journal.write(numbers(2));
      expect([await journal.restored(), journal.loss]).toEqual([
        [...many(0), ...many(1000), { N: 2 }],
        undefined,
      ]);
    }
  });
});

test('rows that a successor has seen survive a power loss, wherever the first owner was killed', async () => {
  await atEveryStep(async (steps) => {
    const machine = new Machine();
    const host = machine.start();
    let acknowledged = 0;
    const isDone = await host.runFor(steps, async () => {
      const journal = await openJournal(DIRECTORY, EVENTS, { host, segmentBytes: 500, leaveOpen: true });
      for (const value of [1, 2, 3]) acknowledged = await journal.write(numbers(value));
    });
    const second = await start(machine);
    const seen = await second.journal.restored();
    expect(seen.length - acknowledged).toBeOneOf([0, 1]);
    machine.disk.markDead(second.host.disk.pid);
    machine.disk.powerLoss();
    const { journal } = await start(machine);
    expect([journal.id, await journal.restored(), journal.loss]).toEqual([
      second.journal.id,
      seen,
      undefined,
    ]);
    return isDone;
  });
});
