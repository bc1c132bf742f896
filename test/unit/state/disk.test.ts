import { chownSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { systemHost } from '../../../src/state/disk.ts';
import { readJsonFile, writeJsonFile } from '../../../src/state/json-file.ts';
import { newDirectory } from './journal-support.ts';
import { Machine } from './machine.ts';

const bytes = (...texts) => texts.map((text) => Buffer.from(text));
const codeOf = (operation) =>
  operation.then(
    () => 'none',
    ({ code }) => code,
  );

describe.each([
  ['the system', () => [systemHost, newDirectory()]],
  ['the simulation', () => [new Machine().start(), '/state/a']],
])('the disk of %s', (_, create) => {
  async function setUp() {
    const [host, root] = create();
    await host.disk.makeDirectory(root);
    const at = (name) => join(root, name);
    const text = async (name, maxBytes?) => (await host.disk.read(at(name), maxBytes))?.toString();
    return { host, disk: host.disk, at, text };
  }

  test('creates, overwrites, extends and empties a file', async () => {
    const { disk, at, text } = await setUp();
    await disk.create(at('f'), bytes('ab', 'cd'));
    expect(await codeOf(disk.create(at('f'), []))).toBe('EEXIST');
    await disk.write(at('f'), 1, bytes('X'));
    await disk.write(at('f'), 5, bytes('y', 'z'));
    expect([await text('f'), await text('f', 2), await text('f', 99)]).toEqual([
      'aXcd\0yz',
      'aX',
      'aXcd\0yz',
    ]);
    (await disk.read(at('f'))).fill(0);
    expect([await text('f', 1), (await disk.stat(at('f'))).size]).toEqual(['a', 7]);
    await disk.truncate(at('f'));
    await disk.create(at('empty'), []);
    expect([await text('f'), await text('empty')]).toEqual(['', '']);
  });

  test('finds nothing at a missing path, and changes nothing there', async () => {
    const { disk, at } = await setUp();
    const path = at('no/f');
    const found = [
      disk.list(path),
      disk.stat(path),
      disk.read(path),
      disk.read(path, 1),
      disk.sync(path),
      disk.remove(path),
    ];
    expect(await Promise.all(found)).toEqual([[], ...Array(5).fill(undefined)]);
    const changes = [
      disk.create(path, []),
      disk.write(at('f'), 0, bytes('a')),
      disk.truncate(at('f')),
      disk.rename(path, at('g')),
      disk.touch(path, 1),
    ];
    expect(await Promise.all(changes.map(codeOf))).toEqual(Array(5).fill('ENOENT'));
    expect(await disk.list(at(''))).toEqual([]);
  });

  test('renames over a file or an empty directory, but not over a full one', async () => {
    const { disk, at, text } = await setUp();
    for (const name of ['z/inner', 'full/inner', 'empty', 'empty']) await disk.makeDirectory(at(name));
    await disk.create(at('z/new'), bytes('new'));
    await disk.create(at('old'), bytes('old'));
    await disk.rename(at('z/new'), at('old'));
    expect(await codeOf(disk.rename(at('z'), at('full')))).toBe('ENOTEMPTY');
    await disk.rename(at('z'), at('empty'));
    expect([await disk.list(at('')), await disk.list(at('empty'))]).toEqual([
      ['empty', 'full', 'old'],
      ['inner'],
    ]);
    await disk.remove(at('full'));
    expect([await disk.list(at('')), await text('old')]).toEqual([['empty', 'old'], 'new']);
  });

  test('tells files from directories', async () => {
    const { disk, at } = await setUp();
    await disk.create(at('f'), []);
    const mistakes = [disk.read(at('')), disk.list(at('f')), disk.makeDirectory(at('f/d'))];
    expect(await Promise.all(mistakes.map(codeOf))).toEqual(['EISDIR', 'ENOTDIR', 'ENOTDIR']);
  });

  test("keeps a directory's time through a rename, and changes it with the entries", async () => {
    const { disk, at } = await setUp();
    await disk.makeDirectory(at('d'));
    await disk.touch(at('d'), 5000);
    await disk.rename(at('d'), at('e'));
    expect((await disk.stat(at('e'))).mtimeMs).toBe(5000);
    await disk.create(at('e/f'), []);
    expect((await disk.stat(at('e'))).mtimeMs).toBeGreaterThan(5000);
    expect([disk.isRunning(disk.pid), disk.isRunning(2 ** 30)]).toEqual([true, false]);
  });

  test('holds a JSON file that several write at once', async () => {
    const { host, disk, at } = await setUp();
    const path = at('new/folder/state.json');
    expect(await readJsonFile(host, path)).toBeUndefined();
    const values = [{ text: 'long'.repeat(99) }, { text: 'ü' }, [null]];
    await Promise.all(values.map((value) => writeJsonFile(host, path, value)));
    expect(values).toContainEqual(await readJsonFile(host, path));
    expect(await disk.list(dirname(path))).toEqual(['state.json']);
    await disk.truncate(path);
    await expect(readJsonFile(host, path)).rejects.toMatchObject({
      code: 'STATE_DAMAGED',
      message: expect.stringContaining(path),
    });
  });
});

describe('faults of the simulated disk', () => {
  test('a power loss keeps only synced names and content', async () => {
    const machine = new Machine();
    const { disk, runFor } = machine.start();
    await disk.makeDirectory('/d');
    await disk.create('/d/kept', bytes('ab'));
    await disk.sync('/d');
    await disk.create('/d/lost', bytes('x'));
    await runFor(2, () => disk.write('/d/kept', 2, bytes('cdef')));
    const next = machine.start().disk;
    expect([`${await next.read('/d/kept')}`, next.isRunning(disk.pid)]).toEqual(['abcdef', false]);
    machine.disk.powerLoss(() => 0.5);
    expect([await next.list('/d'), `${await next.read('/d/kept')}`]).toEqual([['kept'], 'abcd']);
  });

  test('a write past the capacity stores what fits', async () => {
    const machine = new Machine();
    const { disk } = machine.start();
    machine.disk.setCapacity(3);
    expect([await codeOf(disk.create('/f', bytes('abcd'))), `${await disk.read('/f')}`]).toEqual([
      'ENOSPC',
      'abc',
    ]);
    machine.disk.remove('/f');
    await disk.create('/g', bytes('a'));
    machine.disk.setFull(true);
    expect([await codeOf(disk.write('/g', 1, bytes('b'))), machine.disk.usedBytes]).toEqual(['ENOSPC', 1]);
  });
});

test.runIf(process.getuid?.() === 0)(
  "what root makes in a user's private directory belongs to that user",
  async () => {
    const root = newDirectory();
    await systemHost.disk.makeDirectory(root);
    chownSync(root, 1234, 1234);
    await writeJsonFile(systemHost, join(root, 'a/b/state.json'), 1);
    const stats = ['a', 'a/b', 'a/b/state.json'].map((path) => statSync(join(root, path)));
    expect(stats.map(({ uid, mode }) => [uid, mode & 0o777])).toEqual([
      [1234, 0o700],
      [1234, 0o700],
      [1234, 0o600],
    ]);
  },
);
