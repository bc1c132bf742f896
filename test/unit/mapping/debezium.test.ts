import { createHash } from 'node:crypto';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import avro from 'avsc';
import { describe, expect, onTestFinished, test } from 'vitest';
import { MessageDecoder } from '../../../src/mapping/message-decoder.ts';
import { tableHeader } from '../../../src/mapping/spec.ts';
import { Batch } from '../../../src/table/batch.ts';
import { KeyedState } from '../../../src/table/keyed/state.ts';
import { rowsFromObjects, rowsToObjects } from '../../../src/table/rows.ts';
import { mapAll, run, specOf, testCases } from './support.ts';

const json = JSON.stringify;
const UNAVAILABLE = '__debezium_unavailable_value';
const BYTES = Buffer.from(UNAVAILABLE);
const UUID = 'b68a35a7-17ad-35b3-af2a-ae46edb4545a';
const event = (op, before, after, headers = {}) => ({
  key: json({ id: (after ?? before).id }),
  value: json({ before, after, source: { lsn: 5 }, op, ts_ms: 1 }),
  headers,
});
const insert = (row) => event('c', null, row);
const update = (row) => event('u', null, row);
const keyed = (columns) => ({ envelope: 'debezium', keys: ['id'], columns: { id: 'int', ...columns } });

