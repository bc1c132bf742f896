import { expect, test } from 'vitest';
import { BadMessage, NotReady } from '../../../src/core/errors.ts';
import { MessageDecoder } from '../../../src/mapping/message-decoder.ts';
import { tableHeader } from '../../../src/mapping/spec.ts';
import { Batch } from '../../../src/table/batch.ts';
import { rowsToObjects } from '../../../src/table/rows.ts';
import { messageOf, run, specOf } from './support.ts';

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
  const refused = specs.map(() => []);
  for (const [position, sent] of messages.entries()) {
    decoder.load(messageOf(sent, position));
    for (const [index, mapper] of decoder.mappers.entries()) {
      try {
        mapper.map(batches[index]);
      } catch (error) {
        if (!(error instanceof BadMessage)) throw error;
        refused[index].push(error.column === undefined ? error.reason : `${error.column}: ${error.reason}`);
      }
    }
  }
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

test('a message whose schema was not ready is decoded when it is mapped again', () => {
  let isReady = false;
  const format = watched(specOf({}).value, () => {
    if (!isReady) throw new NotReady(Promise.resolve());
  });
  const spec = specOf({ format, columns: { X: column('int', 'value.x') } });
  const decoder = new MessageDecoder([spec]);
  const batch = new Batch(tableHeader(spec));
  decoder.load(messageOf('{"x":1}'));
  expect(() => decoder.mappers[0].map(batch)).toThrow(NotReady);
  isReady = true;
  decoder.mappers[0].map(batch);
  expect(rowsToObjects(batch.rows)).toEqual([{ X: 1 }]);
});
