import { expect, test } from 'vitest';
import { eventually } from '../support/eventually.ts';
import { produce } from '../support/kafka.ts';
import { pipelineOn } from '../support/pipelines.ts';

const UNAVAILABLE = '__debezium_unavailable_value';
const UNCHANGED = {
  body: UNAVAILABLE,
  owners: ['b68a35a7-17ad-35b3-af2a-ae46edb4545a'],
  attributes: JSON.stringify({ [UNAVAILABLE]: UNAVAILABLE }),
};
const LARGE = { body: 'long', owners: ['a', 'b'], attributes: '{"colour":"red"}' };

const keyOf = (id) => JSON.stringify({ id });
const event = (op, before, after, headers = {}) => ({
  key: keyOf((after ?? before).id),
  value: { before, after, source: { lsn: 1 }, op, ts_ms: 1 },
  headers,
});
const leave = (from, to) => event('d', { id: from }, null, { '__debezium.newkey': keyOf(to) });
const arrive = (from, to) =>
  event('c', null, { id: to, n: to, ...UNCHANGED }, { '__debezium.oldkey': keyOf(from) });

test("large values survive updates and changes of primary key, and Debezium's own records are skipped", async () => {
  const kafka = await pipelineOn('kafka');
  const send = (...messages) => produce(kafka.server, kafka.name, messages);
  const holds = (...rows) =>
    eventually(async () => expect(await kafka.reader.rows(kafka.name)).toEqual(rows));
  await send(
    { value: { status: 'BEGIN', id: '571', event_count: null, data_collections: null, ts_ms: 1 } },
    { value: { ts_ms: 1 } },
    { value: { source: { db: 'shop' }, ts_ms: 1, ddl: 'ALTER TABLE t ADD n int', tableChanges: [] } },
    event('c', null, { id: 1, n: 1, ...LARGE }),
  );
  const bridge = await kafka.start({
    value: { format: 'json', envelope: 'debezium' },
    table: { kind: 'keyed', keys: ['id'] },
    columns: { id: 'int', n: 'int', body: 'string', owners: 'string[]', attributes: 'string' },
  });
  await holds({ id: 1, n: 1, ...LARGE });

  // The delete is written before the bridge has seen any placeholder.
  await send(leave(1, 2), { key: keyOf(1), value: null });
  await holds();
  await send(arrive(1, 2));
  await holds({ id: 2, n: 2, ...LARGE });

  await send(event('u', null, { id: 2, n: 7, ...UNCHANGED }));
  await holds({ id: 2, n: 7, ...LARGE });

  // The order in which two partitions may deliver a change.
  await send(arrive(2, 3), event('u', null, { id: 2, n: 8, ...UNCHANGED, body: 'longer' }), leave(2, 3));
  await holds({ id: 3, n: 3, ...LARGE, body: 'longer' });
  expect(await bridge.metrics()).toMatch(/dead_letters_total\{[^}]*\} 0/);

  expect(await bridge.metrics()).toMatch(/missing_values_total\{[^}]*\} 0/);
  await send(event('u', null, { id: 9, n: 9, ...UNCHANGED }));
  await bridge.waitForLog(/left out an unchanged value/);
  expect(await bridge.metrics()).toMatch(/missing_values_total\{[^}]*\} 3/);
});
