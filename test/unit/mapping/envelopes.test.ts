import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import avro from 'avsc';
import { afterAll, describe, expect, test, vi } from 'vitest';
import { columnsFromSchema } from '../../../src/mapping/from-schema.ts';
import { nanos, run, specOf, testCases } from './support.ts';

const json = JSON.stringify;
const struct = (fields: object) => ({
  type: 'struct',
  fields: Object.entries(fields).map(([field, schema]) => ({ field, ...schema })),
});
const DECIMAL = { type: 'bytes', name: 'org.apache.kafka.connect.data.Decimal', parameters: { scale: '2' } };
const debeziumTime = (name: string) => ({ type: 'int64', name: `io.debezium.time.${name}` });
const NOON = nanos('2024-03-05T12:00:00Z');

describe('connect', () => {
  testCases({
    'with and without the wrapper': {
      config: { envelope: 'connect', columns: { v: 'int' } },
      messages: [
        '{"schema":{"type":"struct"},"payload":{"v":8}}',
        '{"payload":{"v":8},"schema":null}',
        '{"v":8}',
        '{"v":8,"payload":{"v":9}}',
      ],
      rows: Array(4).fill({ v: 8 }),
    },
    'decimals and bytes, at any depth': {
      config: {
        envelope: 'connect',
        columns: {
          amt: 'decimal',
          near: { type: 'double', from: 'value.amt' },
          raw: 'bytes',
          all: 'decimal[]',
        },
      },
      messages: [
        json({
          schema: struct({ amt: DECIMAL, raw: { type: 'bytes' }, all: { type: 'array', items: DECIMAL } }),
          payload: { amt: '+y4=', raw: 'AP8=', all: ['AQ==', null] },
        }),
        json({ schema: struct({ amt: DECIMAL }), payload: { amt: 1.25 } }),
        json({ amt: '+y4=' }),
      ],
      rows: [
        { amt: '-12.34', near: -12.34, raw: Buffer.of(0, 255), all: ['0.01', null] },
        { amt: '1.25', near: 1.25, raw: null, all: null },
      ],
      refused: [/set format: base64 and its scale/],
    },
    'a wrapped key, and a wrapped null as a tombstone': {
      config: {
        envelope: 'connect',
        key: 'json',
        keys: ['Id'],
        columns: { Id: { type: 'int', from: 'key.id' }, v: 'int' },
      },
      messages: [
        { key: '{"schema":{},"payload":{"id":7}}', value: '{"schema":null,"payload":null}' },
        { key: '{"id":8}', value: null },
      ],
      deletes: [{ Id: 7 }, { Id: 8 }],
    },
    'a schema of the wrong shape says nothing': {
      config: { envelope: 'connect', columns: { v: 'int' } },
      messages: ['{"schema":{"fields":[null,5,{"field":"v","fields":7,"items":"x"}]},"payload":{"v":8}}'],
      rows: [{ v: 8 }],
    },
  });

  test('each schema is parsed once, and applies only to its own messages', () => {
    const messages = ['Timestamp', 'MicroTimestamp'].map((name) =>
      json({ schema: struct({ at: debeziumTime(name) }), payload: { at: 1000 } }),
    );
    const parse = vi.spyOn(JSON, 'parse');
    const { rows } = run({ envelope: 'connect', columns: { at: 'instant' } }, [...messages, ...messages]);
    expect(parse.mock.calls.filter(([text]) => text.includes('struct'))).toHaveLength(2);
    parse.mockRestore();
    expect(rows.map(({ at }) => at)).toEqual([10n ** 9n, 10n ** 6n, 10n ** 9n, 10n ** 6n]);
  });
});

const event = (op: string, before: object | null, after: object | null) => ({
  before,
  after,
  source: { lsn: 5 },
  op,
});
const change = (...parts: Parameters<typeof event>) => json(event(...parts));
const people = { envelope: 'debezium', keys: ['id'], columns: { id: 'int', name: 'string' } };
const UNAVAILABLE = '__debezium_unavailable_value';

