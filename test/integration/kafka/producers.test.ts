import { fileURLToPath } from 'node:url';
import { beforeAll, expect, it } from 'vitest';
import { pythonWith } from '../../services/install.ts';
import { type Kafka, runKafkaJava } from '../../services/kafka.ts';
import { run } from '../../services/process.ts';
import { sharedKafka } from '../../services/shared.ts';
import { createTopic, produce } from '../../support/kafka.ts';
import { startSource, textOf } from './harness.ts';

const beside = (name) => fileURLToPath(new URL(name, import.meta.url));

let kafka: Kafka;
let python: string;
beforeAll(async () => {
  [kafka, python] = await Promise.all([sharedKafka(), pythonWith('confluent-kafka==2.16.0')]);
});

const librdkafka = (what, topic) => run(python, [beside('produce.py'), what, kafka.brokers[0], topic]);

it.each([
  ['the Java producer', (topic) => runKafkaJava(beside('Produce.java'), [kafka.brokers[0], topic])],
  ['librdkafka', (topic) => librdkafka('sample', topic)],
])('reads what %s writes with each compression', async (_, write) => {
  const topic = await createTopic(kafka, { partitions: 5, config: { 'retention.ms': '-1' } });
  await write(topic);
  const source = startSource({ brokers: kafka.brokers, topics: [topic] });
  await source.received(5000);
  const expected = Array.from({ length: 1000 }, (_, n) => [
    n,
    n % 3 === 0 ? null : `k${n}`,
    n % 10 === 9 ? null : `é${n}`.repeat(n % 150),
    1709640000000 - n * 5000000,
    n % 2 === 0 ? String(n) : undefined,
  ]);
  for (let partition = 0; partition < 5; partition++) {
    const rows = source.intake.messages
      .filter((message) => message.partition === partition)
      .map((m) => [m.position, textOf(m.key), textOf(m.value), m.timestamp, textOf(m.header('n'))]);
    expect(rows).toEqual(expected);
  }
});

it('reads only committed transactions, and ends before an open one', async () => {
  const topic = await createTopic(kafka);
  await librdkafka('transactions', topic);
  await produce(kafka, topic, [{ value: 'behind the open one' }]);
  const source = startSource({ brokers: kafka.brokers, topics: [topic] });
  await source.until(() => source.intake.current?.streams[0].next === 10);
  expect(source.intake.values).toEqual(['first', 'second']);

  // Both aborted transactions are already open here.
  source.intake.current.streams[0].next = 2;
  await source.received(4);
  expect(source.intake.values).toEqual(['first', 'second', 'first', 'second']);

  const latest = startSource({ brokers: kafka.brokers, topics: [topic], start: 'latest' });
  await latest.ready();
  expect(latest.intake.current.states[0]).toMatchObject({ start: 10, end: 10 });
});

it("gives the broker's time on a topic that asks for it", async () => {
  const topic = await createTopic(kafka, { config: { 'message.timestamp.type': 'LogAppendTime' } });
  const before = Date.now();
  await produce(
    kafka,
    topic,
    [1000, 2000].map((timestamp) => ({ value: 'v', timestamp })),
  );
  const source = startSource({ brokers: kafka.brokers, topics: [topic] });
  await source.received(2);
  const [first, second] = source.intake.messages.map(({ timestamp }) => timestamp);
  expect(first).toBeGreaterThanOrEqual(before);
  expect(second).toBe(first);
});
