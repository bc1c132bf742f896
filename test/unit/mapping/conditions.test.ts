import { expect, test } from 'vitest';
import { Numeral } from '../../../src/core/types.ts';
import { run } from './support.ts';

const ABSENT = '';
const MANY = Array.from({ length: 50 }, (_, index) => `word${index}`);

test.each([
  ['warn', ['"warn"', '["a","warn"]'], ['"Warn"', '"warning"', 'null', '[]', '{}', ABSENT]],
  [['a', 'b'], ['"a"', '"b"'], ['"c"']],
  [
    [...MANY, 5],
    ['"word0"', '"word49"', '5.0'],
    ['"word50"', '6'],
  ],
  [0, ['0', '-0.0', '"0.000"', '0e5'], ['""', 'false', '1e-400', 'null', '"zero"']],
  ['007', ['"007"', '7'], ['"7"']],
  [new Numeral('9007199254740993'), ['9007199254740993', '"9007199254740993"'], ['9007199254740992']],
  [true, ['true', '"true"', '"ON"', '1'], ['false', '2', ABSENT]],
  ['true', ['true', '"true"'], ['"on"', 'false']],
  [null, ['null'], ['"null"', '0', ABSENT]],
  [Number.NaN, ['nan', '"NaN"'], ['0', '"x"']],
  [{ not: ['a', 1] }, ['"b"', 'null', '["b"]', '[]', ABSENT], ['"a"', '1.0', '["b","a"]']],
  [{ exists: true }, ['0', '""', '[]', 'false'], ['null', ABSENT]],
  [{ exists: false }, ['null', ABSENT], ['0']],
  [
    { gt: 9, lte: 10 },
    ['9.0000000000000000001', '10', '"9.5"', '[1,10]'],
    ['9', '11', '[1,11]', '"x"', 'nan', 'null', ABSENT],
  ],
  [{ gte: '10' }, ['"10"', '"100"', 'inf'], ['"9"', '-inf']],
  [{ gte: '2024-03-05' }, ['"2024-03-05"', '"2024-03-05T00:00:00+09:00"'], ['"2024-03-04 23:59"', '"12:00"']],
  [{ lt: 'm' }, ['"a"', '""'], ['"m"', '"z"', '1']],
  [
    { gte: '2024-03-05T12:00:00Z' },
    ['"2024-03-05T07:00:00-05:00"'],
    ['"2024-03-05T12:30:00+01:00"', '"later"'],
  ],
])('%j', (condition, matching, others) => {
  const values = [...matching, ...others];
  const messages = values.map((value, id) =>
    value === ABSENT ? `{"id":${id}}` : `{"x":${value},"id":${id}}`,
  );
  const { rows, refused } = run({ where: { 'value.x': condition }, columns: { id: 'int' } }, messages);
  expect(refused).toEqual([]);
  expect(rows.map(({ id }) => values[id])).toEqual(matching);
});

test('all entries must hold, and they run before decoding and conversion where they can', () => {
  const config = { where: { topic: 'data', 'value.ok': true }, columns: { v: 'int' } };
  const messages = [
    { topic: 'logs', value: 'not JSON' },
    { topic: 'data', value: '{"ok":false,"v":"bad"}' },
    { topic: 'data', value: '{"ok":true,"v":8}' },
  ];
  expect(run(config, messages)).toEqual({ rows: [{ v: 8 }], deletes: [], refused: [] });
});
