import { expect, test } from 'vitest';
import { z } from 'zod';
import { DEFAULT_LIMITS } from '../../../src/core/limits.ts';
import { fromValueFormat } from '../../../src/formats/index.ts';
import { MessageDecoder } from '../../../src/mapping/message-decoder.ts';
import { messageOf, run, specOf } from './support.ts';

const column = (type, from) => ({ type, from });

test('a dead letter names the first bad column of the first bad row, and its neighbours keep their rows', () => {
  const { rows, refused } = run(
    { explode: 'value', columns: { A: column('int', 'item.a'), B: column('int', 'item.b') } },
    ['[{"a":1,"b":2}]', '[{"a":3,"b":"x"},{"a":"y","b":4},5]', '[{"a":6},{"b":7}]'],
  );
  expect(refused).toEqual([expect.stringMatching(/^B: in value\[0\], item.b is "x"/)]);
  expect(rows).toEqual([
    { A: 1, B: 2 },
    { A: 6, B: null },
    { A: null, B: 7 },
  ]);
});

test('a value that is filled as a run ends with its topic, and is refused for each message that has it', () => {
  const columns = { T: column('int', 'topic'), C: { type: 'decimal', const: 5 }, X: column('int', 'value') };
  const sent = (...topics) => topics.map((topic, index) => ({ topic, value: `${index}` }));
  expect(run({ columns }, sent('7', '7', '8')).rows).toEqual([7, 7, 8].map((T, X) => ({ T, C: '5', X })));
  expect(run({ columns }, sent('x', 'x', 'x'))).toMatchObject({ rows: [], refused: { length: 3 } });
});

test("only the message whose own rows are too large is refused, not those that make a chunk's so", () => {
  const { rows, refused } = run(
    { limits: { decompressedBytes: 100 }, explode: 'value', columns: { X: column('long', 'item') } },
    [10, 10, 13, 10].map((length) => JSON.stringify(Array(length).fill(length))),
  );
  expect(rows).toEqual(Array(30).fill({ X: 10n }));
  expect(refused).toEqual([expect.stringMatching(/rows take more than 100 bytes/)]);
});

test('a plug-in may return the same buffer for every message', () => {
  const reused = Buffer.alloc(1);
  const parser = () => (payload) => reused.fill(payload);
  const format = fromValueFormat({ format: 'own', options: z.object({}), parser }).create(
    {},
    { limits: DEFAULT_LIMITS },
  );
  const { rows } = run({ format, columns: { X: column('string', 'value') } }, ['a', 'b']);
  expect(rows).toEqual([{ X: 'a' }, { X: 'b' }]);
});

test('a chunk ends with the message that fills its target, or that makes it large', () => {
  const decoder = new MessageDecoder([
    specOf({ explode: 'value', columns: { X: column('string', 'item') } }),
  ]);
  const copies = (value) => Array.from({ length: 20 }, () => messageOf(JSON.stringify(value)));
  const target = { wants: () => true, isFilledBy: (_messages, rows) => rows >= 5 };
  expect(decoder.readChunk(copies([1, 2]), 4, 20, [target])).toBe(7);
  expect(decoder.readChunk(copies(['x'.repeat(600_000)]), 0, 20)).toBe(2);
  expect(decoder.readChunk(copies(Array(5000).fill(1)), 0, 20)).toBe(1);
});

test('a long string is checked all the way', () => {
  const sent = (middle) => `"${'a'.repeat(9000)}${middle}${'b'.repeat(30_000)}"`;
  const { rows, refused } = run(
    { columns: { X: column('string', 'value') } },
    ['', '\\n', 'é', '\n', '"'].map(sent),
  );
  expect(rows).toEqual(['', '\\n', 'é'].map((middle) => ({ X: JSON.parse(sent(middle)) })));
  expect(refused).toEqual([expect.stringMatching(/at byte 9001/), expect.stringMatching(/at byte 9002/)]);
});
