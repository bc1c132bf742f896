import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { Link } from '../../../connectors/kafka/client/link.ts';
import { requestMetadata } from '../../../connectors/kafka/client/metadata.ts';
import type { Kafka } from '../../services/kafka.ts';
import { sharedKafka } from '../../services/shared.ts';
import { eventually } from '../../support/eventually.ts';
import { committedOffsets, createTopic, deleteRecords, produce, withAdmin } from '../../support/kafka.ts';
import { recordingLog } from '../../support/log.ts';
import { uniqueName } from '../../support/names.ts';
import { createSource, numbered, RecordingIntake, startSource, textOf, warningsOf } from './harness.ts';

let kafka: Kafka;
let brokers: string[];
beforeAll(async () => {
  kafka = await sharedKafka();
  brokers = kafka.brokers;
  // The first use of a group creates the offsets topic, which takes long on a busy machine.
  await committedOffsets(kafka, uniqueName(), await createTopic(kafka));
});

const valuesOf = (records) => records.map(({ value }) => value);

async function topicWith(records, options = {}) {
  const topic = await createTopic(kafka, options);
  await produce(kafka, topic, records);
  return topic;
}

describe('reading', () => {
  it('gives every part of a message, and commits only what the runtime commits', async () => {
    const topic = await topicWith([
      { key: 'k', value: 'v', headers: { trace: ['first', 'last'], ünï: 'x' }, timestamp: 1709640000125 },
      { key: 'gone', value: null },
    ]);
    const run = startSource({ brokers, topics: [topic] });
    await run.received(2);
    const [message, tombstone] = run.intake.messages;
    expect(message).toMatchObject({ topic, partition: 0, position: 0, timestamp: 1709640000125 });
    expect([message.key, message.value, message.header('trace'), message.header('ünï')].map(textOf)).toEqual([
      'k',
      'v',
      'last',
      'x',
    ]);
    expect(tombstone.value).toBeNull();
    expect(run.intake.current.streams[0].end).toBe(2);
    expect(await committedOffsets(kafka, run.group, topic)).toEqual([0]);

    await run.stop();
    expect(run.intake.current.closes).toEqual(['drain']);
    expect(warningsOf(run.log)).toEqual([]);
    const { groups } = await withAdmin(kafka, (admin) => admin.describeGroups([run.group]));
    expect(groups[0].members).toEqual([]);

    const again = startSource({ brokers, topics: [topic], group: run.group });
    await again.ready();
    expect(again.intake.current.states).toEqual([
      {
        earliest: 0,
        start: 0,
        end: 2,
        highWatermark: 2,
        leaderEpoch: expect.any(String),
        committed: { next: 2, note: 'drained' },
        identity: expect.any(String),
      },
    ]);
  });

  it('goes on where it was refused, and follows the runtime backwards and forwards', async () => {
    const records = numbered(3000);
    const intake = new RecordingIntake();
    intake.allow(1500);
    const run = startSource({ brokers, topics: [await topicWith(records)] }, { intake });
    await run.received(1500);
    const [stream] = intake.current.streams;
    intake.allow(10);
    await run.received(1510);
    stream.next = 700;
    intake.allow(5);
    await run.received(1515);
    stream.next = 2990;
    intake.allow();
    await run.received(1525);
    // Now nothing is published, and nothing but `next` tells of the move.
    stream.next = 2998;
    await run.received(1527);
    const slices = [[0, 1510], [700, 705], [2990], [2998]].flatMap((range) => records.slice(...range));
    expect(intake.values).toEqual(valuesOf(slices));
  });

  it('gives each partition its turn with a small budget, and reads batches larger than that', async () => {
    const topic = await createTopic(kafka, { partitions: 3 });
    const large = 'x'.repeat(200_000);
    for (let round = 0; round < 6; round++) {
      await produce(
        kafka,
        topic,
        [0, 1, 2].map((partition) => ({ partition, value: large + round })),
      );
    }
    const run = startSource({ brokers, topics: [topic] }, { bufferBytes: 64 * 1024 });
    await run.received(18);
    expect(run.intake.values).toEqual([0, 1, 2, 3, 4, 5].flatMap((round) => Array(3).fill(large + round)));
  });

  it('assigns again when retention overtakes it, and keeps the lag fresh while it waits', async () => {
    const topic = await createTopic(kafka);
    const intake = new RecordingIntake();
    const run = startSource({ brokers, topics: [topic], metadata_interval: '100ms' }, { intake });
    await produce(kafka, topic, numbered(10));
    await run.received(10);
    intake.allow(0);
    for (let round = 1; round <= 5; round++) await produce(kafka, topic, numbered(10, 10 * round));
    await run.until(() => intake.current.streams[0].end === 60);
    await deleteRecords(kafka, topic, 55);
    intake.allow();
    await run.until(() => intake.values.at(-1) === 'm59');
    expect(intake.assignments[0].closes).toEqual(['drain']);
    expect(intake.current.states[0].earliest).toBe(55);
    expect(intake.current.states[0].committed.next).toBeLessThan(55);
  });
});

describe('start', () => {
  const hour = 3_600_000;
  const now = Date.now();
  let topic: string;
  beforeAll(async () => {
    topic = await topicWith([5, 3, 1].map((hours) => ({ value: 'v', timestamp: now - hours * hour })));
  });

  it.each([
    [undefined, 'keyed', 0],
    [undefined, 'blink', 3],
    ['earliest', 'blink', 0],
    ['latest', 'append', 3],
    ['2h', 'append', 2],
    ['1m', 'append', 3],
    [new Date(now - 4 * hour).toISOString(), 'append', 1],
  ])('%s for a %s table', async (start, tableKind, expected) => {
    const run = startSource({ brokers, topics: [topic], start }, { tableKind });
    await run.ready();
    expect(run.intake.current.states[0].start).toBe(expected);
    expect(await run.intake.current.spec.positionsAt(now - 3 * hour)).toEqual([1]);
  });
});

