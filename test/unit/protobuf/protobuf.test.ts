import fc from 'fast-check';
import protobuf from 'protobufjs';
import { expect, it } from 'vitest';
import { protobufFormat } from '../../../src/formats/protobuf/index.ts';
import { TypedValue } from '../../../src/formats/values.ts';
import { create, decoding, framed, reading, spelt, withFiles } from '../avro/harness.ts';
import { expectedSnapshot, mutate, mutations, shapesOver, snapshot } from '../avro/slots.ts';
import { projectionOf } from '../formats/slot-oracle.ts';

const hex = (text) => Buffer.from(text.replaceAll(' ', ''), 'hex');
const proto3 = (body) => `syntax = "proto3"; ${body}`;
const open = (text, options = {}, files = {}) =>
  withFiles({ 'main.proto': text, ...files }, (path) =>
    create(protobufFormat, { schema_file: path('main.proto'), ...options }),
  );
const IMPORTS = ['timestamp', 'duration', 'wrappers', 'struct']
  .map((name) => `google/protobuf/${name}`)
  .concat('google/type/date', 'google/type/timeofday', 'confluent/type/decimal', 'only/options')
  .map((name) => `import "${name}.proto";`)
  .join('');

it.each([
  ['uint64', '08 ffffffffffffffffff01', '18446744073709551615', 'decimal'],
  ['int64', '08 ffffffffffffffffff01', '-1', 'long'],
  ['int32', '', '0', 'int'],
  ['optional int32', '', undefined, 'int'],
  ['optional int32', '0800', '0', 'int'],
  ['int32', '0801 0802', '2', 'int'],
  ['Side', '', '"BUY"', 'string'],
  ['Side', '0801', '"SELL"', 'string'],
  ['Side', '0807', '7', 'string'],
  ['repeated int32', '0801 1005 0a020203', '[1,2,3]', 'int[]'],
  ['map<int64, string>', '0a05 0807 120161 0a00', '{"7":"a","0":""}', 'map<string, string>'],
  ['Pair', '0a020801 0a021002', '{"a":1,"b":2}', { a: 'int', b: 'int' }],
  ['Choice', '0a04 0801 1002', '{"b":2}', { a: 'int', b: 'int' }],
  ['google.protobuf.Int32Value', '', undefined, 'int'],
  ['google.protobuf.Int32Value', '0a00', '0', 'int'],
  ['google.protobuf.Timestamp', '0a08 08c0929caf06 1001', '"2024-03-05T12:00:00.000000001Z"', 'instant'],
  ['google.protobuf.Duration', '0a04 0802 1005', '"PT2.000000005S"', 'duration'],
  ['google.protobuf.Struct', '0a11 0a0f 0a016b 120a 3208 0a022001 0a020800', '{"k":[true,null]}', 'json'],
  ['google.type.Date', '0a07 08e80f 1003 1805', '"2024-03-05"', 'date'],
  ['google.type.TimeOfDay', '0a04 080c 1001', '"12:01:00"', 'time'],
  ['confluent.type.Decimal', '0a06 0a02fb2e 1802', '-12.34', 'decimal'],
])('reads and describes %s from "%s"', async (type, bytes, json, column) => {
  const others = `enum Side { BUY = 0; SELL = 1; } message Pair { int32 a = 1; int32 b = 2; }
    message Choice { oneof one { int32 a = 1; int32 b = 2; } }`;
  const format = open(proto3(`${IMPORTS} message Row { ${type} the_value = 1; } ${others}`), {
    message: 'Row',
  });
  expect(reading(format)(hex(bytes))).toBe(json ? `{"the_value":${json}}` : '{}');
  expect(spelt(await format.describe([]))).toEqual({ the_value: column });
});

it('reads proto2 defaults and groups', () => {
  const text =
    'message M { optional int32 a = 1 [default = 4]; optional int32 b = 2; optional group G = 3 { optional int32 c = 1; } }';
  expect(reading(open(text))(hex('1b 0809 1c'))).toBe('{"a":4,"g":{"c":9}}');
});

it('follows imports, and names those that it lacks', () => {
  const text = proto3('package shop; import "part.proto"; message Order { parts.Part part = 1; }');
  const files = { 'part.proto': `\ufeff${proto3('package parts; message Part { string name = 1; }')}` };
  expect(reading(open(text, {}, files))(hex('0a03 0a0161'))).toBe('{"part":{"name":"a"}}');
  expect(() => open(text)).toThrow('not found: part.proto');
  expect(() => open(text, { message: 'Ordr' }, files)).toThrow(/no message Ordr.*Order/);
  expect(() => open(proto3('message A {} message B {}'))).toThrow('set message to one of A, B');
});

