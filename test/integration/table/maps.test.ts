import { beforeAll, expect, test, vi } from 'vitest';
import { rowsFromObjects } from '../../../src/table/rows.ts';
import { sharedDeephaven } from '../../services/shared.ts';
import { eventually } from '../../support/eventually.ts';
import { uniqueName } from '../../support/names.ts';
import { readerOf } from '../../support/reader.ts';
import { headersOf } from '../../unit/table/samples.ts';
import { connected } from '../deephaven/fixture.ts';

let server: Awaited<ReturnType<typeof sharedDeephaven>>;
let reader: Awaited<ReturnType<typeof readerOf>>;
beforeAll(async () => {
  server = await sharedDeephaven();
  reader = await readerOf(server);
});

const mapOf = (object) => new Map(Object.entries(object));
const TAGS = headersOf({ Tags: 'map<string, int>' });
const EXPORTED_TAGS = headersOf({ Tags: 'map<string, int>' }, { export: 'map' });
/** More entries than rows, which is when pyarrow's cells lose some. */
const CROWDED = [mapOf({ a: 1, b: 2, c: 3, d: 4, e: 5 }), mapOf({ f: 6 }), new Map(), null];

async function tableWith(client, columns) {
  const name = uniqueName();
  await client.createTable({ name, kind: 'append', keys: [], columns });
  return name;
}

const addTags = (client, name, columns, values) =>
  client.add(
    name,
    rowsFromObjects(
      columns,
      values.map((Tags) => ({ Tags })),
    ),
  );
const expectTags = (name, values) =>
  eventually(async () => expect((await reader.columns(name)).Tags).toEqual(values));

test('by default pydeephaven gets every entry and null, while scripts and the bridge get maps', async () => {
  const client = await connected(server.config);
  const name = await tableWith(client, TAGS);
  await addTags(client, name, TAGS, CROWDED);
  await expectTags(name, ['{a=1, b=2, c=3, d=4, e=5}', '{f=6}', '{}', null]);
  await reader.script(`${name}_sizes = ${name}.view("Tags = isNull(Tags) ? -1 : Tags.size()")`);
  await expectTags(`${name}_sizes`, [5, 1, 0, -1]);
  expect(await client.readObjects(name, TAGS)).toEqual(CROWDED.map((Tags) => ({ Tags })));
  expect((await reader.tables()).filter((table) => table.startsWith('_bridge_draft'))).toEqual([]);
});

test('maps inside other types are text too, beside columns that keep their own export', async () => {
  const client = await connected(server.config);
  const columns = [
    ...headersOf({
      List: 'map<string, int>[]',
      Either: 'union<map<string, int>, string>',
      Plain: 'union<int, string>',
    }),
    ...TAGS,
    ...headersOf({ Asked: 'map<string, int>' }, { export: 'map' }),
  ];
  const name = await tableWith(client, columns);
  const map = mapOf({ a: 1 });
  const rows = [
    { List: [map, null], Either: map, Plain: 1, Tags: map, Asked: map },
    { List: null, Either: null, Plain: null, Tags: null, Asked: new Map() },
  ];
  await client.addObjects(name, columns, [rows[0], {}]);
  await eventually(async () =>
    expect(await reader.rows(name)).toEqual([
      { ...rows[0], List: ['{a=1}', null], Either: '{a=1}', Tags: '{a=1}' },
      rows[1],
    ]),
  );
  expect(await client.readObjects(name, columns)).toEqual(rows);
});

test.each([
  ['export: map', EXPORTED_TAGS],
  ['no export, as for a table of version 0.1.0', TAGS],
])('a table with Arrow maps gets an empty one for null from a config with %s', async (_, columns) => {
  const client = await connected(server.config);
  const name = await tableWith(client, EXPORTED_TAGS);
  await addTags(client, name, columns, [mapOf({ a: 1 }), null]);
  await expectTags(name, [mapOf({ a: 1 }), new Map()]);
});

test('a server that passes the probe gets Arrow maps with their nulls', async () => {
  const client = await connected(server.config);
  vi.spyOn(client, 'misstatesMaps').mockResolvedValue(false);
  const name = await tableWith(client, TAGS);
  await addTags(client, name, TAGS, CROWDED);
  expect((await reader.schema(name)).columns[0].arrowType).toMatch(/^map</);
  await eventually(async () =>
    expect(await client.readObjects(name, TAGS)).toEqual(CROWDED.map((Tags) => ({ Tags }))),
  );
});

test('maps of another value type than the config says are a fatal error to read back', async () => {
  const client = await connected(server.config);
  const name = await tableWith(client, TAGS);
  await addTags(client, name, TAGS, CROWDED);
  await expectTags(name, expect.arrayContaining(['{f=6}']));
  const error = await client
    .readObjects(name, headersOf({ Tags: 'map<string, instant>' }))
    .catch((error) => error);
  expect(error).toMatchObject({ code: 'COLUMN_UNREADABLE', retry: false });
});

test('a read that an outage interrupts leaves no view once the client has connected again', async () => {
  const client = await connected(server.config);
  const name = await tableWith(client, TAGS);
  await addTags(client, name, TAGS, CROWDED);
  await expectTags(name, ['{a=1, b=2, c=3, d=4, e=5}', '{f=6}', '{}', null]);
  const drafts = async () => (await reader.tables()).filter((table) => table.startsWith('_bridge_draft'));
  for await (const _ of client.read(name, TAGS)) {
    await client.close();
    break;
  }
  await eventually(async () => expect(await drafts()).toHaveLength(1));
  await client.connect();
  await eventually(async () => expect(await drafts()).toEqual([]));
});
