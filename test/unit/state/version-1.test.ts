import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { PlainMessage } from '../../../src/core/message.ts';
import { DeadLetters } from '../../../src/state/dead-letters.ts';
import { systemDisk } from '../../../src/state/disk.ts';
import { recordingLog } from '../../support/log.ts';
import { DEVICES, filesOf, newDirectory, openJournal, tableOf } from './journal-support.ts';
import { Machine } from './machine.ts';

// The simulated clock spares the wait for the lock of a process on another host.
const host = { disk: systemDisk, clock: new Machine().start().clock };

function copyOf(name) {
  const directory = newDirectory();
  cpSync(fileURLToPath(new URL(`../../fixtures/v1/state/${name}`, import.meta.url)), directory, {
    recursive: true,
  });
  return directory;
}

test('an append journal opens whole, and takes more rows', async () => {
  const directory = copyOf('append');
  const { id } = JSON.parse(readFileSync(filesOf(directory, 'manifest.json')[0], 'utf8')).journal;
  const header = tableOf({ N: 'long', Text: 'string', Price: 'decimal', At: 'instant', Sizes: 'int[]' });
  const row = (N, Text = null) => ({ N, Text, Price: null, At: null, Sizes: null });
  const first = {
    N: 2n ** 62n,
    Text: 'süd',
    Price: '1.10',
    At: 1_700_000_000_123_456_789n,
    Sizes: [1, null],
  };
  const rows = [first, row(2n), row(3n, ''), row(4n, 'replayed')];
  const journal = await openJournal(directory, header, { host });
  expect(await journal.restored()).toEqual(rows);
  expect([journal.id, journal.loss, journal.versions, journal.log.lines]).toEqual([
    id,
    'the broker dropped messages',
    {},
    [],
  ]);
  expect(await journal.write([row(5n)])).toBe(5);
  await journal.close();
  expect(await (await openJournal(directory, header, { host })).restored()).toEqual([...rows, row(5n)]);
});

test('a keyed journal opens whole, and is compacted with new rows', async () => {
  const directory = copyOf('keyed');
  const oldFiles = filesOf(directory).map((path) => path.split('/').at(-1));
  const journal = await openJournal(directory, DEVICES, { host, segmentBytes: 1 });
  const texts = async () => Object.fromEntries((await journal.restored()).map(({ Id, Text }) => [Id, Text]));
  expect(await texts()).toEqual({ 1: 'second', 3: 'first', 4: 'replayed' });
  expect([journal.loss, journal.siblings]).toEqual([undefined, ['0b0e7c52-6f0f-4a53-9d0c-3f6d1f1f8a11']]);
  expect(await journal.write([{ Id: 5, Text: 'new' }], [{ Id: 3 }])).toBe(4);
  await journal.cleanupDone();
  expect(filesOf(directory).filter((path) => oldFiles.some((name) => path.endsWith(name)))).toEqual([]);
  expect(await texts()).toEqual({ 1: 'second', 4: 'replayed', 5: 'new' });
});

function letter(offset, parts, column?) {
  const message = new PlainMessage({
    position: offset,
    topic: 'orders',
    received: 1_700_000_000_000,
    headers: new Map(),
    ...parts,
  });
  return { position: `orders/3@${offset}`, message, column, reason: `reason ${offset}`, time: 1000 + offset };
}

const headers = new Map([
  ['trace', Buffer.of(0, 255)],
  ['empty', Buffer.alloc(0)],
]);
const LETTERS = [
  letter(
    7,
    {
      partition: 3,
      timestamp: 5,
      key: Buffer.from('k'),
      value: Buffer.from('{"a":'),
      captures: { site: '東京' },
      headers,
    },
    'Price',
  ),
  letter(8, { key: null, value: Buffer.of(255) }),
  letter(9, { key: Buffer.alloc(0), value: null }),
];

async function openLetters(directory) {
  const log = recordingLog();
  const store = await DeadLetters.open(host, directory, { maxBytes: 2 ** 20, log });
  const listed = async () => {
    const letters = [];
    for await (const found of store.list()) letters.push(found);
    return letters;
  };
  return { store, log, listed };
}

test('dead letters open whole, keep their positions unique, and can be retired', async () => {
  const { store, log, listed } = await openLetters(copyOf('dead-letters'));
  expect(await listed()).toEqual(LETTERS);
  const added = { ...letter(10, { value: null }), tableEpoch: 'e1' };
  await store.store([{ ...LETTERS[1], reason: 'again' }, added]);
  expect(await listed()).toEqual([...LETTERS, added]);
  await store.retire(({ message }) => message.position === 8 || message.position === 9);
  expect([await listed(), log.lines]).toEqual([[LETTERS[0], added], []]);
});

test.each([
  ['its magic', 2, [7, 8, 9], []],
  ['a letter', 70, [8, 9], [{ level: 'warn', damaged: 1 }]],
])('a file of dead letters with damage in %s gives the others', async (_, at, left, warnings) => {
  const directory = copyOf('dead-letters');
  const path = join(directory, '00000001.letters');
  const bytes = readFileSync(path);
  bytes[at] ^= 1;
  writeFileSync(path, bytes);
  const { log, listed } = await openLetters(directory);
  expect((await listed()).map(({ message }) => message.position)).toEqual(left);
  expect(log.lines).toMatchObject(warnings);
});
