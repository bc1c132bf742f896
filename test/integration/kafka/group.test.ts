import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, expect, it, onTestFinished } from 'vitest';
import type { Kafka } from '../../services/kafka.ts';
import { sharedKafka } from '../../services/shared.ts';
import { eventually } from '../../support/eventually.ts';
import { committedOffsets, createTopic, kafkaClient, produce, withAdmin } from '../../support/kafka.ts';
import { uniqueName } from '../../support/names.ts';
import { createSource, numbered, RecordingIntake, startSource } from './harness.ts';

let kafka: Kafka;
beforeAll(async () => {
  kafka = await sharedKafka();
  await committedOffsets(kafka, uniqueName(), await createTopic(kafka));
});

const member = (name, options) =>
  startSource(
    { brokers: kafka.brokers, session_timeout: '3s', ...options },
    { intake: new RecordingIntake(name) },
  );
const together = (...runs) =>
  eventually(() =>
    runs.every(({ intake }) => intake.current?.states && intake.current.spec.peers.length === runs.length),
  );
const membersOf = async (group) =>
  (await withAdmin(kafka, (admin) => admin.describeGroups([group]))).groups[0].members;

it('drains in the old generation, hands over without a repeat, and refuses stale commits', async () => {
  const topic = await createTopic(kafka, { partitions: 4 });
  await produce(kafka, topic, numbered(40));
  const first = member('one', { topics: [topic] });
  await first.received(40);
  const second = member('two', { topics: [topic], group: first.group });
  await together(first, second);
  const [old] = first.intake.assignments;
  expect(old.closes).toEqual(['drain']);
  expect(second.intake.current.spec.peers.toSorted()).toEqual(['one', 'two']);
  expect(second.intake.current.states.map(({ committed }) => committed)).toEqual(
    Array(2).fill({ next: 10, note: 'drained' }),
  );
  await expect(old.spec.commit(Array(4).fill({ next: 0, note: '' }))).rejects.toThrow('another member');
  await expect(old.spec.describe()).rejects.toThrow('another member');

  await produce(kafka, topic, numbered(40, 40));
  await Promise.all([first.received(60), second.received(20)]);
  await second.stop();
  await together(first);
  await produce(kafka, topic, numbered(40, 80));
  await first.received(100);
  expect(new Set([...first.intake.values, ...second.intake.values]).size).toBe(120);
});

it('stays in the group while it has no room and while it drains, but does not hold up a rebalance', async () => {
  const topic = await createTopic(kafka, { partitions: 2 });
  const [stuck, stopping] = [member('stuck', { topics: [topic] }), member('stopping', { topics: [topic] })];
  await Promise.all([stuck.ready(), stopping.ready()]);
  const outage = new Promise(() => {});
  for (const { intake } of [stuck, stopping]) {
    intake.allow(0);
    intake.drainGate = outage;
  }
  await produce(kafka, topic, numbered(4));
  const stopped = stopping.stop();
  await sleep(4000);
  expect([stuck, stopping].map(({ intake }) => intake.assignments.map(({ closes }) => closes))).toEqual([
    [[]],
    [['drain']],
  ]);
  for (const { group } of [stuck, stopping]) expect(await membersOf(group)).toHaveLength(1);

  const [joiner, heir] = [stuck, stopping].map(({ group }) => member('new', { topics: [topic], group }));
  await Promise.all([stopped, together(stuck, joiner), heir.received(4)]);
  for (const { intake } of [stuck, stopping]) expect(intake.assignments[0].closes).toEqual(['drain', 'lost']);
});

it('leaves nothing unread when members have different topics', async () => {
  const [shared, left, right] = await Promise.all([1, 2, 3].map(() => createTopic(kafka, { partitions: 2 })));
  const first = member('one', { topics: [shared, left] });
  const second = member('two', { topics: [shared, right], group: first.group });
  await together(first, second);
  for (const topic of [shared, left, right]) await produce(kafka, topic, numbered(2));
  await Promise.all([first.received(3), second.received(3)]);
  expect(new Set(second.intake.messages.map(({ topic }) => topic))).toEqual(new Set([shared, right]));
});

it('leaves at once when it is stopped while the group keeps it waiting', async () => {
  const topic = await createTopic(kafka);
  const slow = member('slow', { topics: [topic] });
  await slow.ready();
  let openGate = () => {};
  slow.intake.drainGate = new Promise((resolve) => {
    openGate = resolve;
  });
  const waiting = member('waiting', { topics: [topic], group: slow.group, session_timeout: '5m' });
  await eventually(async () => expect(await membersOf(slow.group)).toHaveLength(2));
  await waiting.stop();
  openGate();
  expect(await membersOf(slow.group)).toHaveLength(1);
});

it('says so when another kind of consumer has the group', async () => {
  const topic = await createTopic(kafka);
  const { source, group } = createSource({ brokers: kafka.brokers, topics: [topic] });
  const stranger = kafkaClient(kafka).consumer({ groupId: group, maxWaitTimeInMs: 100 });
  onTestFinished(() => stranger.disconnect());
  await stranger.subscribe({ topics: [topic] });
  await stranger.run({ eachMessage: async () => {} });
  await expect(source.run(new RecordingIntake(), new AbortController().signal)).rejects.toMatchObject({
    code: 'KAFKA_GROUP_IN_USE',
  });
});