describe('debezium', () =>
  testCases({
    'snapshot, insert and update, wrapped or not or flattened': {
      config: people,
      messages: [
        change('r', null, { id: 1, name: 'a' }),
        json({ schema: struct({}), payload: event('c', null, { id: 2, name: 'b' }) }),
        change('u', { id: 1, name: 'a' }, { id: 1, name: 'c' }),
        json({ id: 3, name: 'd', op: 'x' }),
        json({ schema: {}, payload: { id: 4, name: 'e' } }),
      ],
      rows: [
        { id: 1, name: 'c' },
        { id: 2, name: 'b' },
        { id: 3, name: 'd' },
        { id: 4, name: 'e' },
      ],
    },
    'a delete, and the tombstone after it': {
      config: people,
      messages: ['{"op":"d","before":{"id":7},"after":null}', { key: '{"id":7}', value: null }],
      deletes: [{ id: 7 }],
    },
    'an append table gets the row before a delete': {
      config: {
        envelope: 'debezium',
        columns: {
          id: 'int',
          Op: { type: 'string', from: 'envelope.op' },
          Lsn: { type: 'int', from: 'envelope.source.lsn' },
        },
      },
      messages: [change('d', { id: 7 }, null), { value: null }, change('u', { id: 1 }, { id: 2 })],
      rows: [
        { id: 7, Op: 'd', Lsn: 5 },
        { id: 2, Op: 'u', Lsn: 5 },
      ],
    },
    'an update that changes the key': {
      config: people,
      messages: [
        change('u', { id: 1, name: 'a' }, { id: 2, name: 'a' }),
        change('u', null, { id: 3, name: 'b' }),
      ],
      rows: [
        { id: 2, name: 'a' },
        { id: 3, name: 'b' },
      ],
      deletes: [{ id: 1 }],
    },
    'a truncate, a logical message and an unknown op': {
      config: people,
      messages: [
        change('c', null, { id: 1 }),
        json({ op: 't', source: {} }),
        json({ op: 'm', source: {} }),
        change('zz', null, null),
      ],
      deletes: [{ id: 1 }],
      refused: [/envelope.op is "zz"/],
    },
    'where can skip truncates, and lets through a delete that shows only its key': {
      config: { ...people, where: { 'envelope.op': { not: 't' }, 'value.name': 'a' } },
      messages: [
        json({ op: 't', source: {} }),
        change('d', { id: 1 }, null),
        change('d', { id: 2, name: '' }, null),
        change('d', { id: 3, name: 'b' }, null),
      ],
      deletes: [{ id: 1 }, { id: 2 }],
    },
    "a placeholder in a deleted row's version does not stop the delete": {
      config: { envelope: 'debezium', keys: ['id'], version: 'n', columns: { id: 'int', n: 'int' } },
      messages: [change('c', null, { id: 1, n: 5 }), change('d', { id: 1, n: 0 }, null)],
      deletes: [{ id: 1 }],
    },
    'unchanged large values stay': {
      config: {
        envelope: 'debezium',
        keys: ['id'],
        columns: {
          id: 'int',
          n: 'int',
          text: 'string',
          raw: { type: 'bytes', format: 'base64' },
          tags: 'string[]',
          counts: 'int[]',
        },
      },
      messages: [
        change('c', null, { id: 1, n: 1, text: 'long', raw: 'AP8=', tags: ['a'], counts: [1] }),
        change(
          'u',
          { id: 1 },
          {
            id: 1,
            n: 2,
            text: UNAVAILABLE,
            raw: btoa(UNAVAILABLE),
            tags: [UNAVAILABLE],
            counts: [...Buffer.from(UNAVAILABLE)],
          },
        ),
      ],
      rows: [{ id: 1, n: 2, text: 'long', raw: Buffer.of(0, 255), tags: ['a'], counts: [1] }],
    },
    'times and decimals by the schema': {
      config: {
        envelope: 'debezium',
        columns: {
          day: 'date',
          at: 'instant',
          local: { type: 'instant', from: 'value.at', zone: 'Europe/Berlin' },
          ns: 'instant',
          clock: 'time',
          any: 'decimal',
        },
      },
      messages: [
        json({
          schema: struct({
            after: struct({
              day: debeziumTime('Date'),
              at: debeziumTime('MicroTimestamp'),
              ns: debeziumTime('NanoTimestamp'),
              clock: debeziumTime('MicroTime'),
            }),
          }),
          payload: event('c', null, {
            day: 19787,
            at: 1709640000000001,
            ns: 'NS',
            clock: 1,
            any: { scale: 3, value: '+y4=' },
          }),
        }).replace('"NS"', String(NOON + 1n)),
      ],
      rows: [
        {
          day: 19787,
          at: NOON + 1000n,
          local: nanos('2024-03-05T11:00:00Z', 1000n),
          ns: NOON + 1n,
          clock: 1000n,
          any: '-1.234',
        },
      ],
    },
    'exploded rows are deleted with their parent': {
      config: {
        envelope: 'debezium',
        explode: 'value.tags',
        keys: ['id', 'Tag'],
        columns: { id: 'int', Tag: { type: 'string', from: 'item' } },
      },
      messages: [change('c', null, { id: 1, tags: ['a'] }), change('d', { id: 2, tags: ['b', 'c'] }, null)],
      rows: [{ id: 1, Tag: 'a' }],
      deletes: [
        { id: 2, Tag: 'b' },
        { id: 2, Tag: 'c' },
      ],
    },
  }));

