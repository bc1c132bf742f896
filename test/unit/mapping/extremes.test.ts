// Any exception other than BadMessage stops a pipeline, so no content may cause one. `run` throws them on.
import { constants } from 'node:buffer';
import { expect, test, vi } from 'vitest';
import { BadMessage } from '../../../src/core/errors.ts';
import { Kind, Slot } from '../../../src/core/slots.ts';
import { run } from './support.ts';

const json = JSON.stringify;
const TYPES = 'string boolean byte int long float double decimal char instant date time duration bytes json';
const COLUMNS = [
  ...TYPES.split(' ').map((type) => ({ type })),
  ...['decimal[]', 'map<string, instant>', 'union<char, date, decimal, string>'].map((type) => ({ type })),
  ...['unix', 'unix_ns', 'unix_days', 'yyyyMMdd'].map((format) => ({
    type: 'instant',
    format,
    zone: /days|yyyy/.test(format) ? 'Europe/Berlin' : undefined,
  })),
  { type: 'decimal', format: 'base64', scale: 2 },
  { type: 'string', null_if: [1.5, true, '2024-03-05T12:00:00Z', 'x'] },
];

const NUMBERS = [
  '0',
  '-0',
  '1.5',
  '9007199254740991',
  '-9223372036854775809',
  '1e999',
  '1e-999',
  '1e99999999999',
];
const TEXTS = [
  '',
  'AQ==',
  'A'.repeat(4000),
  '+275760-09-13T00:00:01Z',
  'PT9e99S',
  `${'9'.repeat(400)}h`,
  'NaN',
];
const SCALES = [2 ** 31 - 1, -(2 ** 31), 2 ** 53 - 1, 1e300, 'x', null, [], { toString: 1, valueOf: 1 }];
const VALUES = [
  ...[...NUMBERS, '9'.repeat(999)].flatMap((number) => [number, `"${number}"`]),
  ...TEXTS.map((text) => json(text)),
  ...SCALES.map((scale) => json({ scale, value: 'AQ==' })),
  '[null,{},"AQ=="]',
  '{"__proto__":1}',
];
const SCHEMAS = [
  {},
  ...['Date', 'Timestamp', 'NanoTime', 'MicroDuration'].map((name) => ({ name: `io.debezium.time.${name}` })),
  ...SCALES.map((scale) => ({
    type: 'bytes',
    name: 'org.apache.kafka.connect.data.Decimal',
    parameters: { scale },
  })),
];
const messages = SCHEMAS.flatMap((schema) => {
  const struct = json({ fields: [{ field: 'v', ...schema, items: schema }] });
  return VALUES.map((value) => `{"schema":${struct},"payload":{"v":${value}}}`);
});

test.each(COLUMNS)('extreme values and schemas are converted or refused: %j', (v) => {
  const { rows, refused } = run({ envelope: 'connect', columns: { v } }, messages);
  expect(rows.length + refused.length).toBe(messages.length);
});

test.each([1.5, true, 'text', '2024-03-05T12:00:00Z'])('conditions compare them with %j', (literal) => {
  const where = { 'value.v': { not: literal } };
  const { rows, refused } = run({ envelope: 'connect', where, columns: { v: 'json' } }, messages);
  expect(refused).toEqual([]);
  expect(rows.length).toBeGreaterThan(messages.length / 2);
});

test('base64 of the largest size does not exhaust the stack', () => {
  const text = 'A'.repeat(15 * 2 ** 20);
  const config = { format: 'text', columns: { v: { type: 'bytes', from: 'value', format: 'base64' } } };
  const { rows, refused } = run(config, [text, `${text}!`]);
  expect([rows[0].v.length, refused.length]).toEqual([0.75 * text.length, 1]);
});

test('a text longer than the longest string is refused, which raised limits may let in', () => {
  const slot = new Slot();
  const bytes = Buffer.alloc(constants.MAX_STRING_LENGTH + 1);
  slot.setSpan(Kind.Text, bytes, 0, bytes.length);
  expect(() => slot.text()).toThrow(BadMessage);
});

test("a fault while reading a Connect schema is not the message's", () => {
  const parse = vi.spyOn(JSON, 'parse').mockImplementation(() => {
    throw new TypeError('broken');
  });
  try {
    expect(() => run({ envelope: 'connect', columns: { v: 'int' } }, [messages[0]])).toThrow(TypeError);
  } finally {
    parse.mockRestore();
  }
});
