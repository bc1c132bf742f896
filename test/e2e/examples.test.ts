/** Runs the configs that users copy, as they stand. */
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { freePort } from '../services/ports.ts';
import { sharedDeephaven, sharedKafka, sharedMosquitto, sharedRabbitMq } from '../services/shared.ts';
import { startBridge, writeConfig } from '../support/bridge.ts';
import { eventually } from '../support/eventually.ts';
import { createTopic, produce } from '../support/kafka.ts';
import { openSession, publishMqtt } from '../support/mqtt.ts';
import { publishAmqp } from '../support/rabbitmq.ts';
import { readerOf } from '../support/reader.ts';

const [deephaven, kafka, rabbitmq, mosquitto] = await Promise.all([
  sharedDeephaven(),
  sharedKafka(),
  sharedRabbitMq(),
  sharedMosquitto(),
]);
const reader = await readerOf(deephaven);
const read = (path) => readFileSync(new URL(`../../${path}`, import.meta.url), 'utf8');
const holds = (table, rows) => eventually(async () => expect(await reader.rows(table)).toMatchObject(rows));

/** Runs a copy, so that its state stays out of the checkout. */
function runExample(path, { files = {}, env = {} } = {}) {
  const addresses = {
    DEEPHAVEN_URL: deephaven.url,
    DEEPHAVEN_PSK: deephaven.psk,
    KAFKA_BROKERS: kafka.brokers[0],
    RABBITMQ_URL: rabbitmq.url,
    MQTT_URL: mosquitto.url,
  };
  const bridge = startBridge(writeConfig(read(path), files), { env: { ...addresses, ...env } });
  onTestFinished(async () => {
    expect(await bridge.stop()).toBe(0);
    // Anything but a log line, such as a warning from Node, would not be JSON.
    expect(bridge.stderr.trim().split('\n')).toHaveLength(bridge.logs.length);
  });
  return bridge;
}

test('connector.example.yaml', async () => {
  const order = (status) => ({ customer: { name: 'Ada' }, status, total: '61.50', ts: 1709640000125 });
  await createTopic(kafka, { name: 'orders' });
  await produce(kafka, 'orders', [
    { key: 'A-1', value: order('new') },
    { key: 'A-2', value: order('new') },
    { key: 'A-1', value: order('paid') },
    { key: 'A-2', value: order('cancelled') },
  ]);
  runExample('connector.example.yaml');
  await holds('orders', [
    { OrderId: 'A-1', Customer: 'Ada', Status: 'paid', Total: '61.5', UpdatedAt: 1709640000125000000n },
  ]);
});

test('an IoT feed', async () => {
  await openSession(mosquitto, 'home-bridge', ['home/+/+']);
  await publishMqtt(mosquitto, [
    { topic: 'home/lamp/temperature', payload: '21.5' },
    { topic: 'home/lamp/power', payload: 'ON' },
  ]);
  runExample('docs/examples/iot.yaml');
  await holds('devices', [{ Device: 'lamp', Temperature: 21.5, Power: true }]);
  await publishMqtt(mosquitto, [{ topic: 'home/lamp/temperature', payload: 'unavailable' }]);
  await holds('devices', [{ Device: 'lamp', Temperature: null, Power: true }]);
});

test('an event bus', async () => {
  await runExample('docs/examples/event-bus.yaml').waitForLog(/running/);
  await publishAmqp(rabbitmq, 'cart.added', [{ sku: 1 }, { sku: 2 }], { exchange: 'shop' });
  await holds('event_counts', [{ Service: 'cart', Event: 'added', Count: 2n }]);
  await holds('recent_events', [{ Body: '{"sku":1}' }, { Body: '{"sku":2}' }]);
});

test('Debezium', async () => {
  const change = (op, before, after) => ({ value: { op, before, after, ts_ms: 1709640000000 } });
  await createTopic(kafka, { name: 'shop.public.customers' });
  await produce(kafka, 'shop.public.customers', [
    change('r', null, { id: 1, name: 'a' }),
    change('c', null, { id: 2, name: 'b' }),
    change('u', { id: 1, name: 'a' }, { id: 1, name: 'c' }),
    change('d', { id: 2 }, null),
    { key: { id: 2 }, value: null },
  ]);
  runExample('docs/examples/debezium.yaml');
  await holds('customers', [{ id: 1n, name: 'c' }]);
});

test('an order book', async () => {
  const message = (type, b, a) => ({ key: 'BTC', value: { type, s: 'BTC', b, a } });
  await createTopic(kafka, { name: 'depth' });
  await produce(kafka, 'depth', [
    message(
      'snapshot',
      [
        ['61.5', '3'],
        ['61.4', '8'],
      ],
      [['61.6', '2']],
    ),
    message(
      'delta',
      [['61.6', '1']],
      [
        ['61.6', '0'],
        ['61.7', '4'],
      ],
    ),
  ]);
  runExample('docs/examples/order-book.yaml');
  await holds('top_of_book', [{ Symbol: 'BTC', Bid: '61.6', Ask: '61.7' }]);
  await produce(kafka, 'depth', [message('snapshot', [['60.1', '1']], [['60.2', '5']])]);
  await holds('top_of_book', [{ Symbol: 'BTC', Bid: '60.1', Ask: '60.2' }]);
  expect(await reader.size('book')).toBe(2);
});

test('the plug-in', async () => {
  const files = {
    'spool-plugin.js': read('docs/examples/spool-plugin.js'),
    'package.json': '{"type":"module"}',
    'inbox/a': 'level=3;x=y\n',
  };
  const bridge = runExample('docs/examples/spool.yaml', { files });
  await holds('readings', [{ File: 'a', level: 3 }]);
  await eventually(() => expect(readdirSync(join(bridge.folder, 'inbox'))).toEqual([]));
});

test("the Compose file's config", async () => {
  const port = await freePort();
  await createTopic(kafka, { name: 'trades' });
  const env = {
    STATE_DIR: 'state',
    HTTP_LISTEN: `127.0.0.1:${port}`,
    RABBITMQ_USER: 'guest',
    RABBITMQ_PASSWORD: 'guest',
  };
  runExample('docker/connector.yaml', { env });
  await eventually(async () => (await fetch(`http://127.0.0.1:${port}/readyz`)).ok);
  await produce(kafka, 'trades', [{ value: { symbol: 'X', price: 1.5 } }]);
  await publishAmqp(rabbitmq, 'alarms', [{ level: 'warn', text: 'hot' }]);
  await holds('trades', [{ Symbol: 'X', Price: 1.5 }]);
  await holds('alarms', [{ Level: 'warn', Text: 'hot' }]);
  await publishMqtt(mosquitto, [{ topic: 'plant/pump/status', payload: { status: 'ok' } }]);
  await holds('device_status', [{ Device: 'pump', Status: 'ok' }]);
  await eventually(async () =>
    expect(await reader.rows('bridge_status')).toContainEqual(
      expect.objectContaining({ Pipeline: 'trades', State: 'live' }),
    ),
  );
});
