import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { PlainMessage } from '../../../src/core/message.ts';
import { DeadLetters } from '../../../src/state/dead-letters.ts';
import { recordingLog } from '../../support/log.ts';
import { newDirectory } from './journal-support.ts';
import { atEveryStep, Machine } from './machine.ts';

const DIRECTORY = '/state/dead-letters';

async function start(machine) {
  const host = machine.start();
  const log = recordingLog();
  const letters = await DeadLetters.open(host, DIRECTORY, { maxBytes: 2 ** 20, log });
  const letter = (position) => ({
    position: `s@${position}`,
    message: new PlainMessage({ position, topic: 's', value: null }),
    reason: 'bad',
    time: 1,
  });
  return {
    host,
    store: (...offsets) => letters.store(offsets.map(letter)),
    retire: (offset) => letters.retire(({ message }) => message.position === offset),
    async offsets() {
      const found = [];
      for await (const { message } of letters.list()) found.push(message.position);
      expect(log.lines).toEqual([]);
      return found;
    },
  };
}

/** Runs `task` until it is paused or done, and gives a function that lets it finish. */
async function pausedAfter(host, steps, task) {
  const paused = host.pauseAfter(steps);
  const done = task();
  const resume = await Promise.race([paused, done]);
  if (!resume) host.pauseAfter(Infinity);
  return { isDone: !resume, finish: () => Promise.all([resume?.(), done]) };
}

test('a store and a retire lose nothing, wherever each is paused', async () => {
  await atEveryStep(async (storeSteps) => {
    let isStored = false;
    await atEveryStep(async (retireSteps) => {
      const machine = new Machine();
      const [bridge, replay] = [await start(machine), await start(machine)];
      await bridge.store(1, 2);
      const storing = await pausedAfter(bridge.host, storeSteps, () => bridge.store(3));
      const retiring = await pausedAfter(replay.host, retireSteps, () => replay.retire(1));
      await storing.finish();
      await retiring.finish();
      await bridge.store(4);
      expect(await (await start(machine)).offsets()).toEqual([2, 3, 4]);
      isStored = storing.isDone;
      return retiring.isDone;
    });
    return isStored;
  });
});

test('a retire that wakes after losing the lock brings no letter back', async () => {
  await atEveryStep(async (steps) => {
    const machine = new Machine();
    const [slow, fast] = [await start(machine), await start(machine)];
    await fast.store(1, 2, 3);
    const retiring = await pausedAfter(slow.host, steps, () => slow.retire(1));
    await fast.retire(2);
    const failure = await retiring.finish().then(
      () => undefined,
      ({ code }) => code,
    );
    expect([failure, await fast.offsets()]).toBeOneOf([
      [undefined, [3]],
      ['DEAD_LETTERS_LOST', [1, 3]],
      ['DEAD_LETTERS_LOST', [3]],
    ]);
    return retiring.isDone;
  });
});

test('letters that are stored again after a kill survive a power loss, once each', async () => {
  await atEveryStep(async (steps) => {
    const machine = new Machine();
    const first = await start(machine);
    const isDone = await first.host.runFor(steps, async () => {
      await first.store(1, 2);
      await first.retire(2);
    });
    await (await start(machine)).store(1, 2);
    machine.disk.powerLoss();
    expect(await (await start(machine)).offsets()).toEqual([1, 2]);
    return isDone;
  });
});

test('retries on a full disk make no pile of files, and lose nothing', async () => {
  const machine = new Machine();
  const bridge = await start(machine);
  await bridge.store(1);
  machine.disk.setCapacity(machine.disk.usedBytes + 150);
  for (let attempt = 0; attempt < 5; attempt++)
    await expect(bridge.store(2, 3)).rejects.toMatchObject({ code: 'ENOSPC' });
  expect((await bridge.host.disk.list(DIRECTORY)).filter((name) => name.endsWith('.letters'))).toHaveLength(
    2,
  );
  machine.disk.setCapacity(Infinity);
  await bridge.store(2, 3);
  expect(await bridge.offsets()).toEqual([1, 2, 3]);
});

test('retiring takes one step when there are no letters', async () => {
  const { host, retire } = await start(new Machine());
  expect(await host.runFor(1, () => retire(1))).toBe(true);
});

test('storing, listing and retiring need no memory for each letter', { timeout: 120_000 }, async () => {
  const program = fileURLToPath(new URL('many-dead-letters.ts', import.meta.url));
  const args = ['--expose-gc', '--import', 'jiti/register', program, newDirectory()];
  const { listed, left, heapGrowth } = JSON.parse((await promisify(execFile)(process.execPath, args)).stdout);
  expect([listed, left]).toEqual([60_000, 1]);
  expect(heapGrowth).toBeLessThan(2 ** 20);
});
