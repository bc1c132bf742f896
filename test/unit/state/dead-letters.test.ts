import { mkdir, mkdtemp, readdir, readFile, rm, stat, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import { crc32 } from 'node:zlib';
import { afterEach, beforeEach, expect, test } from 'vitest';
import { PlainMessage } from '../../../src/core/message.ts';
import { DeadLetters } from '../../../src/state/dead-letters.ts';
import { systemHost } from '../../../src/state/disk.ts';
import { recordingLog } from '../../support/log.ts';

let root = '';
let directory = '';
let log = recordingLog();
const opened = [];

beforeEach(async () => {
  root = await mkdtemp(join(tmpdir(), 'dead-letters-'));
  directory = join(root, 'orders', 'dead-letters');
  log = recordingLog();
});

afterEach(async () => {
  await Promise.all(opened.splice(0).map((store) => store.close()));
  await rm(root, { recursive: true });
});

async function open(maxBytes = 2 ** 30) {
  opened.push(await DeadLetters.open(systemHost, directory, { maxBytes, log }));
  return opened.at(-1);
}

const at = (offset) => `orders/0@${offset}`;
const among =
  (...chosen) =>
  ({ message }) =>
    chosen.includes(message.position);
const range = (from, to) => Array.from({ length: to - from }, (_, index) => from + index);

function letter(offset, size = 100) {
  const message = new PlainMessage({ position: offset, topic: 'orders', value: Buffer.alloc(size, 'x') });
  return { position: at(offset), message, reason: 'not JSON', time: 1 };
}

async function listed(store) {
  const letters = [];
  for await (const found of store.list()) letters.push(found);
  return letters;
}

const offsets = async (store) => (await listed(store)).map(({ message }) => message.position);
const paths = async () =>
  (await readdir(directory)).filter((name) => name.endsWith('.letters')).map((name) => join(directory, name));
const contents = async () => Buffer.concat(await Promise.all((await paths()).map((path) => readFile(path))));

test('a letter comes back whole, and only its owner can read it', async () => {
  const full = new PlainMessage({
    position: 2 ** 53 - 1,
    topic: 'werk/süd',
    partition: 3,
    timestamp: 1709640000125,
    key: Buffer.alloc(0),
    value: Buffer.of(0, 255, 10),
    captures: { site: '東京', rest: '' },
    headers: new Map([['trace', Buffer.of(1, 2)]]),
  });
  const bare = new PlainMessage({ position: 0, topic: '', value: null, headers: new Map() });
  const letters = [
    { position: 'a', message: full, column: 'Price', reason: 'is “x”\n', time: 5, tableEpoch: 'e1' },
    { position: 'b', message: bare, reason: '', time: 6 },
  ];
  await (await open()).store(letters);
  expect(await listed(await open())).toEqual(letters);
  expect((await stat(directory)).mode & 0o777).toBe(0o700);
  expect((await stat((await paths())[0])).mode & 0o777).toBe(0o600);
});

test('a position is stored once, also by a later run and at the cap', async () => {
  await (await open(800)).store([letter(1), letter(2), letter(1), letter(3)]);
  const before = await contents();
  const later = await open(800);
  await later.store([letter(3), letter(1)]);
  expect(await contents()).toEqual(before);
  expect(await offsets(later)).toEqual([1, 2, 3]);
});

test('a full store refuses the whole call, until another process retires some', async () => {
  const bridge = await open(800);
  await bridge.store([letter(1), letter(2)]);
  const full = { code: 'DEAD_LETTERS_FULL', retry: true };
  await expect(bridge.store([letter(3), letter(4)])).rejects.toMatchObject(full);
  await (await open()).retire(among(1, 99));
  await bridge.store([letter(3), letter(4)]);
  expect(await offsets(bridge)).toEqual([2, 3, 4]);
});

test('an empty store takes a call that is larger than the cap', async () => {
  const store = await open(100);
  await store.store([letter(1), letter(2)]);
  await expect(store.store([letter(3)])).rejects.toMatchObject({ code: 'DEAD_LETTERS_FULL' });
  await store.retire(among(1, 2));
  expect(await paths()).toEqual([]);
  await store.store([letter(3), letter(1)]);
  expect(await offsets(store)).toEqual([3, 1]);
});

test('deleting the directory discards its letters', async () => {
  const store = await open(200);
  await store.store([letter(1)]);
  await rm(directory, { recursive: true });
  await store.store([letter(2)]);
  expect(await offsets(store)).toEqual([2]);
});

test.each([0, 5, 12, 16, 100, 300, -1])('a file cut at byte %i loses only its torn end', async (cut) => {
  await (await open()).store([letter(1), letter(2)]);
  const [path] = await paths();
  await writeFile(path, (await readFile(path)).subarray(0, cut));
  const store = await open();
  expect(await offsets(store)).toEqual(cut === 300 || cut === -1 ? [1] : []);
  await store.store([letter(1), letter(2), letter(3)]);
  expect(await offsets(store)).toEqual([1, 2, 3]);
  expect(log.lines).toEqual([]);
});

test('a damaged letter is reported, and hides no other', async () => {
  await (await open()).store([letter(1), letter(2)]);
  const bytes = await contents();
  bytes[150] ^= 1;
  await writeFile((await paths())[0], bytes);
  expect(await offsets(await open())).toEqual([2]);
  expect(log.lines).toMatchObject([{ level: 'warn', damaged: 1 }]);
});

test('another format version is refused', async () => {
  await (await open()).store([letter(1)]);
  const bytes = await contents();
  bytes[4] = 3;
  const name = basename((await paths())[0]).replace('.open', '');
  bytes.writeUInt32LE(crc32(bytes.subarray(0, 36), crc32(name)), 36);
  await writeFile((await paths())[0], bytes);
  await expect(listed(await open())).rejects.toMatchObject({ code: 'DEAD_LETTERS_FORMAT', retry: false });
});

test('letters stay in order across files, and after a crash in the middle of retiring', async () => {
  const store = await open();
  for (const offset of range(0, 3)) await store.store([letter(offset, 3 * 2 ** 20)]);
  expect(await paths()).toHaveLength(2);
  await mkdir(join(directory, 'lock', 'free'), { recursive: true });
  await writeFile(join(directory, 'lock', 'free', 'draft'), 'half');
  await store.store([letter(3)]);
  await store.retire(among(1));
  expect(await offsets(store)).toEqual([0, 2, 3]);
});

test('nothing is lost while others list and retire', { timeout: 60_000 }, async () => {
  const bridge = await open();
  const retired = new Set();
  let storing = true;
  async function retireMultiplesOf(factor) {
    const store = await open();
    while (storing) {
      const chosen = (await offsets(store)).filter((offset) => offset % factor === 0);
      await store.retire(among(...chosen));
      for (const offset of chosen) retired.add(offset);
    }
  }
  const others = Promise.all([retireMultiplesOf(2), retireMultiplesOf(3)]);
  for (let offset = 0; offset < 750; offset += 5)
    await bridge.store(range(offset, offset + 5).map((n) => letter(n)));
  storing = false;
  await others;
  const left = await offsets(bridge);
  expect(retired.size).toBeGreaterThan(0);
  expect(new Set(left).size).toBe(left.length);
  expect(new Set([...left, ...retired])).toEqual(new Set(range(0, 750)));
});
