import { expect, it, onTestFinished } from 'vitest';
import { startKafkaCluster } from '../../services/kafka.ts';
import { eventually } from '../../support/eventually.ts';
import { committedOffsets, createTopic, produce, withAdmin } from '../../support/kafka.ts';
import { uniqueName } from '../../support/names.ts';
import { numbered, startSource } from './harness.ts';

it('follows leaders and the coordinator to other brokers, with every offset once', async () => {
  const cluster = await startKafkaCluster({ heap: '384m' });
  onTestFinished(() => cluster.stop());
  const topic = await eventually(() => createTopic(cluster, { partitions: 6 }));
  await committedOffsets(cluster, uniqueName(), topic);
  const leadersOf = async (name) => {
    const { topics } = await withAdmin(cluster, (admin) => admin.fetchTopicMetadata({ topics: [name] }));
    return topics[0].partitions.map(({ leader }) => leader);
  };
  const [coordinatorId] = await leadersOf('__consumer_offsets');
  expect(await leadersOf(topic)).toContain(coordinatorId);
  const doomed = cluster.nodes[coordinatorId - 1];
  const survivors = {
    brokers: cluster.nodes.filter((node) => node !== doomed).flatMap((node) => node.brokers),
  };

  // The only broker that the source is told of is the one that goes.
  const run = startSource({ brokers: doomed.brokers, topics: [topic], session_timeout: '1m' });
  await produce(cluster, topic, numbered(600));
  await run.received(600);
  await doomed.stop();
  await eventually(() => produce(survivors, topic, numbered(600, 600)));

  // A producer that retries may repeat a value, so offsets are compared.
  const ends = await withAdmin(survivors, (admin) => admin.fetchTopicOffsets(topic));
  const expected = ends.flatMap(({ partition, high }) =>
    Array.from({ length: high }, (_, n) => `${partition}@${n}`),
  );
  await run.received(expected.length);
  expect(run.intake.messages.map(({ partition, position }) => `${partition}@${position}`).toSorted()).toEqual(
    expected.toSorted(),
  );
  expect(new Set(run.intake.values).size).toBe(1200);
  await run.stop();
  const committed = await committedOffsets(survivors, run.group, topic);
  expect(committed.reduce((sum, offset) => sum + offset)).toBe(expected.length);
});
