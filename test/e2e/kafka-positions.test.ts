/** What happens to a table when the broker, its commits or the table's own rows mislead about the position. */
import { describe, expect, onTestFinished, test } from 'vitest';
import { cutLog, startKafkaPair } from '../services/kafka.ts';
import { runCommand, startBridge, writeConfig } from '../support/bridge.ts';
import { eventually } from '../support/eventually.ts';
import {
  createTopic,
  deleteRecords,
  kafkaClient,
  keepGroupsOnFirstBroker,
  movePartition,
  produce,
  withAdmin,
} from '../support/kafka.ts';
import { startKafkaProxy, WITHOUT_EPOCHS, WITHOUT_TOPIC_IDS } from '../support/kafka-proxy.ts';
import { numbered, pipelineOn, range } from '../support/pipelines.ts';

const records = (from, to, extra = {}) => numbered(from, to).map((value) => ({ value, ...extra }));

/** A pipeline whose table holds 0 to 14, which were published in two batches, the second from 10 on. */
async function filled(maxVersions?) {
  const kafka = await pipelineOn('kafka');
  const { brokers } = maxVersions ? await startKafkaProxy(kafka.server, { maxVersions }) : kafka.server;
  const pipeline = { source: { brokers } };
  await kafka.publish(numbered(0, 10));
  await kafka.publish(numbered(10, 15));
  const bridge = await kafka.start(pipeline);
  await kafka.holds(range(0, 15));
  return { ...kafka, bridge, startAgain: () => kafka.start(pipeline, bridge.state) };
}

const moveCommit = ({ server, name }, offset) =>
  withAdmin(server, (admin) =>
    admin.setOffsets({ groupId: name, topic: name, partitions: [{ partition: 0, offset: String(offset) }] }),
  );

describe('a log that is cut', () => {
  test('is read on from the cut though it has grown past the position, and a whole log raises no alarm', async () => {
    const [down, frozen, whole] = await Promise.all([filled(), filled(), filled()]);
    await down.bridge.stop();
    frozen.bridge.pause();
    await down.server.stop();
    for (const { name } of [down, frozen]) cutLog(down.server, name, 10);
    await down.server.start();
    for (const kafka of [down, frozen, whole]) await eventually(() => kafka.publish(numbered(100, 110)));
    frozen.bridge.resume();
    const bridges = [await down.startAgain(), frozen.bridge];
    for (const kafka of [down, frozen, whole]) await kafka.holds([...range(0, 15), ...range(100, 110)]);
    for (const bridge of bridges) {
      await bridge.reaches('incomplete');
      await bridge.waitForLog(/lost its log from offset 10/);
    }
    await whole.bridge.reaches('live');
  });

  test('is not taken for a new topic on a broker without topic ids', async () => {
    const pipelines = await Promise.all([filled(WITHOUT_TOPIC_IDS), filled(WITHOUT_EPOCHS)]);
    const [{ server }] = pipelines;
    await Promise.all(pipelines.map(({ bridge }) => bridge.stop()));
    await server.stop();
    for (const { name } of pipelines) cutLog(server, name, 10);
    await server.start();
    for (const kafka of pipelines) {
      const bridge = await kafka.startAgain();
      await bridge.reaches('incomplete');
      await kafka.publish(numbered(100, 102));
      await kafka.holds([...range(0, 15), 100, 101]);
      expect(bridge.stdout + bridge.stderr).not.toMatch('created again');
    }
  });
});

describe('commits', () => {
  test('that expire or are moved by hand lose nothing, though Deephaven restarts too', async () => {
    const pipeline = { source: { start: 'latest' } };
    const [expired, moved] = await Promise.all(
      [1, 2].map(async () => {
        const kafka = await pipelineOn('kafka');
        await kafka.publish(numbered(-3, 0));
        const bridge = await kafka.start(pipeline);
        await bridge.reaches('live');
        await kafka.publish(numbered(0, 10));
        await kafka.holds(range(0, 10));
        await bridge.stop();
        return { ...kafka, state: bridge.state };
      }),
    );
    await withAdmin(expired.server, (admin) => admin.deleteGroups([expired.name]));
    await moveCommit(moved, 12);
    await expired.deephaven.restart('SIGKILL');
    for (const kafka of [expired, moved]) {
      const bridge = await kafka.start(pipeline, kafka.state);
      await kafka.holds(range(0, 10));
      await bridge.reaches('live');
    }
  });

  test('that lie inside an open transaction repeat nothing, on a broker without topic ids', async () => {
    const kafka = await pipelineOn('kafka');
    const { brokers } = await startKafkaProxy(kafka.server, { maxVersions: WITHOUT_TOPIC_IDS });
    await kafka.publish(numbered(0, 10));
    const producer = kafkaClient(kafka.server).producer({
      transactionalId: kafka.name,
      maxInFlightRequests: 1,
    });
    onTestFinished(() => producer.disconnect());
    await eventually(() => producer.connect());
    const transaction = await producer.transaction();
    await transaction.send({ topic: kafka.name, messages: [{ value: '{"n":10}' }] });
    await moveCommit(kafka, 11);
    const bridge = await kafka.start({ source: { brokers } });
    await bridge.reaches('live');
    await transaction.commit();
    await kafka.publish(numbered(11, 13));
    await kafka.holds([11, 12]);
    expect(bridge.stdout + bridge.stderr).not.toMatch(/created again|lost its log/);
  });
});

