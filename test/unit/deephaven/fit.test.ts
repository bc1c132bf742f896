import { expect, test } from 'vitest';
import { differences } from '../../../src/deephaven/fit.ts';

const header = {
  name: 'orders',
  kind: 'keyed',
  keys: ['Shop', 'Id'],
  columns: [
    { name: 'Shop', type: { name: 'string' } },
    { name: 'Id', type: { name: 'long' } },
    { name: 'Price', type: { name: 'double' } },
  ],
};
const columnsOf = (types) => Object.entries(types).map(([name, javaType]) => ({ name, javaType }));
const info = {
  kind: 'keyed',
  keys: ['Id', 'Shop'],
  columns: columnsOf({ Price: 'double', Id: 'long', Shop: 'java.lang.String' }),
};

test('ignores the order of columns and keys', () => {
  expect(differences(header, info)).toEqual([]);
});

test('lists every difference', () => {
  const columns = columnsOf({ Id: 'int', Shop: 'java.lang.String', Note: 'char' });
  expect(differences(header, { ...info, keys: ['Id'], columns })).toEqual([
    'its keys are [Id], but the config has [Shop, Id]',
    'its column Id is int, but the config has long',
    'it has no column Price',
    'its column Note (char) is not in the config',
  ]);
});

test('names another kind of table', () => {
  expect(differences(header, { ...info, kind: 'blink', keys: [] })).toEqual([
    'its kind is blink, but the config has keyed',
  ]);
  expect(differences(header, { ...info, kind: undefined })).toEqual(['it is not an input table']);
});
