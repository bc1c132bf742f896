import { expect, onTestFinished, test } from 'vitest';
import { sharedRegistry } from '../services/shared.ts';
import { runCommand } from '../support/bridge.ts';
import { eventually } from '../support/eventually.ts';
import { produce } from '../support/kafka.ts';
import { pipelineOn } from '../support/pipelines.ts';
import { startProxy } from '../support/proxy.ts';
import { encode, framed, record } from '../unit/avro/harness.ts';

const mapOf = (object) => new Map(Object.entries(object));
/** A table that Kafka feeds may also have columns for each row's position. */
const hasRows = (feed, rows) =>
  eventually(async () => expect(await feed.reader.rows(feed.name)).toMatchObject(rows));

/** The type, the JSON that is sent, and what pydeephaven reads. */
const CELLS = [
  ['string', '"žluť 🐎"', 'žluť 🐎'],
  ['boolean', '"OFF"', false],
  ['byte', '-127', -127],
  ['short', '32767', 32767],
  ['int', '12.0', 12],
  ['long', '9007199254740993', 9007199254740993n],
  ['float', '1.5', 1.5],
  ['double', '"0042.50"', 42.5],
  ['char', '"é"', 'é'],
  ['decimal', '12345678901234567890.123', '12345678901234567890.123'],
  ['instant', '"2024-03-05T12:00:00.123456789Z"', 1709640000123456789n],
  ['date', '"2024-03-05"', 19787],
  ['time', '"00:00:01.5"', 1_500_000_000n],
  ['duration', '"250ms"', 250_000_000n],
  ['bytes', '"ab"', Buffer.from('ab')],
  ['json', '{"a":[1,null]}', '{"a":[1,null]}'],
  ['long[]', '[1,null]', [1n, null]],
  ['string[]', '["a",null]', ['a', null]],
  ['union<string, double>', '1.5', 1.5],
  ['map<string, string>', '{"a":"x","b":null}', mapOf({ a: 'x', b: null })],
  ['map<string, int>', '{"a":1,"b":2}', mapOf({ a: 1, b: 2 })],
  ['map<string, union<string, double>>', '{"a":"x","b":1.5}', mapOf({ a: 'x', b: 1.5 })],
].map(([type, sent, read], index) => ({ name: `c${index}`, type, sent, read }));

const byName = (pick) => Object.fromEntries(CELLS.map((cell) => [cell.name, pick(cell)]));

test.each(['kafka', 'mqtt'] as const)(
  'every type from %s reaches pydeephaven, with nulls, and again after a restore',
  async (broker) => {
    const feed = await pipelineOn(broker);
    const members = CELLS.map(({ name, sent }) => `"${name}":${sent}`);
    await feed.publish([`{"n":1,${members}}`, { n: 1, ...byName(() => null) }, { n: 1 }]);
    const columns = {
      ...byName(({ type }) => (type.startsWith('map') ? { type, export: 'map' } : type)),
      n: { type: 'int', export: 'run_end' },
    };
    await feed.start({ columns: { ...columns, c0: { type: 'string', export: 'dictionary' } } });

    const empty = { n: 1, ...byName(({ read }) => (read instanceof Map ? new Map() : null)) };
    const rows = [{ n: 1, ...byName(({ read }) => read) }, empty, empty];
    await hasRows(feed, rows);
    await feed.reader.script(`del ${feed.name}`);
    await hasRows(feed, rows);
    const sent = (await feed.reader.schema(feed.name)).columns.map(
      (column) => `${column.name}: ${column.arrowType}`,
    );
    expect(sent.join('\n')).toMatch(/^c0: dictionary.*^n: run_end/ms);
  },
);

test('Avro gives the columns, outlasts a registry outage, and sets an unknown id aside', async () => {
  const [feed, registry] = await Promise.all([pipelineOn('kafka'), sharedRegistry()]);
  const older = record('Order', { n: 'int', to: record('Address', { city: 'string' }) });
  const newer = record('Order', {
    n: 'long',
    to: record('Address', { city: 'string' }),
    unit: { field: { type: 'string', default: 'kg' } },
  });
  const olderId = await registry.register(`${feed.name}-value`, older);
  const newerId = await registry.register(`${feed.name}-value`, newer);
  const proxy = await startProxy(registry.port);
  onTestFinished(() => proxy.close());
  const url = registry.url.replace(`:${registry.port}`, `:${proxy.port}`);

  await feed.publish([framed(newerId, encode(newer, { n: 1, to: { city: 'Oslo' }, unit: 'g' }))]);
  const bridge = await feed.start({ value: { format: 'avro', registry: { url } }, columns: undefined });
  await feed.holds([1n]);

  proxy.refuse();
  const body = encode(older, { n: 2, to: { city: 'Brno' } });
  await feed.publish([framed(999_999, body), framed(olderId, body)]);
  await bridge.waitForLog((line) => line.level !== 'info' && /registry/i.test(line.message));
  expect(await feed.column()).toEqual([1n]);
  proxy.refuse(false);
  await hasRows(feed, [
    { n: 1n, to_city: 'Oslo', unit: 'g' },
    { n: 2n, to_city: 'Brno', unit: 'kg' },
  ]);
  const { stdout } = await runCommand(['dead-letters', 'list', bridge.file, '--json']);
  expect(stdout.trim().split('\n')).toEqual([expect.stringContaining('no schema with id 999999')]);
});

test('Protobuf from the registry gives the columns, with exact 64-bit values', async () => {
  const [feed, registry] = await Promise.all([pipelineOn('kafka'), sharedRegistry()]);
  const schema =
    'syntax = "proto3"; message Row { int64 n = 1; repeated string tags = 2; optional int32 v = 3; }';
  const id = await registry.register(`${feed.name}-value`, schema, { schemaType: 'PROTOBUF' });
  await feed.publish(
    ['00088180808080808010120161', '001805'].map((hex) => framed(id, Buffer.from(hex, 'hex'))),
  );
  await feed.start({ value: { format: 'protobuf', registry: { url: registry.url } }, columns: undefined });
  await hasRows(feed, [
    { n: 2n ** 53n + 1n, tags: ['a'], v: null },
    { n: 0n, tags: [], v: 5 },
  ]);
});

test("Debezium's unavailable value keeps what was there before the bridge restarted", async () => {
  const feed = await pipelineOn('kafka');
  const pipeline = {
    value: { envelope: 'debezium' },
    table: { kind: 'keyed', keys: ['id'] },
    columns: { id: 'int', n: 'int', text: 'string', tags: 'map<string, int>' },
  };
  const change = (op, after) =>
    produce(feed.server, feed.name, [{ value: { op, before: null, after: { id: 7, ...after } } }]);
  await change('c', { n: 1, text: 'long', tags: { a: 1 } });
  const first = await feed.start(pipeline);
  await feed.holds([1]);
  await first.stop();

  const unavailable = '__debezium_unavailable_value';
  await change('u', { n: 2, text: unavailable, tags: unavailable });
  await feed.start(pipeline, first.state);
  await hasRows(feed, [{ id: 7, n: 2, text: 'long', tags: '{a=1}' }]);
});
