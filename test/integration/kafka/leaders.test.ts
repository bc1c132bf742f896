import { cpSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { cutLog, partitionFolder, startKafkaPair } from '../../services/kafka.ts';
import { scratchFolder } from '../../services/process.ts';
import { eventually } from '../../support/eventually.ts';
import {
  createTopic,
  deleteRecords,
  keepGroupsOnFirstBroker,
  movePartition,
  produce,
  withAdmin,
} from '../../support/kafka.ts';
import { startKafkaProxy, WITHOUT_TOPIC_IDS } from '../../support/kafka-proxy.ts';
import { numbered, startSource } from './harness.ts';

let kafka: Awaited<ReturnType<typeof startKafkaPair>>;
beforeAll(async () => {
  kafka = await startKafkaPair();
  await keepGroupsOnFirstBroker(kafka);
});
afterAll(() => kafka.stop());

const publish = (topic, records) => eventually(() => produce(kafka, topic, records));

/** What a takeover would learn now, given the epoch that an earlier one stored. */
async function look(topic, earlier?, brokers = kafka.brokers) {
  const run = startSource({ brokers, topics: [topic] });
  await run.until(() => run.intake.current?.states?.length === 1);
  const { spec, states } = run.intake.current;
  const [divergence] = await spec.divergences([earlier]);
  await run.stop();
  return { epoch: states[0].leaderEpoch, divergence };
}

describe('a clean change of leader', () => {
  it('ends the assignment before anything of the new epoch is offered, and is no outage', async () => {
    const topic = await createTopic(kafka, { on: [1] });
    await publish(topic, numbered(5));
    const run = startSource({ brokers: kafka.brokers, topics: [topic], metadata_interval: '1h' });
    await run.received(5);
    const first = run.intake.current;
    expect(await first.spec.divergences([first.states[0].leaderEpoch])).toEqual([undefined]);
    await movePartition(kafka, topic, 2);
    await publish(topic, numbered(5, 5));
    await run.received(10);
    expect([first.closes, first.streams[0].next]).toEqual([['drain'], 5]);
    expect(await run.intake.current.spec.divergences([first.states[0].leaderEpoch])).toEqual([5]);
    expect(run.intake.outages).toEqual([]);
  });

  it('diverges nowhere before the end of an empty log, an epoch without records, or an expired log', async () => {
    const topic = await createTopic(kafka, { on: [1] });
    const empty = await look(topic);
    await movePartition(kafka, topic, 2);
    expect((await look(topic, empty.epoch)).divergence).toBe(0);
    await publish(topic, numbered(5));
    await movePartition(kafka, topic, 1);
    const idle = await look(topic);
    await movePartition(kafka, topic, 2);
    await publish(topic, numbered(5));
    expect((await look(topic, idle.epoch)).divergence).toBe(5);
    await deleteRecords(kafka, topic, 7);
    expect((await look(topic, idle.epoch)).divergence).toBe(7);
  });

  it('is not taken for a cut when the new leader copied a log from which compaction had removed a whole epoch', async () => {
    const config = { 'cleanup.policy': 'compact', 'segment.ms': '1', 'min.cleanable.dirty.ratio': '0' };
    const topic = await createTopic(kafka, { on: [1], config });
    await publish(topic, [{ key: 'kept', value: 'x' }]);
    await movePartition(kafka, topic, 2);
    await publish(topic, numbered(3, 0, { key: 'replaced' }));
    const { epoch } = await look(topic);
    await movePartition(kafka, topic, 1);
    for (const key of ['replaced', 'a', 'b']) await publish(topic, [{ key, value: 'x' }]);
    await eventually(async () => {
      const run = startSource({ brokers: kafka.brokers, topics: [topic] });
      await run.until(() => run.intake.messages.at(-1)?.position === 6);
      await run.stop();
      expect(run.intake.messages.map(({ position }) => position)).toEqual([0, 4, 5, 6]);
    });
    await movePartition(kafka, topic, 2);
    expect((await look(topic, epoch)).divergence).toBe(4);
    const starts = readFileSync(join(partitionFolder(kafka.spare, topic), 'leader-epoch-checkpoint'), 'utf8');
    expect(starts).not.toMatch(/ 1$/m);
  });
});

it('leaves a topic that was created again to its identity, or else says that all of it differs', async () => {
  const topic = await createTopic(kafka, { on: [2] });
  await movePartition(kafka, topic, 1);
  const { epoch } = await look(topic);
  await withAdmin(kafka, (admin) => admin.deleteTopics({ topics: [topic] }));
  await eventually(() => createTopic(kafka, { name: topic, on: [1] }));
  await publish(topic, numbered(5));
  expect((await look(topic, epoch)).divergence).toBeUndefined();
  const old = await startKafkaProxy(kafka.steady, { maxVersions: WITHOUT_TOPIC_IDS });
  expect((await look(topic, epoch, old.brokers)).divergence).toBe(0);
});

it('finds where a log was cut, also on a leader that never had the epoch, and no cut after a crash', async () => {
  const [cut, forked, whole] = await Promise.all([1, 2, 3].map(() => createTopic(kafka, { on: [2] })));
  for (const topic of [cut, forked, whole])
    for (const count of [10, 2]) await publish(topic, numbered(count));
  const before = await Promise.all([look(cut), look(whole)]);
  const [folder, otherReplica] = [partitionFolder(kafka.spare, forked), scratchFolder('replica')];
  await kafka.spare.stop('SIGKILL');
  cpSync(folder, otherReplica, { recursive: true });
  for (const topic of [cut, forked]) cutLog(kafka.spare, topic, 10);
  await kafka.spare.start();
  for (const topic of [cut, forked, whole]) await publish(topic, numbered(5));
  expect((await look(cut, before[0].epoch)).divergence).toBe(10);
  expect((await look(whole, before[1].epoch)).divergence).toBe(12);

  // The replica that comes back has offsets 10 and 11 of the first epoch, where the second epoch wrote others.
  const { epoch } = await look(forked);
  await kafka.spare.stop();
  rmSync(folder, { recursive: true });
  cpSync(otherReplica, folder, { recursive: true });
  await kafka.spare.start();
  await publish(forked, numbered(5));
  expect((await look(forked, epoch)).divergence).toBe(10);
});

it('reads on without a partition that has no leader, also after a restart, and takes it up again', async () => {
  // Two topics, since kafkajs cannot publish to one that lacks any leader.
  const [topic, away] = await Promise.all([1, 2].map((nodeId) => createTopic(kafka, { on: [nodeId] })));
  const options = { brokers: kafka.brokers, topics: [topic, away] };
  const outage = `Kafka partition ${away}/0 cannot be read: there is no leader; its brokers may be down`;
  const first = startSource(options);
  await first.ready();
  await kafka.spare.stop();
  await first.until(() => first.intake.outages.at(-1) === outage);
  expect(first.intake.current.spec.logs).toEqual([{ topic, partition: 0 }]);
  await publish(topic, numbered(1));
  await first.received(1);
  await first.stop();

  const second = startSource({ ...options, group: first.group });
  await publish(topic, numbered(1, 1));
  await second.received(1);
  expect(second.intake.outages).toEqual([outage]);
  await kafka.spare.start();
  await publish(away, numbered(1, 2));
  await second.received(2);
  expect(second.intake.values).toEqual(['m1', 'm2']);
  expect(second.intake.outages.at(-1)).toBeUndefined();
});
