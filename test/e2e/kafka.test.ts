import { describe, expect, onTestFinished, test } from 'vitest';
import { eventually } from '../support/eventually.ts';
import { committedOffsets, createTopic, produce, withAdmin } from '../support/kafka.ts';
import { numbered, pipelineOn, range } from '../support/pipelines.ts';
import { startProxy } from '../support/proxy.ts';

const seenScript = (name) =>
  `from deephaven.stream import blink_to_append_only\n${name}_seen = blink_to_append_only(${name})`;

async function behindProxy({ deephaven }) {
  const proxy = await startProxy(deephaven.port);
  onTestFinished(() => proxy.close());
  return { proxy, top: { deephaven: { ...deephaven.config, url: `grpc://${proxy.address}` } } };
}

describe('tables', () => {
  test('an append table gets exact values and its position, and SIGTERM commits and exits 0', async () => {
    const kafka = await pipelineOn('kafka');
    const value = '{"id":9007199254740993,"at":"2024-03-05T12:00:00.000000125Z","o":{"price":"61.5"}}';
    await produce(kafka.server, kafka.name, [
      { key: 'a', value, headers: { trace: 't1' } },
      { value: 'broken' },
    ]);
    const columns = {
      id: 'long',
      at: 'instant',
      price: { type: 'decimal', from: 'value.o.price' },
      key: { type: 'string', from: 'key' },
      trace: { type: 'string', from: 'headers.trace' },
    };
    const bridge = await kafka.start({ columns });
    const position = { KafkaTopic: kafka.name, KafkaPartition: 0, KafkaOffset: 0n };
    await eventually(async () =>
      expect(await kafka.reader.rows(kafka.name)).toEqual([
        {
          id: 9007199254740993n,
          at: 1709640000000000125n,
          price: '61.5',
          key: 'a',
          trace: 't1',
          ...position,
        },
      ]),
    );
    await bridge.waitForLog(/exactly once/);
    expect(await bridge.stop()).toBe(0);
    expect(await committedOffsets(kafka.server, kafka.name, kafka.name)).toEqual([2]);
  });

  test('a keyed table follows updates and tombstones', async () => {
    const kafka = await pipelineOn('kafka');
    const send = (...pairs) =>
      produce(
        kafka.server,
        kafka.name,
        pairs.map(([key, value]) => ({ key, value })),
      );
    await send(['a', { n: 1 }], ['b', { n: 2 }], ['a', { n: 3 }]);
    const columns = { id: { type: 'string', from: 'key' }, n: 'int' };
    await kafka.start({ table: { kind: 'keyed', keys: ['id'] }, columns });
    await eventually(async () => expect((await kafka.column()).toSorted()).toEqual([2, 3]));
    await send(['b', null]);
    await eventually(async () => expect(await kafka.reader.rows(kafka.name)).toEqual([{ id: 'a', n: 3 }]));
  });

  test('merge and version remember rows across a restart of the bridge', async () => {
    const kafka = await pipelineOn('kafka');
    const pipeline = {
      table: { kind: 'keyed', keys: ['id'], update: 'merge', version: 'n' },
      columns: { id: 'string', n: 'int', watts: 'int', volts: 'int' },
    };
    await kafka.publish([{ id: 'a', n: 5, watts: 5, volts: 230 }]);
    const first = await kafka.start(pipeline);
    await kafka.holds([5]);
    await first.stop();
    await kafka.publish([
      { id: 'a', n: 4, volts: 1 },
      { id: 'a', n: 6, watts: 6 },
    ]);
    await kafka.start(pipeline);
    await kafka.holds([6]);
    expect(await kafka.reader.rows(kafka.name)).toEqual([{ id: 'a', n: 6, watts: 6, volts: 230 }]);
  });

  test('max_rows pauses at the limit, and a higher one goes on from there', async () => {
    const kafka = await pipelineOn('kafka');
    await kafka.publish(numbered(0, 3));
    const first = await kafka.start({ table: { kind: 'append', max_rows: 10 } });
    await kafka.holds(range(0, 3));
    await kafka.publish(numbered(3, 50));
    await first.waitForLog(/reached table.max_rows/);
    expect(await kafka.column()).toEqual(range(0, 10));
    expect((await first.get('/healthz')).status).toBe(200);
    expect(await first.stop()).toBe(0);
    await kafka.start();
    await kafka.holds(range(0, 50));
  });
});

