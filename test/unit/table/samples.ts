import { parseType } from '../../../src/mapping/type-syntax.ts';
import { rowsFromObjects } from '../../../src/table/rows.ts';

const mapOf = (object) => new Map(Object.entries(object));

/** For each type, values at its edges. */
export const SCALAR_SAMPLES = {
  string: ['', 'plain', 'žluťoučký 🐎', 'a\u0000b', 'x'.repeat(300)],
  json: ['{"a":[1,null]}', '"text"'],
  boolean: [true, false],
  byte: [-127, 0, 127],
  short: [-32767, 0, 32767],
  int: [-(2 ** 31) + 1, 0, 2 ** 31 - 1],
  long: [-(2n ** 63n) + 1n, -1n, 0n, 2n ** 53n + 1n, 2n ** 63n - 1n],
  float: [-1.5, 0, Math.fround(0.1), Number.NaN, Number.POSITIVE_INFINITY],
  double: [Number.MAX_VALUE, Number.MIN_VALUE, 0.1, Number.NaN, Number.NEGATIVE_INFINITY],
  char: ['a', 'é', '\ufffe'],
  decimal: ['0', '1.0', '1.00', '-0.001', '128', '-128', '123456789012345678901234567890.123456789'],
  instant: [-1n, 0n, 1_700_000_000_123_456_789n],
  date: [-719_162, -1, 0, 20_000, 2_932_896],
  time: [0n, 1n, 86_399_999_999_999n],
  duration: [-1_500_000_001n, 0n, 2n ** 62n],
  bytes: [Buffer.alloc(0), Buffer.from([0, 255, 128])],
};

const forEachScalar = (typeOf, samplesOf) =>
  Object.fromEntries(
    Object.entries(SCALAR_SAMPLES).map(([name, values]) => [typeOf(name), samplesOf(values)]),
  );

export const ARRAY_SAMPLES = {
  ...forEachScalar(
    (name) => `${name}[]`,
    (values) => [values, [], [null, values[0]]],
  ),
  'int[][]': [[[1, 2], [], null, [3]], []],
  'string[][]': [[['a'], ['b', null]], []],
};

/** Deephaven sends these as text, unless the table has a Barrage schema. */
export const MAP_AND_UNION_SAMPLES = {
  ...forEachScalar(
    (name) => `map<string, ${name}>`,
    (values) => [
      new Map(values.map((value, index) => [`k${index}`, value])),
      new Map(),
      mapOf({ none: null }),
    ],
  ),
  ...forEachScalar(
    (name) => `union<${name}, int[]>`,
    (values) => [...values, [1, 2]],
  ),
  'union<string, double>': ['a', 1.5, '', 2],
  'union<long, boolean, string>': [1n, true, 'a', false],
  'union<string, map<string, int>>': ['a', mapOf({ b: 1 })],
  'union<map<string, int>, string>': ['a', mapOf({ b: 1 })],
  'map<string, union<string, double>>': [mapOf({ a: 'x', b: 1.5, c: null }), new Map()],
  'map<string, double[]>': [mapOf({ a: [1.5, 2], b: [] })],
  'map<string, map<string, string>>': [mapOf({ a: mapOf({ b: 'c' }), d: new Map() })],
  'map<string, int>[]': [[mapOf({ a: 1 }), new Map()], []],
  'union<string, double>[]': [['a', 1.5, null], []],
};

export const ALL_SAMPLES = { ...SCALAR_SAMPLES, ...ARRAY_SAMPLES, ...MAP_AND_UNION_SAMPLES };

/** Column headers from `{ Name: 'type' }`. */
export function headersOf(types, extra = {}) {
  return Object.entries<string>(types).map(([name, type]) => ({ name, type: parseType(type), ...extra }));
}

/** One column for each type, whose rows go round its samples, in runs of `run`, with nulls among them. */
export function sampleTable(samples, { length = 20, run = 1, nulls = true, ...extra } = {}) {
  const named = Object.entries<unknown[]>(samples).map(([type, values]) => ({
    name: `C_${type.replaceAll('[]', 's').replace(/\W+/g, '_')}`,
    type,
    values: nulls ? [...values, null] : values,
  }));
  const headers = headersOf(Object.fromEntries(named.map(({ name, type }) => [name, type])), extra);
  const objects = Array.from({ length }, (_, row) =>
    Object.fromEntries(
      named.map(({ name, values }) => [name, values[Math.floor(row / run) % values.length]]),
    ),
  );
  return { headers, objects, rows: rowsFromObjects(headers, objects) };
}

export const ENCODINGS = [
  { name: 'auto' },
  { name: 'plain' },
  ...[undefined, 8, 16, 32, 64].map((bits) => ({ name: 'dictionary', bits })),
  ...[16, 32].map((bits) => ({ name: 'run_end', bits })),
];