describe('topics that change', () => {
  it('names a near topic, creates nothing, and reads the missing one from its beginning', async () => {
    const near = await createTopic(kafka);
    const topic = near.slice(0, -1);
    const run = startSource({ brokers, topics: [topic], start: 'latest', metadata_interval: '100ms' });
    await run.ready();
    await sleep(300);
    expect(warningsOf(run.log)).toEqual([`Kafka has no topic "${topic}" yet; did you mean ${near}?`]);
    await createTopic(kafka, { name: topic });
    await produce(kafka, topic, numbered(2));
    await run.received(2);
  });

  it('reads new partitions and new matches of a pattern from their beginnings', async () => {
    const prefix = uniqueName();
    const old = await topicWith(numbered(3, 100), { name: `${prefix}-old` });
    await topicWith(numbered(1, 200), { name: `not-${prefix}-this` });
    const options = { brokers, topic_pattern: `${prefix}-.*`, start: 'latest', metadata_interval: '1500ms' };
    const run = startSource(options);
    await run.ready();
    await withAdmin(kafka, (admin) =>
      admin.createPartitions({ topicPartitions: [{ topic: old, count: 2 }] }),
    );
    await topicWith(numbered(1, 1), { name: `${prefix}-new` });
    await eventually(() => produce(kafka, old, numbered(1, 0, { partition: 1 })));
    await run.received(2);
    expect(run.intake.values.toSorted()).toEqual(['m0', 'm1']);
    const starts = run.intake.current.states.map(({ start }) => start);
    expect(starts).toEqual([0, 3, 0]);
  });

  it('tells a topic that was created again by its identity, and carries no commit over', async () => {
    const topic = await topicWith(numbered(2));
    const run = startSource({ brokers, topics: [topic], metadata_interval: '200ms' });
    await run.received(2);
    const before = run.intake.current.states[0].identity;
    await withAdmin(kafka, (admin) => admin.deleteTopics({ topics: [topic] }));
    await topicWith(numbered(5, 10), { name: topic });
    await run.received(7);
    expect(run.intake.values.slice(2)).toEqual(valuesOf(numbered(5, 10)));
    expect(run.intake.current.states[0].identity).not.toBe(before);
  });
});

it('gets the same metadata, less the ids and epochs, in the versions that older brokers offer', async () => {
  const names = [await createTopic(kafka, { partitions: 3 }), 'no.such.thing.at.all'];
  const settings = { clientId: 'test', requestTimeoutMs: 30_000, log: recordingLog() };
  const link = new Link({ host: '127.0.0.1', port: kafka.port }, false, settings);
  onTestFinished(() => link.close());
  const current = await requestMetadata(link, names);
  link.supports = ({ apiVersion }) => apiVersion < 10;
  const withoutIds = current.topics.map((topic) => ({ ...topic, id: '' }));
  expect((await requestMetadata(link, names)).topics).toEqual(withoutIds);
  link.supports = () => false;
  const old = await requestMetadata(link, names);
  expect(old.topics).toEqual(withoutIds.map((topic) => ({ ...topic, leaderEpochs: [] })));
  expect(old.brokers).toMatchObject([{ nodeId: 1, host: '127.0.0.1', port: kafka.port }]);
  expect((await requestMetadata(link, 'all')).topics.map(({ name }) => name)).toContain(names[0]);
});

describe('looking without consuming', () => {
  it('peeks at recent messages of all partitions, then at new ones', async () => {
    const topic = await topicWith([...numbered(900, 0, { partition: 0 }), { value: 'other', partition: 1 }], {
      partitions: 2,
    });
    const { source, group } = createSource({ brokers, topics: [topic] });
    const controller = new AbortController();
    const seen = [];
    for await (const message of source.peek(controller.signal)) {
      seen.push(message);
      if (seen.length === 251) await produce(kafka, topic, [{ value: 'new', partition: 1 }]);
      if (seen.length === 252) setTimeout(() => controller.abort(), 20);
    }
    const values = seen.map(({ value }) => textOf(value));
    expect(values.toSorted()).toEqual([...valuesOf(numbered(250, 650)), 'new', 'other']);
    expect(await withAdmin(kafka, (admin) => admin.listGroups())).not.toMatchObject({
      groups: expect.arrayContaining([expect.objectContaining({ groupId: group })]),
    });
  });

  it('refuses to peek at nothing', async () => {
    const { source } = createSource({ brokers, topics: ['no.such.thing.at.all'] });
    const messages = source.peek(new AbortController().signal)[Symbol.asyncIterator]();
    await expect(messages.next()).rejects.toThrow('Kafka has no topic "no.such.thing.at.all"');
  });

  it('inspects the backlog and the topics', async () => {
    const topic = await topicWith(numbered(7), { partitions: 2 });
    const { source, group } = createSource({ brokers, topics: [topic, 'no.such.thing.at.all'] });
    const { signal } = new AbortController();
    expect(await source.inspect(signal)).toEqual({
      backlog: 7,
      warnings: [expect.stringContaining('no.such')],
    });
    const run = startSource({ brokers, topics: [topic], group });
    await run.received(7);
    await run.stop();
    expect((await source.inspect(signal)).backlog).toBe(0);
  });
});