test.each([
  ['SIGTERM', 17],
  ['SIGKILL', 9999],
])('a row that is added by hand does not move the position (%s, offset %i)', async (signal, offset) => {
  const kafka = await filled();
  await kafka.bridge.stop(signal);
  await kafka.reader.script(`
from deephaven import new_table
from deephaven.column import int_col, long_col, string_col
${kafka.name}.add(new_table([int_col("n", [-1]), string_col("KafkaTopic", ["${kafka.name}"]), int_col("KafkaPartition", [0]), long_col("KafkaOffset", [${offset}])]))`);
  await kafka.publish(numbered(15, 20));
  const bridge = await kafka.startAgain();
  await kafka.holds([...range(0, 15), -1, ...range(15, 20)]);
  await bridge.reaches('live');
});

test('a partition without a leader pauses the pipeline while the others flow, also after a restart', async () => {
  const [kafka, pair] = await Promise.all([pipelineOn('kafka'), startKafkaPair()]);
  onTestFinished(() => pair.stop());
  await keepGroupsOnFirstBroker(pair);
  // Two topics, since kafkajs cannot publish to one that lacks any leader.
  const topics = await Promise.all([1, 2].map(() => createTopic(pair, { on: [1] })));
  const publish = (index, n) => eventually(() => produce(pair, topics[index], records(n, n + 1)));
  const pipeline = { source: { brokers: pair.brokers, topics } };
  await publish(1, 0);
  const first = await kafka.start(pipeline);
  await kafka.holds([0]);
  await movePartition(pair, topics[1], 2);
  await publish(1, 1);
  await kafka.holds([0, 1]);
  await first.reaches('live');

  await pair.spare.stop();
  await first.reaches('paused');
  await first.waitForLog(new RegExp(`${topics[1]}/0 cannot be read`));
  expect((await first.get('/readyz')).status).toBe(503);
  await publish(0, 2);
  await kafka.holds([0, 1, 2]);
  expect(await first.stop()).toBe(0);

  const second = await kafka.start(pipeline, first.state);
  await publish(0, 3);
  await kafka.holds([0, 1, 2, 3]);
  await second.reaches('paused');
  await pair.spare.start();
  await publish(1, 4);
  await kafka.holds([0, 1, 2, 3, 4]);
  await second.reaches('live');
});

describe('a restore is incomplete', () => {
  test('when retention has taken a part of its duration', async () => {
    const kafka = await pipelineOn('kafka');
    await kafka.publish(numbered(0, 10));
    const bridge = await kafka.start({ table: { kind: 'append', restore: '1h' } });
    await kafka.holds(range(0, 10));
    await deleteRecords(kafka.server, kafka.name, 9);
    await kafka.reader.script(`del ${kafka.name}`);
    await kafka.holds([9]);
    await bridge.reaches('incomplete');
  });

  test("when compaction has taken some of an append table's messages", async () => {
    const kafka = await pipelineOn('kafka');
    const config = { 'cleanup.policy': 'compact', 'segment.ms': '1', 'min.cleanable.dirty.ratio': '0' };
    const topic = await createTopic(kafka.server, { config });
    const bridge = await kafka.start({ source: { topics: [topic] } });
    await produce(kafka.server, topic, records(0, 5, { key: 'same' }));
    await kafka.holds(range(0, 5));
    await produce(kafka.server, topic, records(5, 6, { key: 'other' }));
    await kafka.holds(range(0, 6));
    await bridge.reaches('live');
    await eventually(async () => {
      await kafka.reader.script(`del ${kafka.name}`);
      await eventually(async () => (await kafka.column()).at(-1) === 5);
      expect(await kafka.column()).toEqual([4, 5]);
    });
    await bridge.reaches('incomplete');
  });
});

describe('a compressed batch', () => {
  test('that expands past the limit becomes one dead letter, and the pipeline goes on', async () => {
    const kafka = await pipelineOn('kafka');
    await kafka.publish(numbered(0, 1));
    await produce(
      kafka.server,
      kafka.name,
      [{ value: Buffer.alloc(65 * 2 ** 20, ' ') }, { value: { n: 1 } }],
      { gzip: true },
    );
    await kafka.publish(numbered(2, 3));
    const bridge = await kafka.start();
    await kafka.holds([0, 2]);
    await bridge.reaches('live');
    const { stdout } = await runCommand(['dead-letters', 'list', bridge.file, '--json']);
    expect(JSON.parse(stdout).reason).toMatch(/offsets 1 to 2 .* source.max_batch_bytes/);

    const takesAnything = {
      value: { format: 'bytes' },
      columns: { n: { type: 'int', from: 'meta.partition' } },
    };
    const replay = await runCommand([
      'dead-letters',
      'replay',
      writeConfig(kafka.config(takesAnything, bridge.state)),
    ]);
    expect(replay.stdout, replay.stderr).toMatch(/max_batch_bytes.*\n0 delivered, 1 still/);
    expect(await kafka.column()).toEqual([0, 2]);
  });

  test('whose codec cannot be loaded stops the pipeline, and is read once that is mended', async () => {
    const kafka = await pipelineOn('kafka');
    const topic = await createTopic(kafka.server, { config: { 'compression.type': 'snappy' } });
    await produce(kafka.server, topic, records(0, 3));
    const withoutSnappy = `
      const Module = require('node:module');
      const load = Module._load;
      Module._load = (name, ...rest) => {
        if (name === 'snappy') throw new Error('no snappy for this platform');
        return load(name, ...rest);
      };`;
    const file = writeConfig(kafka.config({ source: { topics: [topic] } }), { 'preload.cjs': withoutSnappy });
    const broken = startBridge(file, {
      nodeArgs: ['--require', file.replace('connector.yaml', 'preload.cjs')],
    });
    onTestFinished(() => broken.stop('SIGKILL'));
    await broken.waitForLog(/stopped.*no snappy for this platform/);
    expect(await broken.exited).toBe(1);
    const mended = startBridge(file);
    onTestFinished(() => mended.stop('SIGKILL'));
    await kafka.holds(range(0, 3));
  });
});