it('refuses what other readers would change or cut short', () => {
  const read = reading(open(proto3('message M { string text = 1; M next = 2; }')));
  expect(read(hex('0801'))).toContain('the field text holds another type');
  expect(read(hex('0a05 6162'))).toContain('ends too early');
  expect(read(hex('0a01 ff'))).toContain('not valid UTF-8');
  expect(read(framed(1, hex('00')))).toContain('set registry');
  expect(read(Buffer.from('{"text":"a"}'))).toContain('set format: json');
  expect(read(Buffer.alloc(100_000, 0x1b))).toContain('limits.nesting');
});

const signed = fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n);
const unsigned = fc.bigInt(0n, 2n ** 64n - 1n);
const uint32 = fc.nat(2 ** 32 - 1);
const VALUES = {
  ...{ int32: fc.integer(), sint32: fc.integer(), sfixed32: fc.integer(), uint32, fixed32: uint32 },
  ...{ int64: signed, sint64: signed, sfixed64: signed, uint64: unsigned, fixed64: unsigned },
  ...{ bool: fc.boolean(), string: fc.string({ unit: 'grapheme' }), double: fc.double().map((n) => n + 0) },
  float: fc.float().map((n) => new TypedValue(n + 0, { is: 'float32' })),
  bytes: fc.uint8Array().map((bytes) => Buffer.from(bytes)),
};
const NAMES = ['a', 'b', 'c', 'd'];
const fieldLists = fc.array(
  fc.record({
    type: fc.constantFrom(...Object.keys(VALUES), 'M', 'M', 'M'),
    rule: fc.constantFrom('', 'optional', 'repeated', 'map'),
  }),
  { minLength: 1, maxLength: 4 },
);

function messagesOf(fields, depth = 0) {
  const members = fields.map(({ type, rule }, index) => {
    const isLast = type === 'M' && depth === 2;
    const one = isLast ? fc.constant(undefined) : (VALUES[type] ?? messagesOf(fields, depth + 1));
    const most = isLast ? 0 : 2;
    if (rule === 'repeated') return [NAMES[index], fc.array(one, { maxLength: most })];
    if (rule === 'map')
      return [NAMES[index], fc.dictionary(fc.constantFrom(...NAMES), one, { maxKeys: most })];
    return [NAMES[index], rule ? fc.option(one, { nil: undefined }) : one];
  });
  return fc.record(Object.fromEntries(members));
}

function forLibrary(value) {
  if (typeof value === 'bigint') return String(value);
  if (value instanceof TypedValue) return value.value;
  if (Array.isArray(value)) return value.map(forLibrary);
  if (typeof value !== 'object' || Buffer.isBuffer(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([name, member]) => [name, forLibrary(member)]));
}

const cases = fieldLists.chain((fields) => {
  const declare = ({ type, rule }, index) =>
    `${rule === 'map' ? `map<string, ${type}>` : `${rule} ${type}`} ${NAMES[index]} = ${9 ** (index * 2)};`;
  const text = proto3(`message M { ${fields.map(declare).join(' ')} }`);
  const type = protobuf.parse(text).root.resolveAll().lookupType('M');
  const sample = messagesOf(fields).map((value) => ({
    value,
    bytes: type.encode(type.fromObject(forLibrary(value))).finish(),
  }));
  return fc.record({ text: fc.constant(text), samples: fc.array(sample, { minLength: 2, maxLength: 2 }) });
});

it('fills the slots of the values that protobufjs wrote', () => {
  const check = ({ text, samples }, shape) => {
    const projection = projectionOf(shape);
    const decode = decoding(open(text), projection);
    for (const { value, bytes } of samples)
      expect(snapshot(decode(bytes)[0], projection)).toEqual(expectedSnapshot(value, projection));
  };
  fc.assert(fc.property(cases, shapesOver(NAMES), check), { seed: 3, numRuns: 120 });
});

it('reads or refuses changed bytes, and fails in no other way', () => {
  const check = ({ text, samples }, changes) => {
    const read = reading(open(text));
    for (const { bytes } of samples) expect(read(mutate(bytes, changes))).toMatch(/^(\{|refused: )/);
  };
  fc.assert(fc.property(cases, mutations, check), { seed: 4, numRuns: 120 });
});
