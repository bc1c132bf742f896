import { gunzipSync } from 'node:zlib';
import { beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import type { Kafka } from '../../services/kafka.ts';
import { sharedKafka } from '../../services/shared.ts';
import { eventually } from '../../support/eventually.ts';
import { committedOffsets, createTopic, kafkaClient, produce } from '../../support/kafka.ts';
import { API, GROUP_REQUESTS, startKafkaProxy, WITHOUT_EPOCHS } from '../../support/kafka-proxy.ts';
import { uniqueName } from '../../support/names.ts';
import { createSource, numbered, RecordingIntake, startSource, textOf, warningsOf } from './harness.ts';

let kafka: Kafka;
let brokers: string[];
beforeAll(async () => {
  kafka = await sharedKafka();
  brokers = kafka.brokers;
  await committedOffsets(kafka, uniqueName(), await createTopic(kafka));
});

describe('a member that is cut off from its group', () => {
  it('has given its partitions up by the time that another gets them', async () => {
    const [topic, proxy] = await Promise.all([createTopic(kafka), startKafkaProxy(kafka)]);
    const first = startSource({ brokers: proxy.brokers, topics: [topic], session_timeout: '3s' });
    await first.ready();
    expect(first.intake.current.spec.group).toBe(first.group);
    proxy.dropped = GROUP_REQUESTS;
    const heir = startSource({ brokers, topics: [topic], group: first.group });
    await heir.ready();
    expect(first.intake.current.closes).toEqual(['lost']);
    await produce(kafka, topic, numbered(5));
    await heir.received(5);
    expect(first.intake.messages).toEqual([]);
    await expect(first.done).rejects.toMatchObject({ code: 'KAFKA_SESSION_EXPIRED', retry: true });
  });

  it('refuses to describe its logs from answers that arrive after they have moved', async () => {
    const [topic, proxy] = await Promise.all([createTopic(kafka), startKafkaProxy(kafka)]);
    const first = startSource({ brokers: proxy.brokers, topics: [topic], session_timeout: '3s' });
    await first.ready();
    // Even the heartbeat that ends the description is answered in good faith, only late.
    let [isDescribed, heir] = [false, undefined];
    proxy.beforeAnswer = (apiKey) => {
      isDescribed ||= apiKey === API.OffsetForLeaderEpoch;
      if (!isDescribed || apiKey !== API.Heartbeat) return;
      proxy.dropped = GROUP_REQUESTS;
      heir ??= startSource({ brokers, topics: [topic], group: first.group });
      return heir.ready();
    };
    await expect(first.intake.current.spec.describe()).rejects.toThrow('another member');
    await heir.ready();
  });
});

it('tells the high watermark while an open transaction holds the end back', async () => {
  const topic = await createTopic(kafka);
  await produce(kafka, topic, numbered(3));
  const producer = kafkaClient(kafka).producer({ transactionalId: uniqueName(), maxInFlightRequests: 1 });
  onTestFinished(() => producer.disconnect());
  await eventually(() => producer.connect());
  const transaction = await producer.transaction();
  await transaction.send({ topic, messages: numbered(4) });
  const run = startSource({ brokers, topics: [topic] });
  await run.ready();
  expect(run.intake.current.states).toMatchObject([{ end: 3, highWatermark: 7 }]);
  await transaction.abort();
});

it('reads from a broker without leader epochs, and claims no divergence', async () => {
  const [topic, proxy] = await Promise.all([
    createTopic(kafka),
    startKafkaProxy(kafka, { maxVersions: WITHOUT_EPOCHS }),
  ]);
  await produce(kafka, topic, numbered(3));
  const run = startSource({ brokers: proxy.brokers, topics: [topic] });
  await run.received(3);
  expect(run.intake.current.states).toMatchObject([{ leaderEpoch: undefined, identity: '' }]);
  expect(await run.intake.current.spec.divergences(['/3/0:1'])).toEqual([undefined]);
});

it('reports a leader that is named but never answers', async () => {
  const [topic, proxy] = await Promise.all([createTopic(kafka), startKafkaProxy(kafka)]);
  const run = startSource({ brokers: proxy.brokers, topics: [topic], metadata_interval: '200ms' });
  await run.ready();
  proxy.dropped = [API.Fetch, API.ListOffsets];
  await run.until(() => run.intake.outages.length > 0);
  expect(run.intake.outages[0]).toMatch(`${topic}/0 cannot be read: its leader, broker 1, does not answer`);
  proxy.dropped = [];
  await produce(kafka, topic, numbered(3));
  await run.received(3);
  expect(run.intake.outages.at(-1)).toBeUndefined();
});

it('keeps all partitions with the single reader while others join, and hands them all on', async () => {
  const topic = await createTopic(kafka, { partitions: 3 });
  const group = uniqueName();
  // Members are ordered by client id, so each newcomer would come first.
  const member = (name) =>
    startSource(
      { brokers, topics: [topic], group, client_id: name },
      { singleReader: true, intake: new RecordingIntake(name) },
    );
  const countsOf = async (...runs) => {
    await eventually(() => runs.every(({ intake }) => intake.current?.spec.peers.length === runs.length));
    return runs.map(({ intake }) => intake.current.spec.logs.length);
  };
  const first = member('z');
  await first.ready();
  const others = [member('b'), member('a')];
  expect(await countsOf(first, ...others)).toEqual([3, 0, 0]);
  await first.stop();
  expect((await countsOf(...others)).toSorted()).toEqual([0, 3]);
});

describe('a batch that expands past the limit', () => {
  const reason = expect.stringMatching(/^offsets 1 to 2 of Kafka partition .* source.max_batch_bytes/);
  let options: object;
  beforeAll(async () => {
    const topic = await createTopic(kafka);
    await produce(kafka, topic, numbered(1));
    await produce(kafka, topic, [{ value: ' '.repeat(200_000) }, { value: 'inside' }], { gzip: true });
    await produce(kafka, topic, numbered(1, 1));
    options = { brokers, topics: [topic], max_batch_bytes: '100kB' };
  });

  it('is set aside whole', async () => {
    const run = startSource(options);
    await run.received(2);
    expect(run.intake.values).toEqual(['m0', 'm1']);
    expect(run.intake.rejections).toMatchObject([{ message: { position: 2 }, reason }]);
    const headerBytes = 61;
    expect(String(gunzipSync(run.intake.rejections[0].message.value.bytes.subarray(headerBytes)))).toMatch(
      'inside',
    );
  });

  it('is named by peek', async () => {
    const { source, log } = createSource(options);
    const values = [];
    for await (const { value } of source.peek(new AbortController().signal)) {
      if (values.push(textOf(value)) === 2) break;
    }
    expect(values).toEqual(['m0', 'm1']);
    expect(warningsOf(log)).toEqual([reason]);
  });
});
