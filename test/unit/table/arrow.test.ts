import { tableFromIPC } from '@uwdata/flechette';
import { describe, expect, test } from 'vitest';
import {
  decodeSchema,
  encodeExportSchema,
  encodeRows,
  encodeTableSchema,
  joinStream,
  RowsDecoder,
  splitStream,
} from '../../../src/table/arrow/index.ts';
import { Rows, rowsFromObjects, rowsToObjects } from '../../../src/table/rows.ts';
import { recordingLog } from '../../support/log.ts';
import { ALL_SAMPLES, ENCODINGS, headersOf, SCALAR_SAMPLES, sampleTable } from './samples.ts';

const EVERYTHING = { dictionary: true, runEnd: true };

const streamOf = (rows, options = {}) =>
  Buffer.concat([...joinStream(encodeRows(rows, { ...EVERYTHING, ...options }))]);
const wireTypesOf = (stream) => decodeSchema(stream).fields.map((field) => field.arrowType);
const byFlechette = (stream) => tableFromIPC(stream, { useBigInt: true, useMap: true });
const numbered = (length, objectAt) => Array.from({ length }, (_, row) => objectAt(row));

function decodeBatches(stream, headers) {
  const decoder = new RowsDecoder(headers);
  return [...splitStream(stream)].map((message) => decoder.push(message)).filter(Boolean);
}
const decode = (stream, headers) => decodeBatches(stream, headers).flatMap(rowsToObjects);

describe('round trips', () => {
  test.each([0, 1, 20])('every type, %i rows', (length) => {
    const { headers, objects, rows } = sampleTable(ALL_SAMPLES, { length });
    for (const nullMarkers of [true, false])
      expect(decode(streamOf(rows, { nullMarkers }), headers)).toEqual(objects);
  });

  test.each(ENCODINGS)('every scalar type as %j', (encoding) => {
    const { headers, objects, rows } = sampleTable(SCALAR_SAMPLES, { length: 600, run: 50, encoding });
    expect(decode(streamOf(rows), headers)).toEqual(objects);
  });

  test('every type, cut into record batches by size', () => {
    const filler = { 'bytes[][]': [[[Buffer.alloc(1_500_000)]], []] };
    const { headers, objects, rows } = sampleTable({ ...ALL_SAMPLES, ...filler });
    const batches = decodeBatches(streamOf(rows), headers.slice(0, -1));
    expect(batches.length).toBeGreaterThan(2);
    expect(batches.flatMap(rowsToObjects)).toEqual(objects.map(({ C_bytesss: _, ...rest }) => rest));
  });
});

describe('another implementation reads', () => {
  const { string, boolean, byte, short, int, long, float, double, duration, time } = SCALAR_SAMPLES;

  test.each(ENCODINGS)('%j', (encoding) => {
    const samples = { string, boolean, byte, short, int, long, float, double, duration, time };
    const { objects, rows } = sampleTable(samples, { length: 600, run: 50, encoding });
    expect(byFlechette(streamOf(rows, { nullMarkers: false })).toArray()).toEqual(objects);
  });

  test('nested types', () => {
    const types = [
      'string[][]',
      'map<string, string>',
      'union<string, double>',
      'map<string, union<string, double>>',
    ];
    const { objects, rows } = sampleTable(Object.fromEntries(types.map((type) => [type, ALL_SAMPLES[type]])));
    expect(byFlechette(streamOf(rows)).toArray()).toEqual(objects);
  });

  test('instants and dates', () => {
    const rows = rowsFromObjects(headersOf({ At: 'instant', Day: 'date' }), [{ At: 1_500_000_000n, Day: 2 }]);
    expect(byFlechette(streamOf(rows)).toArray()).toEqual([{ At: 1500, Day: 2 * 86_400_000 }]);
  });
});

describe('a narrow width splits the upload', () => {
  test.each([
    [
      { name: 'dictionary', bits: 8 },
      1000,
      (row) => (row % 7 ? `v${row % 400}` : null),
      'Dictionary<Int8, Utf8>',
    ],
    [{ name: 'dictionary', bits: 16 }, 40_000, String, 'Dictionary<Int16, Utf8>'],
    [
      { name: 'run_end', bits: 16 },
      70_000,
      (row) => `v${Math.floor(row / 40_000)}`,
      'RunEndEncoded<Int16, Utf8>',
    ],
  ])('%j', (encoding, length, valueAt, wireType) => {
    const headers = headersOf({ A: 'string' }, { encoding });
    const values = numbered(length, valueAt);
    const stream = streamOf(
      rowsFromObjects(
        headers,
        values.map((A) => ({ A })),
      ),
    );
    expect(wireTypesOf(stream)).toEqual([wireType]);
    expect([...byFlechette(stream).getChild('A')]).toEqual(values);
    expect(decode(stream, headers).map(({ A }) => A)).toEqual(values);
  });
});

