/** What every source promises, shown through the real command, a real broker and real Deephaven. */
import { execFileSync } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from 'mqtt';
import { describe, expect, onTestFinished, test } from 'vitest';
import { sharedDeephaven, sharedKafka, sharedMosquitto, sharedRabbitMq } from '../services/shared.ts';
import { startBridge, writeConfig } from '../support/bridge.ts';
import { eventually } from '../support/eventually.ts';
import { committedOffsets, createTopic, produce } from '../support/kafka.ts';
import { openSession, publishMqtt } from '../support/mqtt.ts';
import { uniqueName } from '../support/names.ts';
import { startProxy } from '../support/proxy.ts';
import { declareQueue, publishAmqp, withChannel } from '../support/rabbitmq.ts';
import { readerOf } from '../support/reader.ts';

/**
 * Each gives a place to publish to, and `unacknowledged`: how many of `published` messages the broker
 * would deliver again. That is asked only while no bridge runs.
 */
const BROKERS = {
  async Kafka(name: string) {
    const server = await sharedKafka();
    await createTopic(server, { name, config: { 'max.message.bytes': '16000000' } });
    return {
      server,
      exactlyOnce: true,
      source: { type: 'kafka', brokers: server.brokers, group: name, topics: name, session_timeout: '6s' },
      publish: (values) =>
        produce(
          server,
          name,
          values.map((value) => ({ value })),
        ),
      unacknowledged: async (published) =>
        published - Math.max(0, ...(await committedOffsets(server, name, name))),
    };
  },

  async RabbitMQ(name: string) {
    const server = await sharedRabbitMq();
    await declareQueue(server, { name, type: 'quorum' });
    const counts = () => withChannel(server, (channel) => channel.checkQueue(name));
    return {
      server,
      source: { type: 'rabbitmq', url: server.url, queue: name },
      publish: (values) => publishAmqp(server, name, values),
      async unacknowledged() {
        await eventually(async () => (await counts()).consumerCount === 0);
        return (await counts()).messageCount;
      },
    };
  },

  async MQTT(name: string) {
    const server = await sharedMosquitto();
    await openSession(server, name, [`${name}/#`]);
    const end = `${name}/end`;
    return {
      server,
      source: { type: 'mqtt', url: server.url, client_id: name, topics: `${name}/#`, exclude: end },
      publish: (values) =>
        publishMqtt(
          server,
          values.map((payload) => ({ topic: `${name}/data`, payload })),
        ),
      /** Resumes the session, and counts up to a marker without acknowledging. */
      async unacknowledged() {
        const marker = uniqueName();
        await publishMqtt(server, [{ topic: end, payload: marker }]);
        const properties = { sessionExpiryInterval: 3600, receiveMaximum: 10_000 };
        const client = connect(server.url, { clientId: name, clean: false, protocolVersion: 5, properties });
        let count = 0;
        await new Promise<void>((resolve) => {
          client.handleMessage = ({ topic, payload }, done) => {
            if (String(payload) === marker) resolve();
            if (topic !== end) count++;
            done(new Error('not acknowledged'));
          };
        });
        await client.endAsync();
        return count;
      },
    };
  },
};

const range = (count: number) => Array.from({ length: count }, (_, index) => index);
const residentBytes = (pid: number) => 1024 * Number(execFileSync('ps', ['-o', 'rss=', '-p', String(pid)]));