describe('Avro', () => {
  const folder = mkdtempSync(join(tmpdir(), 'mapping-'));
  afterAll(() => rmSync(folder, { recursive: true }));
  const record = (name: string, fields: object) => ({
    type: 'record',
    name,
    fields: Object.entries(fields).map(([field, type]) => ({ name: field, type })),
  });
  const row = record('Value', {
    id: 'int',
    note: ['null', 'string'],
    day: { type: 'int', 'connect.name': 'io.debezium.time.Date' },
    amt: { type: 'bytes', logicalType: 'decimal', precision: 9, scale: 2 },
  });
  const schemas = {
    key: record('Key', { id: 'int' }),
    value: record('Envelope', { before: ['null', row], after: ['null', 'Value'], op: 'string' }),
  };
  const format = (part: string) => {
    writeFileSync(join(folder, part), json(schemas[part]));
    return { format: 'avro', schema_file: join(folder, part) };
  };
  const send = (op: string, id: number, note: string) => {
    const values = { id, note, day: 19787, amt: Buffer.from('fb2e', 'hex') };
    return {
      key: avro.Type.forSchema(schemas.key).toBuffer({ id }),
      value: avro.Type.forSchema(schemas.value).toBuffer({
        op,
        before: op === 'd' ? values : null,
        after: op === 'd' ? null : values,
      }),
    };
  };

  test.each([3, 30])('a map of %i entries that repeats a name keeps the last', (size) => {
    writeFileSync(join(folder, 'map'), json({ type: 'map', values: 'int' }));
    const entries = Array.from({ length: size }, (_, index) => [
      String.fromCharCode(65 + (index % (size - 1))),
      index,
    ]);
    const bytes = [2 * size, ...entries.flatMap(([name, value]) => [2, name.charCodeAt(0), 2 * value]), 0];
    const config = {
      format: { format: 'avro', schema_file: join(folder, 'map') },
      columns: { M: { type: 'map<string, int>', from: 'value' } },
    };
    expect([...run(config, [Buffer.from(bytes)]).rows[0].M]).toEqual(entries.slice(1));
  });

  test('Debezium events, with the columns of their schema', async () => {
    const spec = specOf({ envelope: 'debezium', keys: ['id'], key: format('key'), format: format('value') });
    const columns = await columnsFromSchema(spec, []);
    const messages = [send('r', 1, 'long'), send('u', 1, UNAVAILABLE), send('d', 2, '')];
    expect(run({}, messages, { ...spec, columns })).toEqual({
      rows: [{ id: 1, note: 'long', day: 19787, amt: '-12.34' }],
      deletes: [{ id: 2 }],
      refused: [],
    });
  });
});

describe('cloudevents', () => {
  const attributes = { specversion: '1.0', id: 'e1', time: '2024-03-05T12:00:00Z' };
  const inHeaders = (prefix: string) => ({
    value: '{"v":8,"specversion":"of the data"}',
    headers: Object.fromEntries(Object.entries(attributes).map(([name, value]) => [prefix + name, value])),
  });
  const columns = {
    v: 'int',
    Id: { type: 'string', from: 'envelope.id' },
    At: { type: 'instant', from: 'envelope.time' },
  };
  const structured = json({ data: { v: 8 }, ...attributes });
  testCases({
    'the same row in every mode and spelling': {
      config: { envelope: 'cloudevents', columns },
      messages: [
        structured,
        ...['ce_', 'cloudEvents_', 'cloudEvents:', 'ce-', ''].map(inHeaders),
        json({ ...attributes, datacontenttype: 'application/json', data_base64: btoa('{"v":8}') }),
        {
          value: structured,
          headers: { ...inHeaders('ce_').headers, 'content-type': 'application/cloudevents+json' },
        },
      ],
      rows: Array(8).fill({ v: 8, Id: 'e1', At: NOON }),
    },
    'binary data': {
      config: { envelope: 'cloudevents', columns: { Data: { type: 'bytes', from: 'value' } } },
      messages: [json({ ...attributes, data_base64: 'AP8=' })],
      rows: [{ Data: Buffer.of(0, 255) }],
    },
    'a message that is no event': {
      config: { envelope: 'cloudevents', columns },
      messages: ['{"v":8}', json({ ...attributes, data_base64: btoa('{broken') })],
      refused: [/not a CloudEvent/, /JSON/],
    },
  });
});
