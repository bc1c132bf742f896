import fc from 'fast-check';
import { expect, it } from 'vitest';
import { BadMessage } from '../../../src/core/errors.ts';
import { Projection } from '../../../src/core/slots.ts';
import { TypedValue } from '../../../src/formats/values.ts';
import { projectionOf } from '../formats/slot-oracle.ts';
import { avroFiles, decoding, oracle, reading } from './harness.ts';
import { expectedSnapshot, mutate, mutations, shapesOver, snapshot } from './slots.ts';

const NAMES = ['a', 'b', 'c', 'd'];
const names = fc.constantFrom(...NAMES);
const EDGES = [2n ** 53n - 1n, 2n ** 53n, -(2n ** 53n), -4503599627370497n, 2n ** 63n - 1n, -(2n ** 63n)];
const SCALARS = {
  null: fc.constant(null),
  boolean: fc.boolean(),
  int: fc.integer(),
  long: fc.oneof(
    fc.constantFrom(...EDGES),
    fc.tuple(fc.bigInt(EDGES[5], EDGES[4]), fc.bigInt(0n, 63n)).map(([n, by]) => n >> by),
  ),
  float: fc.float(),
  double: fc.double(),
  string: fc.oneof(fc.string(), fc.string({ unit: 'binary' })),
  bytes: fc.uint8Array().map((bytes) => Buffer.from(bytes)),
  enum: names,
  fixed: fc.constant(Buffer.from('xyz')),
};

const schemas = fc.letrec((tie) => ({
  any: fc.oneof({ maxDepth: 3 }, tie('scalar'), tie('plain'), tie('union')),
  scalar: fc.constantFrom(...Object.keys(SCALARS)).map((type) => ({ type, symbols: NAMES, size: 3 })),
  plain: fc.oneof(
    { maxDepth: 3 },
    tie('scalar'),
    tie('record'),
    fc.record({ type: fc.constant('array'), items: tie('any') }),
    fc.record({ type: fc.constant('map'), values: tie('any') }),
  ),
  record: fc.record({
    type: fc.constant('record'),
    fields: fc.uniqueArray(fc.record({ name: names, type: tie('any') }), {
      selector: ({ name }) => name,
      maxLength: 4,
    }),
  }),
  union: fc.uniqueArray(fc.oneof(fc.constant({ type: 'null' }), tie('plain')), {
    selector: ({ type }) => type,
    minLength: 1,
    maxLength: 3,
  }),
}));

function withNames(schema) {
  let count = 0;
  const name = (_, part) =>
    /^(record|enum|fixed)$/.test(part?.type) ? { ...part, name: `T${count++}` } : part;
  return JSON.parse(JSON.stringify(schema), name);
}

function valuesOf(type) {
  if (type.types) {
    const wrapped = (branch) => valuesOf(branch).map((value) => (value === null ? null : branch.wrap(value)));
    return fc.oneof(...type.types.map(wrapped));
  }
  if (type.fields)
    return fc.record(Object.fromEntries(type.fields.map((field) => [field.name, valuesOf(field.type)])));
  if (type.itemsType) return fc.array(valuesOf(type.itemsType), { maxLength: 3 });
  if (type.valuesType) return fc.dictionary(names, valuesOf(type.valuesType), { maxKeys: 3 });
  return SCALARS[type.typeName] ?? SCALARS.long;
}

function plain(type, value) {
  if (type.types) return value === null ? null : plain(value.constructor.type, value.unwrap());
  if (type.fields)
    return new Map(type.fields.map((field) => [field.name, plain(field.type, value[field.name])]));
  if (type.itemsType) return value.map((item) => plain(type.itemsType, item));
  if (type.valuesType)
    return new Map(Object.entries(value).map(([key, item]) => [key, plain(type.valuesType, item)]));
  return type.typeName === 'float' ? new TypedValue(value, { is: 'float32' }) : value;
}

const cases = fc.oneof({ weight: 4, arbitrary: schemas.record }, schemas.any).chain((unnamed) => {
  const schema = withNames(unnamed);
  const type = oracle(schema, { wrapUnions: true });
  const payloads = fc.array(
    valuesOf(type).map((value) => type.toBuffer(value)),
    { minLength: 3, maxLength: 3 },
  );
  return fc.record({ schema: fc.constant(schema), payloads });
});

it('fills the same slots as the values that avsc reads', () => {
  const check = ({ schema, payloads }, shape) => {
    const type = oracle(schema, { wrapUnions: true });
    const projection = projectionOf(shape);
    const decode = decoding(avroFiles([schema]), projection);
    for (const bytes of payloads) {
      expect(snapshot(decode(bytes)[0], projection)).toEqual(
        expectedSnapshot(plain(type, type.fromBuffer(bytes)), projection),
      );
    }
  };
  fc.assert(fc.property(cases, shapesOver(NAMES), check), { seed: 1, numRuns: 200 });
});

it('refuses changed bytes, or reads them as avsc does', () => {
  const outcomes = { read: 0, refused: 0 };
  const check = ({ schema, payloads }, changes) => {
    const type = oracle(schema, { wrapUnions: true });
    const format = avroFiles([schema]);
    const read = reading(format);
    for (const bytes of payloads.map((payload) => mutate(payload, changes))) {
      const json = read(bytes);
      if (json.startsWith('refused')) {
        outcomes.refused++;
        // Skipping checks less than reading, and must fail in no other way.
        expect(
          failureOf(() => decoding(format, new Projection())(bytes)) ?? new BadMessage(''),
        ).toBeInstanceOf(BadMessage);
      } else {
        outcomes.read++;
        expect(JSON.parse(read(type.toBuffer(type.fromBuffer(bytes))))).toEqual(JSON.parse(json));
      }
    }
  };
  fc.assert(fc.property(cases, mutations, check), { seed: 2, numRuns: 200 });
  expect(Math.min(outcomes.read, outcomes.refused)).toBeGreaterThan(20);
});

function failureOf(action) {
  try {
    action();
  } catch (error) {
    return error;
  }
}
