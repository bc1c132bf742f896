import { gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { Frames } from '../../../src/core/cells.ts';
import { BadMessage } from '../../../src/core/errors.ts';
import { DEFAULT_LIMITS } from '../../../src/core/limits.ts';
import { spanOf } from '../../../src/core/message.ts';
import { Kind, Projection } from '../../../src/core/slots.ts';
import { Numeral } from '../../../src/core/types.ts';
import { builtInFormats, fromValueFormat } from '../../../src/formats/index.ts';
import { jsonDecoder } from '../../../src/formats/json/index.ts';
import { jsonText, TypedValue } from '../../../src/formats/values.ts';
import { recordingLog } from '../../support/log.ts';
import { slotsOf } from '../../support/slots.ts';
import { foundIn, projectionOf } from './slot-oracle.ts';

const V = { fields: { v: {} } };
const bytes = (...parts) => Buffer.concat(parts.map((part) => Buffer.from(part)));
const FRAME = [0, 0, 0, 0, 7];

function decode(format, payload, { shape = {}, options = {}, limits = {} } = {}) {
  const type = builtInFormats.find((each) => each.format === format) ?? format;
  const projection = shape instanceof Projection ? shape : projectionOf(shape);
  const records = new Frames(projection);
  const context = { role: 'value', limits: { ...DEFAULT_LIMITS, ...limits }, log: recordingLog() };
  type
    .create(type.options.parse(options), context)
    .decoder(projection)
    .decode(spanOf(bytes(payload)), records);
  const frames = Array.from({ length: records.count }, (_, index) =>
    slotsOf(records.cells, records.at(index), projection),
  );
  return { frames, found: frames.map((frame) => foundIn(frame, projection)) };
}

const rootOf = (format, payload) => decode(format, payload).found[0].value;
const vsOf = (format, payload, options) =>
  decode(format, payload, { shape: V, options }).found.map(({ parts }) => parts[0].value);

function reasonOf(...call) {
  try {
    decode(...call);
  } catch (error) {
    expect(error).toBeInstanceOf(BadMessage);
    return error.reason;
  }
  return 'accepted';
}

describe('json', () => {
  test.each([
    [bytes([0xef, 0xbb, 0xbf], '{"v":8}'), 8],
    [bytes('{"v":8}\r\n', [0, 0]), 8],
    ['{"\\u0076":8}', 8],
    ['{"v":{"a":1},"v":8}', 8],
    [bytes('{"other":"\\ud800', [0xff], '","v":8}'), 8],
    ['{"v":-0}', -0],
    ['{"v":nan}', Number.NaN],
    ['{"w":-nan,"v":NaN}', Number.NaN],
    ['{"v":inf}', Number.POSITIVE_INFINITY],
    ['{"v":-Infinity}', Number.NEGATIVE_INFINITY],
  ])('reads %s', (payload, value) => {
    expect(vsOf('json', payload)).toEqual([value]);
  });

  test.each(['9007199254740992', '-9223372036854775807', '12.0', '1e2', '0.10', '1e999'])(
    'keeps the digits of %s',
    (text) => {
      const [slot] = decode('json', text).frames[0];
      expect([slot.kind, slot.text(), slot.number]).toEqual([Kind.Digits, text, Number(text)]);
    },
  );

  test.each([
    ['{"v":8', /at byte 6: expected ',' or '}' but found the end of the message$/],
    ["{'v':8}", /at byte 1: expected a name in double quotes but found a single quote/],
    ['{"w":[1,],"v":8}', /at byte 8: expected a value but found '\]'/],
    ['{"v":007}', /leading zero/],
    ['{"v":"a\nb"}', /control characters escaped, but found the byte 0x0a/],
    ['{"v":"C:\\dir"}', /after a backslash but found 'd'/],
    ['{"v":"\\ud800"}', /half of a surrogate pair/],
    [bytes('{"v":"', [0xe9], '"}'), /not UTF-8/],
    [' ', /empty/],
    ['online', /format: text or json_or_text/],
    ['{"v":1}\n{"v":2}', /format: ndjson/],
    [bytes(FRAME, '{"v":8}'), /format: json, with framing: registry/],
    [bytes(FRAME, [16, 2]), /format: avro or protobuf/],
    [bytes([0xc3, 1], '12345678'), /framing: single_object/],
    ['Obj\x01', /framing: container/],
    [bytes([2, 4, 6]), /looks binary/],
    [gzipSync('{"v":8}'), /content-encoding: gzip/],
    [Buffer.from('{"v":8}', 'utf16le'), /UTF-16/],
    [Buffer.from('\ufeff{"v":8}', 'utf16le').swap16(), /UTF-16/],
  ])('says what is wrong with payload %#', (payload, reason) => {
    expect(reasonOf('json', payload, { shape: V })).toMatch(reason);
  });

  test.each([{ framing: 'registry' }, { registry: { url: 'http://127.0.0.1:1' } }])(
    'takes off a frame with %j',
    (options) => {
      expect(vsOf('json', bytes(FRAME, '{"v":8}'), options)).toEqual([8]);
    },
  );

  test('finds a field among more names than it remembers', () => {
    const others = Array.from({ length: 5000 }, (_, index) => `"name ${index}":${index}`);
    expect(vsOf('ndjson', `{${others},"v":1}\n{"v":2,${others}}\n{${others},"v":3}`)).toEqual([1, 2, 3]);
  });

  test('gives back the cells that a very large chunk took', () => {
    const projection = projectionOf({ each: { each: {} } });
    const decoder = jsonDecoder(projection, DEFAULT_LIMITS);
    const records = new Frames(projection);
    const { cells } = records;
    for (let place = 0; place < 7; place++) {
      records.reset();
      decoder.decode(spanOf(bytes(`[${'[],'.repeat(place)}[${Array(100_000).fill(place)}]]`)), records);
      expect(cells.load(cells.children(cells.children(records.at(0))[place])[99_999]).number).toBe(place);
    }
    cells.reset();
    expect(cells.kinds.length).toBeLessThan(1000);
  });

  test('gives one frame for each name of a large object', () => {
    const members = Array.from({ length: 3000 }, (_, index) => `"${index % 1000}":${index}`);
    const [{ children }] = decode('json', `{${members}}`, { shape: { each: {}, members: true } }).found;
    expect(children.map(([name, { value }]) => value - Number(name))).toEqual(Array(1000).fill(2000));
  });

  test.each([
    [`{"w":${'['.repeat(1e6)}`, V, /limits\.nesting/],
    ['{"v":{"v":{"v":[]}}}', { fields: { v: { fields: { v: V } } } }, /limits\.nesting/],
    ['[[[1]]]', { each: {} }, /^accepted$/],
    [`{"w":${'1'.repeat(1001)}}`, V, /limits\.number_length/],
    ['[1,2,3,4,5,6]', { each: {} }, /^accepted$/],
    ['[1,2,3,4,5,6,7]', { each: {} }, /more than 6 .*limits\.rows_per_message/],
    [`[${Array(6).fill('[1,2,3,4,5]')}]`, { each: { each: {} } }, /more than 30 /],
  ])('keeps to its limits in case %#', (payload, shape, reason) => {
    expect(reasonOf('json', payload, { shape, limits: { nesting: 3, rowsPerMessage: 6 } })).toMatch(reason);
  });
});

test('ndjson gives a record for each line, and refuses the message for one bad line', () => {
  expect(vsOf('ndjson', '{"v":"a\\n"}\r\n\r\n{"v":"b\\n"}{"v":3}\n')).toEqual(['a\n', 'b\n', 3]);
  expect(reasonOf('ndjson', '{"v":1}\n{"v":}')).toMatch(/at byte 13/);
  expect(reasonOf('ndjson', '1-2')).toMatch(/a line break/);
  expect(reasonOf('ndjson', '1\n2\n3', { limits: { rowsPerMessage: 2 } })).toMatch(/rows_per_message/);
});

test('json_or_text takes what is not JSON as text, unless it is a broken object', () => {
  const texts = ['online', 'trusted', 'nan', '007', '10.0.0.1', '[INFO] up', '{name}', '"a" b', ''];
  expect(texts.map((text) => rootOf('json_or_text', text))).toEqual(texts);
  expect(['21.5', 'true', 'null', '"a"'].map((text) => rootOf('json_or_text', text))).toEqual([
    21.5,
    true,
    null,
    'a',
  ]);
  expect(decode('json_or_text', '1\n2').found).toMatchObject([{ value: '1\n2' }]);
  expect(reasonOf('json_or_text', '{"v":8')).toMatch(/invalid JSON/);
  expect(reasonOf('json_or_text', '['.repeat(200))).toMatch(/limits\.nesting/);
});

test('text is trimmed of marks and terminators, and bytes are not', () => {
  const payload = bytes([0xef, 0xbb, 0xbf], ' é"', [0]);
  expect(decode('text', payload, { shape: { json: true } }).found).toMatchObject([
    { value: ' é"', json: ' é"' },
  ]);
  expect(decode('bytes', payload).frames[0][0]).toMatchObject({ kind: Kind.Bytes, start: 0, end: 8 });
  expect(reasonOf('text', [0xe9])).toMatch(/format: bytes/);
  expect(reasonOf('text', bytes(FRAME, [2, 65]))).toMatch(/format: avro/);
});

describe('plug-in formats', () => {
  const returning = (parse) =>
    fromValueFormat({ format: 'mine', options: z.object({}), parser: () => parse });
  const loop = [];
  loop.push(loop);

  test.each([
    [5n, { kind: Kind.Integer, number: 5 }],
    [2n ** 63n, { kind: Kind.BigInteger, big: 2n ** 63n }],
    [new Numeral('1.10'), { kind: Kind.Digits, number: 1.1, end: 4 }],
    [new Date(5), { kind: Kind.Integer, number: 5, logicalType: { is: 'instant', unit: 'ms' } }],
    [Uint8Array.of(1, 2), { kind: Kind.Bytes, end: 2 }],
    [new TypedValue(3, { is: 'date' }), { kind: Kind.Integer, logicalType: { is: 'date' } }],
  ])('can return value %#', (value, slot) => {
    const format = returning(() => new Map([['v', value]]));
    expect(decode(format, '', { shape: V }).frames[0][1]).toMatchObject(slot);
  });

  test.each([
    [() => JSON.parse('x'), /the format mine cannot read it/],
    [() => Promise.reject(new Error('late')), /returned a promise/],
    [() => loop, /limits\.nesting/],
    [() => new Date(Number.NaN), /invalid Date/],
    [() => '\ud800', /surrogate/],
  ])('make a dead letter of failure %#', (parse, reason) => {
    expect(reasonOf(returning(parse), '', { shape: { json: true } })).toMatch(reason);
  });

  test.each([
    [{ a: [2n ** 63n, -0, Number.NaN], b: undefined }, '{"a":[9223372036854775808,-0,"NaN"]}'],
    [new Map([[1, Buffer.from('hi')]]), '{"1":"aGk="}'],
    [new TypedValue(Buffer.from('+y4=', 'base64'), { is: 'decimal', scale: 2 }), '-12.34'],
    [new TypedValue(-1n, { is: 'instant', unit: 'ns' }), '"1969-12-31T23:59:59.999999999Z"'],
    [new TypedValue(19787, { is: 'date' }), '"2024-03-05"'],
    [new TypedValue(3_600_500, { is: 'time', unit: 'ms' }), '"01:00:00.500"'],
    [new TypedValue(Math.fround(0.1), { is: 'float32' }), '0.1'],
  ])('have exact JSON for value %#', (value, text) => {
    expect(jsonText(value)).toBe(text);
  });
});