describe('the placeholder for an unchanged value', () => {
  const hstore = { [UNAVAILABLE]: UNAVAILABLE };
  const forms = [
    ['text', 'long', UNAVAILABLE, ['string', 'json', 'union<int, string>']],
    ['a numeric as text', '1.5', UNAVAILABLE, ['decimal']],
    ['bytes in base64', 'AP8=', BYTES.toString('base64'), ['bytes', 'string', 'json']],
    ['bytes in hex', '00ff', BYTES.toString('hex'), ['string']],
    ['text[]', ['a'], [UNAVAILABLE], ['string[]', 'json']],
    ['bytea[]', ['AP8='], [BYTES.toString('base64')], ['bytes[]', 'json']],
    ['uuid[]', ['0'], [UUID], ['string[]', 'json']],
    ['integer[]', [1], [...BYTES], ['int[]', 'long[]', 'json']],
    ['an hstore as text', '{"a":"b"}', json(hstore), ['string', 'json']],
    ['an hstore as a map', { a: 'b' }, hstore, ['map<string, string>', 'json']],
    ['a member of an hstore', { a: '7' }, hstore, [{ type: 'int', from: 'value.v.a', default: 0 }]],
    ['an element of integer[]', [1], [...BYTES], [{ type: 'int', from: 'value.v[0]' }]],
    ['an element of text[]', ['a', 'b'], [UNAVAILABLE], [{ type: 'string', from: 'value.v[1]' }]],
    ['a path through the envelope', 'long', UNAVAILABLE, [{ type: 'string', from: 'envelope.after.v' }]],
  ];
  test.each(forms)('%s', (_name, value, placeholder, types) => {
    for (const v of types) {
      const config = keyed({ n: 'int', v });
      const kept = run(config, [insert({ id: 1, n: 1, v: value }), update({ id: 1, n: 2, v: placeholder })]);
      expect(kept).toEqual(run(config, [insert({ id: 1, n: 2, v: value })]));
      expect(kept.rows[0].v).not.toBeNull();
    }
  });

  test("the UUID is the one that Java derives from the placeholder's bytes", () => {
    const digest = createHash('md5').update(BYTES).digest();
    digest[6] = (digest[6] & 0x0f) | 0x30;
    digest[8] = (digest[8] & 0x3f) | 0x80;
    expect(digest.toString('hex')).toBe(UUID.replaceAll('-', ''));
  });

  test('arrays and maps in Avro', () => {
    const arrayOf = (items) => ({ type: 'array', items });
    const record = (name, fields) => ({
      type: 'record',
      name,
      fields: Object.entries(fields).map(([field, type]) => ({ name: field, type })),
    });
    const days = arrayOf({ type: 'int', 'connect.name': 'io.debezium.time.Date' });
    const row = { id: 'int', days, blobs: arrayOf('bytes'), pairs: { type: 'map', values: 'string' } };
    const schema = record('Envelope', { op: 'string', after: record('Value', row) });
    const folder = mkdtempSync(join(tmpdir(), 'mapping-'));
    onTestFinished(() => rmSync(folder, { recursive: true }));
    writeFileSync(join(folder, 'value.avsc'), json(schema));
    const type = avro.Type.forSchema(schema);
    const first = type.toBuffer({
      op: 'c',
      after: { id: 1, days: [1], blobs: [Buffer.of(1)], pairs: { a: 'b' } },
    });
    const second = type.toBuffer({
      op: 'u',
      after: { id: 1, days: [...BYTES], blobs: [BYTES], pairs: hstore },
    });
    for (const columns of [
      { days: 'date[]', blobs: 'bytes[]', pairs: 'map<string, string>' },
      { days: 'json', blobs: 'json', pairs: 'json' },
    ]) {
      const config = {
        ...keyed(columns),
        format: { format: 'avro', schema_file: join(folder, 'value.avsc') },
      };
      const expected = run(config, [first]);
      expect(expected.rows).toHaveLength(1);
      expect(run(config, [first, second])).toEqual(expected);
    }
  });

  testCases({
    'values that only resemble it are stored': {
      config: keyed({ one: 'string', many: 'string[]', counts: 'int[]' }),
      messages: [update({ id: 1, one: UUID, many: [UNAVAILABLE, 'a'], counts: [...BYTES].with(9, 0) })],
      rows: [{ id: 1, one: UUID, many: [UNAVAILABLE, 'a'], counts: [...BYTES].with(9, 0) }],
    },
    'it is never exploded into rows': {
      config: {
        ...keyed({ Tag: { type: 'string', from: 'item' } }),
        keys: ['id', 'Tag'],
        explode: 'value.tags',
      },
      messages: [update({ id: 1, tags: [UNAVAILABLE] })],
      refused: [/value.tags is Debezium's placeholder.*REPLICA IDENTITY FULL/],
    },
  });
});

/** Writes batches as a pipeline does, which reads the table back when a batch first keeps values. */
function tableFor(config) {
  const spec = specOf(config);
  const header = tableHeader(spec);
  const decoder = new MessageDecoder([spec]);
  const batch = new Batch(header);
  const rows = new Map();
  const keyOf = (row) => header.keys.map((key) => row[key]).join();
  let state: KeyedState | undefined;
  const table = {
    missing: 0,
    rows: () => [...rows.values()].sort((left, right) => keyOf(left).localeCompare(keyOf(right))),
    write(...messages) {
      batch.clear();
      expect(mapAll(decoder, [batch], messages)).toEqual([[]]);
      if (batch.keepsValues && !state) {
        state = new KeyedState(header);
        state.load(rowsFromObjects(header.columns, rows.values()));
      }
      const { adds, deletes, missingValues } = batch.reduce(state);
      for (const row of rowsToObjects(adds)) rows.set(keyOf(row), row);
      for (const row of rowsToObjects(deletes)) rows.delete(keyOf(row));
      table.missing += missingValues;
      return table;
    },
  };
  return table;
}

/** Every way to cut the messages into batches. */
function* batchings(messages) {
  for (let cuts = 0; cuts < 2 ** (messages.length - 1); cuts++) {
    const batches = [[]];
    for (const [index, message] of messages.entries()) {
      batches.at(-1).push(message);
      if (cuts & (1 << index)) batches.push([]);
    }
    yield batches;
  }
}

describe('a changed primary key', () => {
  const config = keyed({ n: 'int', body: 'string', tags: 'string[]' });
  const row = (id, n, body = UNAVAILABLE, tags = [body]) => ({ id, n, body, tags });
  const leave = (from, to) => event('d', { id: from }, null, { '__debezium.newkey': json({ id: to }) });
  const arrive = (from, after) => event('c', null, after, { '__debezium.oldkey': json({ id: from }) });
  const tombstone = { key: '{"id":1}', value: null };
  const first = insert(row(1, 1, 'a'));

  test.each([
    ['in order', [first, leave(1, 2), tombstone, arrive(1, row(2, 2))], [row(2, 2, 'a')]],
    ['with the create first', [first, arrive(1, row(2, 2)), leave(1, 2), tombstone], [row(2, 2, 'a')]],
    [
      'while the old key still has updates to come',
      [first, arrive(1, row(2, 3)), update(row(1, 2, 'b')), leave(1, 2)],
      [row(2, 3, 'b')],
    ],
    [
      'with the new key updated before the delete comes',
      [
        first,
        arrive(1, row(2, 2)),
        update(row(1, 2, 'b')),
        update(row(2, 3, 'c', [UNAVAILABLE])),
        leave(1, 2),
      ],
      [row(2, 3, 'c', ['b'])],
    ],
    [
      'with the new key deleted before the old one',
      [first, arrive(1, row(2, 2)), event('d', { id: 2 }, null), leave(1, 2)],
      [],
    ],
    [
      'with the old key taken again before the create comes',
      [first, leave(1, 2), insert(row(1, 5, 'other')), arrive(1, row(2, 2))],
      [row(1, 5, 'other'), row(2, 2, 'a')],
    ],
    [
      'twice, and back',
      [first, leave(1, 2), arrive(1, row(2, 2)), leave(2, 1), arrive(2, row(1, 3))],
      [row(1, 3, 'a')],
    ],
    [
      'delivered twice',
      [
        first,
        leave(1, 2),
        arrive(1, row(2, 2)),
        insert(row(1, 5, 'other')),
        leave(1, 2),
        arrive(1, row(2, 2)),
      ],
      [row(2, 2, 'a')],
    ],
    ['as one update', [first, event('u', { id: 1 }, row(2, 2))], [row(2, 2, 'a')]],
  ])('carries the large columns over %s', (_name, messages, expected) => {
    for (const batches of batchings(messages)) {
      const table = tableFor(config);
      for (const batch of batches) table.write(...batch);
      expect({ rows: table.rows(), missing: table.missing }).toEqual({ rows: expected, missing: 0 });
    }
  });

  test("a create that overtakes the old key's whole history is filled in later", () => {
    const early = tableFor(config).write(arrive(1, row(2, 2)));
    expect([early.rows(), early.missing]).toEqual([[row(2, 2, null, null)], 2]);
    expect(early.write(first).write(leave(1, 2)).rows()).toEqual([row(2, 2, 'a')]);
    const together = tableFor(config).write(arrive(1, row(2, 2)), first, leave(1, 2));
    expect([together.rows(), together.missing]).toEqual([[row(2, 2, 'a')], 0]);
  });

  test('a waiting create survives the removal of many deleted keys', () => {
    const others = Array.from({ length: 20_000 }, (_, index) => 10 + index);
    const table = tableFor(config).write(...others.map((id) => insert(row(id, 0, 'x'))));
    table.write(arrive(1, row(2, 2))).write(...others.map((id) => event('d', { id }, null)));
    expect(table.write(first, leave(1, 2)).rows()).toEqual([row(2, 2, 'a')]);
  });

  test('the key may have several parts, come from the Kafka key, and be wrapped in its header', () => {
    const table = tableFor({
      envelope: 'debezium',
      key: 'json',
      keys: ['Topic', 'id', 'region'],
      columns: {
        Topic: { type: 'string', from: 'topic' },
        id: { type: 'long', from: 'key.id' },
        region: 'string',
        body: 'string',
      },
    });
    const wrapped = (id, region) => json({ schema: { type: 'struct' }, payload: { id, region } });
    table.write(insert({ id: 1, region: 'eu', body: 'a' }), insert({ id: 1, region: 'us', body: 'b' }));
    table.write(event('d', { id: 1, region: 'us' }, null, { '__debezium.newkey': wrapped(2, 'eu') }));
    table.write(
      event('c', null, { id: 2, region: 'eu', body: UNAVAILABLE }, { '__debezium.oldkey': wrapped(1, 'us') }),
    );
    expect(table.rows().map(({ id, body }) => [id, body])).toEqual([
      [1n, 'a'],
      [2n, 'b'],
    ]);
  });

  test('the key may be the Kafka key as text', () => {
    const table = tableFor(keyed({ id: { type: 'string', from: 'key' }, body: 'string' }));
    table
      .write(first)
      .write(leave(1, 2))
      .write(arrive(1, row(2, 2)));
    expect(table.rows()).toEqual([{ id: '{"id":2}', body: 'a' }]);
  });

  test.each(['Struct{id=1}', '{"id":"x"}', '{}', ''])(
    'an unusable header, %j, loses only the values',
    (text) => {
      const table = tableFor(config).write(
        first,
        event('d', { id: 1 }, null, { '__debezium.newkey': text }),
        event('c', null, row(2, 2), { '__debezium.oldkey': text }),
      );
      expect([table.rows(), table.missing]).toEqual([[row(2, 2, null, null)], 2]);
    },
  );

  test('only the latest deleted rows wait for their creates', () => {
    const table = tableFor(keyed({ body: 'string' }));
    const large = (id) => String(id).padEnd(12 * 2 ** 20);
    for (let id = 1; id <= 7; id++) table.write(insert({ id, body: large(id) }), leave(id, 10 + id));
    table.write(...[1, 7].map((id) => arrive(id, { id: 10 + id, body: UNAVAILABLE })));
    expect([table.rows().map(({ body }) => body?.[0]), table.missing]).toEqual([[undefined, '7'], 1]);
  });

  test('a placeholder with no earlier value is counted, and a field that a merge lacks is not', () => {
    const table = tableFor({ ...config, update: 'merge' });
    expect(table.write(update({ id: 1, n: 1 })).missing).toBe(0);
    expect(table.write(update({ id: 2, body: UNAVAILABLE })).missing).toBe(1);
  });

  test('an ordinary delete needs no copy of the table', () => {
    const spec = specOf(config);
    const decoder = new MessageDecoder([spec]);
    const batch = new Batch(tableHeader(spec));
    mapAll(decoder, [batch], [event('d', { id: 1 }, null)]);
    expect([batch.length, batch.keepsValues]).toEqual([1, false]);
  });
});

describe("Debezium's own records", () => {
  const records = [
    { status: 'BEGIN', id: '571:53195829', event_count: null, data_collections: null, ts_ms: 1 },
    { status: 'END', id: '571:53195832', event_count: 1, data_collections: [{ event_count: 1 }], ts_ms: 1 },
    { ts_ms: 1 },
    { source: { db: 'shop' }, ts_ms: 1, databaseName: 'shop', ddl: 'DROP TABLE t', tableChanges: [] },
    { source: { db: 'shop' }, ts_ms: 1, databaseName: 'shop', ddl: null, tableChanges: [] },
  ];
  const messages = records.flatMap((payload) => [json(payload), json({ schema: {}, payload })]);
  const columns = { id: 'string', status: 'string', ts_ms: 'long' };
  testCases({
    'are skipped by a keyed table': { config: keyed(columns), messages },
    'are skipped by an append table': { config: { envelope: 'debezium', columns }, messages },
    'a flattened row with some of their fields is a row': {
      config: { envelope: 'debezium', columns },
      messages: [json({ id: 'a', status: 'END', ts_ms: 1, source: 'web', ddl: 'x' })],
      rows: [{ id: 'a', status: 'END', ts_ms: 1n }],
    },
    'where only the time is mapped, the topic tells a heartbeat': {
      config: { envelope: 'debezium', columns: { ts_ms: 'long' } },
      messages: [{ topic: '__debezium-heartbeat.shop', value: '{"ts_ms":1}' }, '{"id":1,"ts_ms":2}'],
      rows: [{ ts_ms: 2n }],
    },
  });
});