describe('auto', () => {
  const headers = () =>
    headersOf({
      Topic: 'string',
      Partition: 'int',
      Side: 'string',
      Device: 'string',
      Id: 'string',
      Offset: 'long',
    });
  const objectAt = (row) => ({
    Topic: 't',
    Partition: row >> 9,
    Side: `s${row % 2}`,
    Device: `d${row % 200}`,
    Id: `i${row}`,
    Offset: row,
  });
  const tableOf = (length) => rowsFromObjects(headers(), numbered(length, objectAt));
  const PLAIN = ['Utf8', 'Int32', 'Utf8', 'Utf8', 'Utf8', 'Int64'];

  test('encodes what pays, and says why once', () => {
    const log = recordingLog();
    const rows = tableOf(2000);
    expect(wireTypesOf(streamOf(rows, { log }))).toEqual([
      'RunEndEncoded<Int32, Utf8>',
      'RunEndEncoded<Int32, Int32>',
      'Dictionary<Int8, Utf8>',
      'Dictionary<Int16, Utf8>',
      'Utf8',
      'Int64',
    ]);
    streamOf(rows, { log });
    expect(log.lines).toMatchObject([
      { level: 'debug', encodings: { Side: 'dictionary8 (repeated strings)' } },
    ]);
  });

  test('leaves a small upload plain', () => {
    expect(wireTypesOf(streamOf(tableOf(100)))).toEqual(PLAIN);
  });

  test.each(ENCODINGS)('%j falls back to plain on a server without encodings', (encoding) => {
    const rows = new Rows(
      headers().map((header) => ({ ...header, encoding })),
      tableOf(2000).columns,
    );
    expect(wireTypesOf(streamOf(rows, { dictionary: false, runEnd: false }))).toEqual(PLAIN);
  });
});

test.each(ENCODINGS)('no message grows with the upload, as %j', (encoding) => {
  const headers = headersOf({ A: 'string' }, { encoding });
  const rows = rowsFromObjects(
    headers,
    numbered(300, (row) => ({ A: String(row).padEnd(100_000) })),
  );
  const sizes = [...splitStream(streamOf(rows))].map(({ body }) => body.length);
  expect(Math.max(...sizes)).toBeLessThan(5 * 2 ** 20);
  expect(sizes.reduce((sum, size) => sum + size)).toBeGreaterThan(30_000_000);
});

test('pieces stay valid while other rows are encoded', () => {
  const [first, second] = [3, 5].map((run) => sampleTable(SCALAR_SAMPLES, { length: 600, run }));
  const messages = [...encodeRows(first.rows, EVERYTHING)];
  streamOf(second.rows);
  expect(decode(Buffer.concat([...joinStream(messages)]), first.headers)).toEqual(first.objects);
});

describe('the decoder', () => {
  test('matches by name, skips what is not wanted, and fills in nulls', () => {
    const { headers, objects, rows } = sampleTable(ALL_SAMPLES, { length: 600, run: 40 });
    const last = headers.at(-1);
    const decoded = decode(streamOf(rows), [last, ...headersOf({ Missing: 'int' })]);
    expect(decoded).toEqual(objects.map((object) => ({ [last.name]: object[last.name], Missing: null })));
  });

  test('reads a body at any alignment', () => {
    const { headers, objects, rows } = sampleTable(ALL_SAMPLES);
    expect(decode(Buffer.concat([Buffer.alloc(3), streamOf(rows)]).subarray(3), headers)).toEqual(objects);
  });

  test('refuses a column of another type', () => {
    const stream = streamOf(rowsFromObjects(headersOf({ A: 'int' }), []));
    expect(() => decode(stream, headersOf({ A: 'long' }))).toThrow(
      'A is long, but Deephaven sends it as Int32',
    );
  });
});

describe('schemas', () => {
  test('a table schema names the Java types', () => {
    const { fields } = decodeSchema(encodeTableSchema(headersOf({ A: 'decimal', B: 'instant[]' })));
    expect(fields.map(({ metadata }) => metadata.get('deephaven:type'))).toEqual([
      'java.math.BigDecimal',
      'java.time.Instant[]',
    ]);
  });

  test('an export schema exists only where a column needs it', () => {
    expect(encodeExportSchema(headersOf({ A: 'string', B: 'int[]' }))).toBeUndefined();
    expect(wireTypesOf(encodeExportSchema(headersOf({ A: 'map<string, int>[]' })))).toEqual([
      'List<Map<Struct<Utf8, Int32>>>',
    ]);
    expect(wireTypesOf(encodeExportSchema(headersOf({ A: 'string' }, { export: 'run_end' })))).toEqual([
      'RunEndEncoded<Int32, Utf8>',
    ]);
  });
});
