import { expect, test } from 'vitest';
import { splitIntoStripes } from '../../../src/deephaven/stripes.ts';
import { encodeRows, RowsDecoder } from '../../../src/table/arrow/index.ts';
import { rowsFromObjects, rowsToObjects } from '../../../src/table/rows.ts';

// An 8-bit index needs a new dictionary, and so a new record batch, for every 128 values.
const columns = [{ name: 'Text', type: { name: 'string' }, encoding: { name: 'dictionary', bits: 8 } }];

test.each([
  [100, 1],
  [300, 3],
  [1400, 4],
])('splits %i rows into %i streams that can each be read alone', (length, count) => {
  const objects = Array.from({ length }, (_, row) => ({ Text: `row ${row}` }));
  const messages = encodeRows(rowsFromObjects(columns, objects), { dictionary: true, runEnd: true });
  const stripes = splitIntoStripes([...messages]);
  const read = stripes.flatMap((stripe) => {
    const decoder = new RowsDecoder(columns);
    return stripe.flatMap(({ header, body }) => {
      const rows = decoder.push({ header, body: Buffer.concat(body) });
      return rows ? rowsToObjects(rows) : [];
    });
  });
  expect(stripes).toHaveLength(count);
  expect(read).toEqual(objects);
});