describe('positions', () => {
  test("the offset stays put while the Add's answer is held back, and a cut then repeats nothing", async () => {
    const kafka = await pipelineOn('kafka');
    const { proxy, top } = await behindProxy(kafka);
    await kafka.publish(numbered(0, 5));
    await kafka.start({}, top);
    const committed = () => committedOffsets(kafka.server, kafka.name, kafka.name);
    await eventually(async () => expect(await committed()).toEqual([5]));

    const held = proxy.holdAnswersAfter('s/_bridge_alias');
    await kafka.publish(numbered(5, 10));
    await held;
    await kafka.holds(range(0, 10));
    expect(await committed()).toEqual([5]);

    proxy.cut();
    proxy.release();
    await kafka.publish(numbered(10, 15));
    await eventually(async () => expect(await committed()).toEqual([15]));
    expect(await kafka.column()).toEqual(range(0, 15));
  });

  test('a blink table gets each row once, though its writer wakes after its partition has moved', async () => {
    const kafka = await pipelineOn('kafka');
    const { proxy, top } = await behindProxy(kafka);
    const pipeline = {
      source: { session_timeout: '6s' },
      table: { kind: 'blink', setup: seenScript(kafka.name) },
    };
    const seen = `${kafka.name}_seen`;
    await kafka.publish(numbered(0, 5));
    const sleeper = await kafka.start(pipeline, top);
    await kafka.holds(range(0, 5), seen);

    // Its next rows are mapped and on their way when it freezes.
    const held = proxy.holdAnswersAfter('KafkaOffset');
    await kafka.publish(numbered(5, 10));
    await held;
    sleeper.pause();
    await kafka.start(pipeline);
    await kafka.holds(range(0, 10), seen);
    proxy.release();
    sleeper.resume();
    await kafka.publish(numbered(10, 15));
    await kafka.holds(range(0, 15), seen);
    expect(await sleeper.stop()).toBe(0);
    expect(await kafka.column('n', seen)).toEqual(range(0, 15));
  });

  test('a keyed table resumes from its checkpoint when the commits are gone', async () => {
    const kafka = await pipelineOn('kafka');
    const pipeline = { table: { kind: 'keyed', keys: ['n'] } };
    await kafka.publish(numbered(0, 5));
    const first = await kafka.start(pipeline);
    await kafka.holds(range(0, 5));
    await first.stop();
    await withAdmin(kafka.server, (admin) => admin.deleteGroups([kafka.name]));
    await kafka.publish(numbered(5, 6));
    const second = await kafka.start(pipeline);
    await kafka.holds(range(0, 6));
    await eventually(async () => expect(await second.metrics()).toMatch(/messages_total\{.*\} 1\n/));
  });

  test('with start: latest, a partition that appears while the bridge is down is not skipped', async () => {
    const kafka = await pipelineOn('kafka');
    const pipeline = { source: { start: 'latest' } };
    await kafka.publish(numbered(0, 2));
    const first = await kafka.start(pipeline);
    await first.reaches('live');
    await first.stop();
    await withAdmin(kafka.server, (admin) =>
      admin.createPartitions({ topicPartitions: [{ topic: kafka.name, count: 2 }] }),
    );
    await eventually(() => produce(kafka.server, kafka.name, [{ partition: 1, value: { n: 2 } }]));
    await kafka.start(pipeline);
    await kafka.holds([2]);
  });

  test('a topic that is created again is read from its beginning, and reported', async () => {
    const kafka = await pipelineOn('kafka');
    await kafka.publish(numbered(0, 3));
    const first = await kafka.start();
    await kafka.holds(range(0, 3));
    await first.stop();
    await withAdmin(kafka.server, (admin) => admin.deleteTopics({ topics: [kafka.name] }));
    await eventually(() => createTopic(kafka.server, { name: kafka.name }));
    await kafka.publish(numbered(3, 9));
    const second = await kafka.start();
    await kafka.holds(range(0, 9));
    await second.waitForLog(/created again/);
  });
});

describe('replicas', () => {
  test('two that start together share one table', async () => {
    const kafka = await pipelineOn('kafka', { partitions: 4 });
    await kafka.publish(numbered(0, 2000));
    const replicas = await Promise.all([kafka.start(), kafka.start()]);
    await Promise.all(replicas.map((replica) => replica.reaches('live')));
    await kafka.publish(numbered(2000, 4000));
    await eventually(async () =>
      expect((await kafka.column()).toSorted((a, b) => a - b)).toEqual(range(0, 4000)),
    );
    for (const replica of replicas) expect(await replica.metrics()).toMatch(/messages_total\{.*\} [1-9]/);
  });
});
