import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { Deephaven } from '../../../src/deephaven/client.ts';
import { createInputTable } from '../../../src/deephaven/create.ts';
import { deephavenOptions } from '../../../src/deephaven/options.ts';
import { javaTypeOf } from '../../../src/table/arrow/index.ts';
import { rowsFromObjects, rowsToObjects } from '../../../src/table/rows.ts';
import { sharedDeephaven } from '../../services/shared.ts';
import { eventually } from '../../support/eventually.ts';
import { recordingLog } from '../../support/log.ts';
import { uniqueName } from '../../support/names.ts';
import { type Reader, readerOf } from '../../support/reader.ts';
import { ALL_SAMPLES, ENCODINGS, headersOf, SCALAR_SAMPLES, sampleTable } from '../../unit/table/samples.ts';

let client: Deephaven;
let reader: Reader;

beforeAll(async () => {
  const server = await sharedDeephaven();
  reader = await readerOf(server);
  client = new Deephaven(deephavenOptions.parse(server.config), recordingLog());
  await client.connect();
});

afterAll(() => client.close());

const samplesWhere = (accepts) =>
  Object.fromEntries(Object.entries(ALL_SAMPLES).filter(([type]) => accepts(type)));
const appendTable = (columns) => ({ name: uniqueName(), kind: 'append' as const, keys: [], columns });

/** Deephaven keeps a decimal's trailing zeros, but does not send them. */
function asSent(value) {
  if (Array.isArray(value)) return value.map(asSent);
  if (value instanceof Map) return new Map(asSent([...value]));
  if (value?.constructor === Object) return Object.fromEntries(asSent(Object.entries(value)));
  return value === '1.0' || value === '1.00' ? '1' : value;
}

async function addTo(name, rows) {
  await client.add(name, rows);
  await eventually(async () => expect(await reader.size(name)).toBe(rows.length));
  return name;
}

async function filledTable(rows) {
  const header = appendTable(rows.headers);
  await client.createTable(header);
  return addTo(header.name, rows);
}

async function readBack(name, headers) {
  const batches = [];
  for await (const rows of client.read(name, headers)) batches.push(rowsToObjects(rows));
  return batches.flat();
}

const expectOurs = (name, headers, objects) =>
  eventually(async () => expect(await readBack(name, headers)).toEqual(asSent(objects)));
const expectTheirs = (name, objects) =>
  eventually(async () => expect(await reader.rows(name)).toEqual(asSent(objects)));

describe('every type', () => {
  test('is created, written and read back under a Barrage schema', async () => {
    const { headers, objects, rows } = sampleTable(ALL_SAMPLES);
    const name = await filledTable(rows);
    await expectOurs(name, headers, objects);
    const { columns } = await reader.schema(name);
    expect(columns.map(({ type }) => type)).toEqual(headers.map(({ type }) => javaTypeOf(type)));
  });

  test('reaches pydeephaven', async () => {
    const { objects, rows } = sampleTable(samplesWhere((type) => !type.includes('map')));
    await expectTheirs(await filledTable(rows), objects);
  });

  test('reaches pydeephaven inside a map', async () => {
    // Deephaven counts a map column's entries as its rows plus one, and pyarrow's cells lose those past that.
    // The test reader does not look up the Java type of a map's values, so decimals would be bytes.
    const inner = samplesWhere((type) => /^(?!decimal)(\w+|double\[\]|union<string, double>)$/.test(type));
    const maps = Object.entries(inner).map(([type, values]) => [
      `map<string, ${type}>`,
      [...values, null].map((value) => new Map([['k', value]])),
    ]);
    const { objects, rows } = sampleTable(Object.fromEntries(maps), { nulls: false, export: 'map' });
    await expectTheirs(await filledTable(rows), objects);
  });

  test('is read back without a Barrage schema, except unions, which give an error', async () => {
    const { headers, rows } = sampleTable(ALL_SAMPLES);
    const header = appendTable(headers);
    await client.scope.publish(header.name, (session) => createInputTable(session, header));
    await addTo(header.name, rows);
    const simple = headers.filter(({ name }) => !/map|union/.test(name));
    await expectOurs(header.name, simple, rowsToObjects(rows.select(simple.map(({ name }) => name))));
    const unions = headers.filter(({ name }) => !/map/.test(name));
    await expect(readBack(header.name, unions)).rejects.toThrow(/only through a BarrageSchema/);
  });
});

test('scripts see maps, unions and decimals as Java objects', async () => {
  const headers = headersOf({
    M: 'map<string, union<string, double>>',
    B: 'map<string, boolean>',
    U: 'union<boolean, instant>',
    D: 'decimal',
  });
  const name = await filledTable(
    rowsFromObjects(headers, [{ M: { a: 'x', b: 1.5 }, B: { on: true }, U: true, D: '1.50' }]),
  );
  await reader.script(`${name}_text = ${name}.view(["Text = \`\` + M + B + U + D"])`);
  // The server itself turns the booleans of a map into bytes.
  await expectTheirs(`${name}_text`, [{ Text: '{a=x, b=1.5}{on=1}true1.50' }]);
});

describe('encodings', () => {
  test.each(ENCODINGS)('every scalar type uploads as %j', async (encoding) => {
    const { objects, rows } = sampleTable(SCALAR_SAMPLES, { length: 600, run: 50, encoding });
    await expectTheirs(await filledTable(rows), objects);
  });

  test.each(ENCODINGS.filter(({ name }) => name !== 'plain'))(
    'a column of nothing but nulls uploads as %j',
    async (encoding) => {
      const { objects, rows } = sampleTable({ string: [], long: [] }, { length: 600, encoding });
      await expectTheirs(await filledTable(rows), objects);
    },
  );

  test('an upload that outgrows its narrow widths arrives whole', async () => {
    const headers = [
      ...headersOf({ Name: 'string', Level: 'long' }, { encoding: { name: 'dictionary', bits: 8 } }),
      ...headersOf({ Run: 'int' }, { encoding: { name: 'run_end', bits: 16 } }),
      ...headersOf({ Auto: 'string', Tags: 'union<string, int[]>' }),
    ];
    const objects = Array.from({ length: 40_000 }, (_, row) => ({
      Name: `n${row < 2000 ? row : 0}`,
      Level: row % 9 ? BigInt(row >> 8) : null,
      Run: 7,
      Auto: `a${row % 300}`,
      Tags: row % 3 ? 't' : [row],
    }));
    await expectOurs(await filledTable(rowsFromObjects(headers, objects)), headers, objects);
  });

  test.each([
    ['dictionary', /^dictionary<.*indices=int32/],
    ['run_end', /^run_end_encoded<run_ends: int32/],
  ])('subscribers receive export: %s', async (encoding, arrowType) => {
    const { headers, objects, rows } = sampleTable(SCALAR_SAMPLES, { run: 2, export: encoding });
    const name = await filledTable(rows);
    for (const column of (await reader.schema(name)).columns) expect(column.arrowType).toMatch(arrowType);
    await expectOurs(name, headers, objects);
    await expectTheirs(name, objects);
  });
});