describe.each(Object.keys(BROKERS))('%s', (kind) => {
  /** A pipeline into an append table, which shows repeats, with a proxy in front of Deephaven. */
  async function setUp(top = {}) {
    const name = uniqueName('conformance');
    const [deephaven, broker] = await Promise.all([sharedDeephaven(), BROKERS[kind](name)]);
    const [reader, proxy] = await Promise.all([readerOf(deephaven), startProxy(deephaven.port)]);
    onTestFinished(() => proxy.close());
    const file = writeConfig({
      deephaven: { ...deephaven.config, url: `grpc://${proxy.address}` },
      status_tables: false,
      pipelines: { [name]: { source: broker.source, table: { kind: 'append' }, columns: { n: 'int' } } },
      ...top,
    });
    let published = 0;
    const rows = async () => (await reader.columns(name)).n as number[];
    // A look-up ends with the table's variable. An Add goes on with a second field, its rows.
    const add = new RegExp(`s/_bridge_(alias|anchor)_${name}_\\w+\\x12`);
    const isAdd = (chunk: Buffer) => add.test(chunk.toString('latin1'));
    return {
      broker,
      proxy,
      rows,
      async start() {
        const bridge = startBridge(file);
        onTestFinished(() => bridge.stop('SIGKILL').then(() => {}));
        await bridge.waitForLog(({ message }) => message === 'running');
        return bridge;
      },
      publish: (count: number, padding = '') =>
        broker.publish(range(count).map(() => ({ n: published++, padding }))),
      unacknowledged: () => broker.unacknowledged(published),
      holdNextAdd: () => proxy.holdAnswersAfter(isAdd),
      /** Waits for every message, in order, and where `once` for no more than that. */
      holdsAll: (once: boolean) =>
        eventually(async () => {
          const found = await rows();
          expect(once ? found : [...new Set(found)]).toEqual(range(published));
        }),
    };
  }

  test('nothing is acknowledged before the answer to its Add, and it all comes again after a kill', async () => {
    const pipeline = await setUp();
    const bridge = await pipeline.start();
    await pipeline.publish(5);
    await pipeline.holdsAll(true);

    const held = pipeline.holdNextAdd();
    await pipeline.publish(20);
    await held;
    await eventually(async () => (await pipeline.rows()).length > 5);
    // Time for an early acknowledgement to reach the broker.
    await sleep(500);
    await bridge.stop('SIGKILL');
    await eventually(async () => expect(await pipeline.unacknowledged()).toBeGreaterThanOrEqual(20), {
      timeout: 5000,
    });

    pipeline.proxy.release();
    await pipeline.start();
    await pipeline.holdsAll(pipeline.broker.exactlyOnce);
  });

  test('SIGTERM waits for the write under way and acknowledges it, so nothing comes twice', async () => {
    const pipeline = await setUp({ shutdown_timeout: '60s' });
    const bridge = await pipeline.start();
    await pipeline.publish(5);
    await pipeline.holdsAll(true);

    const held = pipeline.holdNextAdd();
    await pipeline.publish(200);
    await held;
    const exited = bridge.stop();
    await sleep(300);
    expect(bridge.running).toBe(true);
    pipeline.proxy.release();
    expect(await exited).toBe(0);
    const written = (await pipeline.rows()).length;
    expect(written).toBeGreaterThan(5);
    expect(await pipeline.unacknowledged()).toBe(205 - written);

    await pipeline.publish(5);
    await pipeline.start();
    await pipeline.holdsAll(true);
  });

  test('while Deephaven stands still memory does too, and then every message lands once', async () => {
    const pipeline = await setUp({ memory: '8MiB' });
    const bridge = await pipeline.start();
    await pipeline.publish(5);
    await pipeline.holdsAll(true);

    const held = pipeline.holdNextAdd();
    await pipeline.publish(1);
    await held;
    const padding = 'x'.repeat(100_000);
    const publishMegabytes = async (megabytes: number) => {
      for (let sent = 0; sent < megabytes; sent += 10) await pipeline.publish(100, padding);
      await sleep(300);
    };
    await publishMegabytes(20);
    const whenFull = residentBytes(bridge.pid);
    await publishMegabytes(100);
    expect(residentBytes(bridge.pid) - whenFull).toBeLessThan(70e6);

    pipeline.proxy.release();
    await pipeline.holdsAll(true);
  });

  test('a restart of the broker loses nothing, also with a write under way', async () => {
    const pipeline = await setUp();
    const bridge = await pipeline.start();
    await pipeline.publish(5);
    await pipeline.holdsAll(true);

    const held = pipeline.holdNextAdd();
    await pipeline.publish(100);
    await held;
    await pipeline.broker.server.stop();
    pipeline.proxy.release();
    await pipeline.broker.server.start();
    await pipeline.publish(100);
    await pipeline.holdsAll(pipeline.broker.exactlyOnce);
    expect(await bridge.stop()).toBe(0);
    expect(await pipeline.unacknowledged()).toBe(0);
    expect(bridge.logs.filter(({ message }) => /incomplete/.test(message))).toEqual([]);
  });
});
