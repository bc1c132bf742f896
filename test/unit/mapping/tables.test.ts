import { expect, test } from 'vitest';
import { NotReady } from '../../../src/core/errors.ts';
import { MessageDecoder } from '../../../src/mapping/message-decoder.ts';
import { tableHeader } from '../../../src/mapping/spec.ts';
import { Batch } from '../../../src/table/batch.ts';
import { rowsToObjects } from '../../../src/table/rows.ts';
import { mapAll, messageOf, run, specOf } from './support.ts';

function watched(format, onDecode) {
  return {
    decoder(projection) {
      const inner = format.decoder(projection);
      return {
        decode(...args) {
          onDecode();
          inner.decode(...args);
        },
      };
    },
  };
}

/** Maps the messages into all tables at once, and checks that each gets what it would get alone. */
function runAll(shared, tables, messages) {
  const decoded = { key: 0, value: 0 };
  const { key, value } = specOf(shared);
  const formats = { key: watched(key, () => decoded.key++), format: watched(value, () => decoded.value++) };
  const specs = tables.map((table) => specOf({ ...shared, ...formats, ...table }));
  const decoder = new MessageDecoder(specs);
  const batches = specs.map((spec) => new Batch(tableHeader(spec)));
  const refused = mapAll(decoder, batches, messages);
  const results = batches.map((batch, index) => {
    const { adds, deletes } = batch.reduce();
    return { rows: rowsToObjects(adds), deletes: rowsToObjects(deletes), refused: refused[index] };
  });
  expect(results).toEqual(tables.map((table) => run({ ...shared, ...table }, messages)));
  return { results, decoded };
}

const column = (type, from) => ({ type, from });

test('tables share one decoding, and a refusal by one does not reach the others', () => {
  const { results, decoded } = runAll(
    { key: 'json' },
    [
      { columns: { Id: column('int', 'key.id'), N: column('int', 'value.n') } },
      { explode: 'value.lines', columns: { At: column('int', 'meta.item_key'), X: column('int', 'item') } },
      { keys: ['Id'], columns: { Id: column('int', 'key.id'), Lines: column('json', 'value.lines') } },
    ],
    [
      { key: '{"id":1}', value: '{"n":"many","lines":[5,6]}' },
      { key: '{', value: '{"n":2,"lines":[7]}' },
      { key: '{"id":3}', value: '{"n":' },
      { key: '{"id":4}', value: '{"n":4,"lines":[8,"x"]}' },
      { key: '{"id":1}', value: null },
    ],
  );
  expect(decoded).toEqual({ key: 5, value: 4 });
  expect(results.map(({ rows }) => rows.length)).toEqual([1, 3, 1]);
  expect(results.map(({ refused }) => refused.length)).toEqual([3, 2, 2]);
  expect(results[2].deletes).toEqual([{ Id: 1 }]);
});

test('nothing is decoded that no table needs', () => {
  const table = (topic, from) => ({ where: { topic }, columns: { X: column('string', from) } });
  const { decoded } = runAll(
    {},
    [table('a', 'value.x'), table('b', 'key')],
    ['a', 'c', 'c'].map((topic) => ({ topic, key: 'k', value: '{"x":"1"}' })),
  );
  expect(decoded).toEqual({ key: 0, value: 1 });
});

test('each table sees every record of a message, with its Connect schema applied once', () => {
  const amount = { field: 'amount', type: 'bytes', name: 'org.apache.kafka.connect.data.Decimal' };
  const schema = { type: 'struct', fields: [{ ...amount, parameters: { scale: '2' } }] };
  const line = (base64) => JSON.stringify({ schema, payload: { amount: base64 } });
  const { results } = runAll(
    { format: 'ndjson', envelope: 'connect' },
    ['double', 'string'].map((type) => ({ columns: { Amount: column(type, 'value.amount') } })),
    [`${line('BNI=')}\n${line('ZA==')}`, line('AQ==')],
  );
  expect(results[0].rows.map(({ Amount }) => Amount)).toEqual([12.34, 1, 0.01]);
  expect(results[1].rows.map(({ Amount }) => Amount)).toEqual(['12.34', '1.00', '0.01']);
});

test('a Debezium update that moves a key in one table is a plain row in the next', () => {
  const columns = { Id: column('int', 'value.id'), Name: column('string', 'value.name') };
  const { results } = runAll(
    { envelope: 'debezium' },
    [{ keys: ['Name'], columns }, { columns }, { keys: ['Id'], columns }],
    [
      JSON.stringify({ op: 'u', before: { id: 1, name: 'a' }, after: { id: 1, name: 'b' } }),
      JSON.stringify({ op: 'x', after: {} }),
    ],
  );
  expect(results.map(({ deletes }) => deletes)).toEqual([[{ Name: 'a' }], [], []]);
  for (const { rows, refused } of results) {
    expect(rows).toEqual([{ Id: 1, Name: 'b' }]);
    expect(refused).toHaveLength(1);
  }
});

test("a CloudEvent's base64 data is decoded once", () => {
  const { results, decoded } = runAll(
    { envelope: 'cloudevents' },
    ['a', 'b'].map((name) => ({ columns: { X: column('int', `value.${name}`) } })),
    [JSON.stringify({ specversion: '1.0', data_base64: btoa('{"a":1,"b":2}') })],
  );
  expect(results.map(({ rows }) => rows)).toEqual([[{ X: 1 }], [{ X: 2 }]]);
  expect(decoded.value).toBe(2);
});

test('a chunk ends before a message whose schema is not ready', () => {
  let decodable = 1;
  const format = watched(specOf({}).value, () => {
    if (decodable-- <= 0) throw new NotReady(Promise.resolve());
  });
  const specs = [
    specOf({ format, keys: ['X'], columns: { X: column('int', 'key') } }),
    specOf({ format, columns: { X: column('int', 'value.x') } }),
  ];
  const decoder = new MessageDecoder(specs);
  const batches = specs.map((spec) => new Batch(tableHeader(spec)));
  const messages = [1, 2, 3].map((x) => messageOf({ key: `${x}`, value: `{"x":${x}}` }));
  const mapFrom = (first) => {
    const end = decoder.readChunk(messages, first, messages.length);
    for (const [table, batch] of batches.entries()) decoder.mappers[table].write(batch);
    return end;
  };
  expect(mapFrom(0)).toBe(1);
  expect(() => mapFrom(1)).toThrow(NotReady);
  decodable = 2;
  expect(mapFrom(1)).toBe(3);
  for (const { rows } of batches) expect(rowsToObjects(rows)).toEqual([{ X: 1 }, { X: 2 }, { X: 3 }]);
});
