import { startKafka } from '../../test/services/kafka.ts';
import { shared, sharedRegistry } from '../../test/services/shared.ts';
import { createTopic, withAdmin } from '../../test/support/kafka.ts';
import { Ledger } from '../ledger.ts';
import { messagesOf, type Workload } from '../workloads/workload.ts';
import { BatchBuilder, connectProducer, produceRequest, takeBatches } from './producer.ts';

interface SequenceSpec {
  workload: Workload;
  /** How many different messages there are. */
  distinct: number;
  partitions: number;
  /** The size of the producer's batches. */
  batchBytes: number;
}

export interface TopicSpec extends SequenceSpec {
  /** Generating is slow, so a topic may hold the same messages several times over. */
  repeats: number;
  compression?: 'gzip' | 'snappy' | 'lz4' | 'zstd';
}

export type Topic = Awaited<ReturnType<typeof prepareTopic>>;

export const TOPIC_DEFAULTS = { partitions: 4, batchBytes: 64 * 1024 };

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

const alike = <T extends object>(a: T, b: T) => Object.keys({ ...a, ...b }).every((key) => a[key] === b[key]);

let latest: { spec: SequenceSpec; ledger: Ledger; requests: Buffer[] } | undefined;

/** The messages, encoded for one request after another. Neighbouring topics often hold the same ones. */
function sequenceOf(spec: SequenceSpec, schemaId: number) {
  if (latest && alike(spec, latest.spec)) return latest;
  const { workload, distinct, partitions, batchBytes } = spec;
  const ledger = new Ledger(workload.columns);
  const requests: Buffer[] = [];
  const builders = Array.from({ length: partitions }, () => new BatchBuilder());
  for (const { id, seq, message } of messagesOf(workload, distinct, partitions, schemaId)) {
    ledger.record(id, seq, message);
    builders[seq % partitions].add(id, message.value);
    const roundIsOver = (seq + 1) % partitions === 0;
    if ((roundIsOver && builders[0].length >= batchBytes) || seq === distinct - 1)
      requests.push(takeBatches(builders));
  }
  latest = { spec, ledger, requests };
  return latest;
}

/** Creates an empty topic. Each call of its `fill` sends all the messages. */
export async function prepareTopic({ repeats, compression, ...spec }: TopicSpec) {
  const { workload, partitions, distinct } = spec;
  const kafka = await benchKafka();
  // The broker compresses, so the batches are exactly what a Java producer would have written.
  const config = { 'compression.type': compression ?? 'producer', 'segment.bytes': String(2 ** 28) };
  const name = await createTopic(kafka, { partitions, config });
  const schemaId = workload.schema && (await register(`${name}-value`, workload));
  const { ledger } = sequenceOf(spec, schemaId);

  async function fill() {
    const { requests } = sequenceOf(spec, schemaId);
    const producer = await connectProducer(kafka.port);
    for (let round = 0; round < repeats; round++) {
      for (const batches of requests) await producer.send(produceRequest(name, batches));
    }
    await producer.close();
  }

  const remove = () => withAdmin(kafka, (admin) => admin.deleteTopics({ topics: [name] }));
  return { name, partitions, repeats, messages: distinct * repeats, ledger, fill, remove };
}

async function register(subject: string, { schema }: Workload): Promise<number> {
  const registry = await sharedRegistry();
  return registry.register(subject, schema.text, { schemaType: schema.format.toUpperCase() });
}

const filled = new Map<TopicSpec, Topic>();

/** Neighbouring cases share topics. All others are deleted, so that these stay in the page cache. */
export async function filledTopics(specs: TopicSpec[]): Promise<Topic[]> {
  for (const [spec, topic] of filled) {
    if (specs.some((wanted) => alike(wanted, spec))) continue;
    filled.delete(spec);
    await topic.remove();
  }
  const topics: Topic[] = [];
  for (const spec of specs) {
    let topic = [...filled].find(([held]) => alike(held, spec))?.[1];
    if (!topic) {
      topic = await prepareTopic(spec);
      await topic.fill();
      filled.set(spec, topic);
    }
    topics.push(topic);
  }
  return topics;
}
