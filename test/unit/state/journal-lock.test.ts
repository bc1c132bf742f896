import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished, test } from 'vitest';
import { eventually } from '../../support/eventually.ts';
import { DEVICES, newDirectory, openJournal } from './journal-support.ts';

const WRITER = fileURLToPath(new URL('journal-writer.ts', import.meta.url));

async function startWriter(directory, entries: number) {
  const args = ['--import', 'jiti/register', WRITER, directory, JSON.stringify(DEVICES)];
  const child = spawn(process.execPath, args, { stdio: ['ignore', 'pipe', 'inherit'] });
  onTestFinished(() => void child.kill('SIGKILL'));
  const lines: string[] = [];
  createInterface({ input: child.stdout }).on('line', (line) => lines.push(line));
  const ended = once(child, 'close');
  await eventually(() => expect(lines.length).toBeGreaterThan(entries));
  return { child, lines, ended };
}

/** The writer's last 10 entries are the live ones. */
async function expectWhole(journal, acknowledged: number) {
  const { lastSequence } = journal;
  expect(lastSequence - acknowledged).toBeOneOf([0, 1]);
  const texts = (await journal.restored())
    .map(({ Text }) => Number(Text))
    .sort((left, right) => left - right);
  expect(texts).toEqual(Array.from({ length: 10 }, (_, index) => lastSequence - 9 + index));
  expect(journal.loss).toBeUndefined();
}

test('of several that open at once, one wins', async () => {
  const directory = newDirectory();
  const results = await Promise.allSettled([1, 2, 3].map(() => openJournal(directory, DEVICES)));
  expect(results.map(({ reason }) => reason?.code).sort()).toEqual([
    'JOURNAL_LOCKED',
    'JOURNAL_LOCKED',
    undefined,
  ]);
});

test('kill -9 amid appends and compactions loses nothing that was acknowledged', async () => {
  const directory = newDirectory();
  for (const entries of [20, 33]) {
    const { child, lines, ended } = await startWriter(directory, entries);
    child.kill('SIGKILL');
    await ended;
    const journal = await openJournal(directory, DEVICES);
    await expectWhole(journal, Number(lines.at(-1)));
    await journal.close();
  }
}, 90_000);

test('an owner that wakes after losing the lock changes nothing', async () => {
  const directory = newDirectory();
  const { child, lines, ended } = await startWriter(directory, 20);
  child.kill('SIGSTOP');
  const successor = await openJournal(directory, DEVICES);
  const { lastSequence } = successor;
  child.kill('SIGCONT');
  await ended;
  expect(lines.at(-1)).toBe('JOURNAL_LOST');
  await successor.close();
  const journal = await openJournal(directory, DEVICES);
  expect(journal.lastSequence).toBe(lastSequence);
  await expectWhole(journal, Number(lines.at(-2)));
}, 90_000);
