import { statSync } from 'node:fs';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { DEVICES, filesOf, newDirectory, openJournal, tableOf } from './journal-support.ts';

const SMALL = { segmentBytes: 1500 };
const byId = (rows) => rows.toSorted((left, right) => Number(left.Id) - Number(right.Id));
const diskBytes = (directory) => filesOf(directory).reduce((sum, path) => sum + statSync(path).size, 0);

/** Rewrites one key until the journal has been compacted several times. */
async function churn(journal) {
  for (let round = 0; round < 40; round++) {
    await journal.write([{ Id: 99 }]);
    await journal.cleanupDone();
  }
}

test('a keyed journal equals a Map, through compactions that restarts and reads interrupt', async () => {
  const entry = fc.record({
    operations: fc.dictionary(fc.nat(15).map(String), fc.option(fc.string(), { freq: 3 }), { minKeys: 1 }),
    next: fc.constantFrom(...Array(6).fill('write'), 'wait', 'wait', 'read', 'restart'),
  });
  const property = fc.asyncProperty(fc.array(entry, { minLength: 40, maxLength: 50 }), async (entries) => {
    const directory = newDirectory();
    const model = new Map();
    let journal = await openJournal(directory, DEVICES, SMALL);
    for (const { operations, next } of entries) {
      const rows = Object.entries(operations).map(([id, Text]) => ({ Id: Number(id), Text }));
      await journal.write(
        rows.filter(({ Text }) => Text !== null),
        rows.filter(({ Text }) => Text === null),
      );
      for (const row of rows) row.Text === null ? model.delete(row.Id) : model.set(row.Id, row);
      if (next === 'wait') await journal.cleanupDone();
      if (next === 'restart') {
        await journal.close();
        journal = await openJournal(directory, DEVICES, SMALL);
      }
      if (next !== 'write') expect(byId(await journal.restored())).toEqual(byId([...model.values()]));
      expect([journal.loss, journal.log.lines]).toEqual([undefined, []]);
    }
  });
  await fc.assert(property, { seed: 8, numRuns: 3 });
});

test('its size follows the keys that exist', async () => {
  const directory = newDirectory();
  const journal = await openJournal(directory, DEVICES, SMALL);
  for (let Id = 1; Id <= 40; Id++) {
    await journal.write([{ Id, Text: 'x'.repeat(200) }], [{ Id: Id - 1 }]);
    await journal.cleanupDone();
  }
  expect(diskBytes(directory)).toBeLessThan(6000);
  expect(await journal.restored()).toMatchObject([{ Id: 40 }]);
});

test('a column that was dropped by mistake survives, as do rows under a widened key', async () => {
  const directory = newDirectory();
  const before = await openJournal(directory, DEVICES, SMALL);
  await before.write([1, 2, 3].map((Id) => ({ Id, Text: `text ${Id}` })));
  await before.close();
  const mistaken = await openJournal(directory, tableOf({ Id: 'long' }, ['Id']), SMALL);
  await mistaken.write([], [{ Id: 2 }]);
  await churn(mistaken);
  await mistaken.close();
  expect(diskBytes(directory)).toBeLessThan(6000);
  const mended = await openJournal(directory, tableOf({ Id: 'long', Text: 'string' }, ['Id']));
  expect(byId(await mended.restored())).toEqual([
    { Id: 1n, Text: 'text 1' },
    { Id: 3n, Text: 'text 3' },
    { Id: 99n, Text: null },
  ]);
});

test('rows from before the table had keys stay on disk, and stay deleted', async () => {
  const directory = newDirectory();
  const history = await openJournal(directory, { ...DEVICES, kind: 'append', keys: [] });
  await history.write([{ Id: 1, Text: 'old' }, { Id: 1, Text: 'new' }, { Id: 2 }]);
  await history.close();
  const [historyFile] = filesOf(directory);
  const journal = await openJournal(directory, DEVICES, SMALL);
  await journal.write([], [{ Id: 2 }]);
  await churn(journal);
  expect(byId(await journal.restored())).toEqual([
    { Id: 1, Text: 'new' },
    { Id: 99, Text: null },
  ]);
  await journal.close();
  expect(filesOf(directory)).toContain(historyFile);
});
