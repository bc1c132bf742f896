import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { checkMapping } from '../../../src/mapping/check.ts';
import { encodeRows, mapEntriesIn } from '../../../src/table/arrow/index.ts';
import { withEmptyMaps } from '../../../src/table/null-maps.ts';
import { rowsFromObjects, rowsToObjects } from '../../../src/table/rows.ts';
import { specOf } from '../mapping/support.ts';
import { newDirectory, openJournal, tableOf } from '../state/journal-support.ts';
import releasedFiles from './released-map-journal.json' with { type: 'json' };
import { headersOf } from './samples.ts';

const mapOf = (object) => new Map(Object.entries(object));

test('null maps become empty at every depth, in a copy of the named columns only', () => {
  const headers = headersOf({
    A: 'map<string, map<string, int>>',
    B: 'map<string, int>[]',
    C: 'map<string, int>',
  });
  const objects = [
    { A: null, B: [null], C: null },
    { A: mapOf({ a: null }), B: null, C: null },
  ];
  const rows = rowsFromObjects(headers, objects);
  expect(rowsToObjects(withEmptyMaps(rows, ['A', 'B']))).toEqual([
    { A: new Map(), B: [new Map()], C: null },
    { A: mapOf({ a: new Map() }), B: null, C: null },
  ]);
  expect(rowsToObjects(rows)).toEqual(objects);
});

test('a right record batch states the entries of its map, and no null among them', () => {
  const rows = rowsFromObjects(headersOf({ M: 'map<string, int>' }), [{ M: { a: 1, b: 2, c: 3, d: 4 } }, {}]);
  const messages = [...encodeRows(rows, { dictionary: false, runEnd: false })];
  expect(messages.map(({ header }) => mapEntriesIn(header))).toEqual([
    undefined,
    { length: 4, nullCount: 0 },
  ]);
});

test('a journal of version 0.1.0, which holds null maps as empty ones, restores and takes null maps', async () => {
  const directory = newDirectory();
  for (const [path, base64] of Object.entries(releasedFiles)) {
    mkdirSync(dirname(join(directory, path)), { recursive: true });
    writeFileSync(join(directory, path), base64, 'base64');
  }
  const header = tableOf({ Tags: 'map<string, int>', Either: 'union<map<string, int>, string>' });
  const journal = await openJournal(directory, header);
  await journal.write([{ Either: 'x' }]);
  expect(await journal.restored()).toEqual([
    { Tags: mapOf({ a: 1, b: null }), Either: mapOf({ c: 2 }) },
    { Tags: new Map(), Either: null },
    { Tags: null, Either: 'x' },
  ]);
});

test('export: map is for columns that hold maps', () => {
  const problems = (type) => checkMapping(specOf({ columns: { A: { type, export: 'map' } } }));
  expect(problems('union<string, map<string, int>>[]')).toEqual([]);
  expect(JSON.stringify(problems('int[]'))).toContain('map is for columns that hold maps');
});
