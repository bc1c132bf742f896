import { startKafka } from '../../test/services/kafka.ts';
import { shared, sharedRegistry } from '../../test/services/shared.ts';
import { createTopic, withAdmin } from '../../test/support/kafka.ts';
import { Ledger } from '../ledger.ts';
import { messagesOf, type Workload } from '../workloads/workload.ts';
import { BatchBuilder, connectProducer, produceRequest } from './producer.ts';

export interface TopicSpec {
  workload: Workload;
  messages: number;
  /** Generating is slow, so the messages may be one sequence that is sent this many times. */
  repeats: number;
  partitions: number;
  /** The size of the producer's batches. */
  batchBytes: number;
  compression?: 'gzip' | 'snappy' | 'lz4' | 'zstd';
}

export type Topic = Awaited<ReturnType<typeof prepareTopic>>;

export const TOPIC_DEFAULTS = { repeats: 1, partitions: 4, batchBytes: 64 * 1024 };

export const benchKafka = shared(() =>
  startKafka({
    heap: '1g',
    listeners: ['tls'],
    // Gives the disk space of finished cases back at once.
    properties: {
      'log.segment.delete.delay.ms': 0,
      'log.retention.check.interval.ms': 1000,
      'log.initial.task.delay.ms': 0,
    },
  }),
);

/** Creates an empty topic. Its `fill` sends the messages, and can be called again if they repeat. */
export async function prepareTopic(spec: TopicSpec) {
  const { workload, repeats, partitions, batchBytes, compression = 'producer' } = spec;
  const kafka = await benchKafka();
  // The broker compresses, so the batches are exactly what a Java producer would have written.
  const config = { 'compression.type': compression, 'segment.bytes': String(2 ** 28) };
  const name = await createTopic(kafka, { partitions, config });
  const schemaId = workload.schema && (await register(`${name}-value`, workload));
  const distinct = Math.ceil(spec.messages / repeats);
  const ledger = new Ledger(workload.columns);
  const kept: Buffer[] = [];

  function* generate() {
    const builders = Array.from({ length: partitions }, () => new BatchBuilder());
    for (const { id, seq, message } of messagesOf(workload, distinct, partitions, schemaId)) {
      ledger.record(id, seq, message);
      builders[seq % partitions].add(id, message.value);
      const roundIsOver = (seq + 1) % partitions === 0;
      if ((roundIsOver && builders[0].length >= batchBytes) || seq === distinct - 1) {
        const request = produceRequest(name, builders);
        if (repeats > 1) kept.push(request);
        yield request;
      }
    }
  }

  async function fill() {
    const producer = await connectProducer(kafka.port);
    for (let round = 0; round < repeats; round++) {
      for (const request of kept.length > 0 ? kept : generate()) await producer.send(request);
    }
    await producer.close();
  }

  const remove = () => withAdmin(kafka, (admin) => admin.deleteTopics({ topics: [name] }));
  return { ...spec, name, messages: distinct * repeats, ledger, fill, remove };
}

async function register(subject: string, { schema }: Workload): Promise<number> {
  const registry = await sharedRegistry();
  return registry.register(subject, schema.text, { schemaType: schema.format.toUpperCase() });
}

let last: { spec: TopicSpec; topic: Topic } | undefined;

/** Neighbouring cases share a topic. Only the latest is kept, so that it stays in the page cache. */
export async function filledTopic(spec: TopicSpec): Promise<Topic> {
  if (last && Object.keys(spec).every((key) => spec[key] === last.spec[key])) return last.topic;
  await last?.topic.remove();
  last = undefined;
  const topic = await prepareTopic(spec);
  await topic.fill();
  last = { spec, topic };
  return topic;
}
