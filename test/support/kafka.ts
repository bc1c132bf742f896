/** Topics, records and offsets for tests. Each call has a connection of its own, so nothing needs closing. */
import kafkajs, { type Admin, type IHeaders } from 'kafkajs';
import { eventually } from './eventually.ts';
import { uniqueName } from './names.ts';
import { toBytes } from './payload.ts';

type Brokers = { brokers: string[] };

export interface TestRecord {
  /** `null` is a tombstone. */
  value: unknown;
  key?: unknown;
  partition?: number;
  headers?: IHeaders;
  timestamp?: number;
}

export function kafkaClient({ brokers }: Brokers) {
  return new kafkajs.Kafka({
    brokers,
    logLevel: kafkajs.logLevel.NOTHING,
    retry: { initialRetryTime: 50, retries: 10 },
  });
}

export async function withAdmin<T>(kafka: Brokers, use: (admin: Admin) => Promise<T>): Promise<T> {
  const admin = kafkaClient(kafka).admin();
  await admin.connect();
  try {
    return await use(admin);
  } finally {
    await admin.disconnect();
  }
}

/** Gives the topic's name once every partition has a leader that answers. `on` names each partition's only broker. */
export function createTopic(
  kafka: Brokers,
  {
    name = uniqueName('topic'),
    partitions = 1,
    config = {} as Record<string, string>,
    on = [] as number[],
  } = {},
): Promise<string> {
  const configEntries = Object.entries(config).map(([name, value]) => ({ name, value }));
  return withAdmin(kafka, async (admin) => {
    const replicaAssignment = on.map((nodeId, partition) => ({ partition, replicas: [nodeId] }));
    const topics = [
      {
        topic: name,
        configEntries,
        ...(on.length > 0 ? { replicaAssignment } : { numPartitions: partitions }),
      },
    ];
    await admin.createTopics({ topics, waitForLeaders: false });
    await eventually(() => admin.fetchTopicOffsets(name));
    return name;
  });
}

/** Resolves when that broker is the partition's leader and only replica. It is a clean change of leader. */
export function movePartition(kafka: Brokers, topic: string, nodeId: number, partition = 0): Promise<void> {
  return withAdmin(kafka, async (admin) => {
    await admin.alterPartitionReassignments({
      topics: [{ topic, partitionAssignment: [{ partition, replicas: [nodeId] }] }],
    });
    await eventually(async () => {
      const { topics } = await admin.fetchTopicMetadata({ topics: [topic] });
      const { leader, replicas } = topics[0].partitions.find(({ partitionId }) => partitionId === partition);
      return leader === nodeId && replicas.length === 1;
    });
  });
}

/** Does what retention would. */
export function deleteRecords(kafka: Brokers, topic: string, before: number): Promise<void> {
  return withAdmin(kafka, async (admin) => {
    // kafkajs finds the leader only of a topic that it has asked about.
    await admin.fetchTopicOffsets(topic);
    await admin.deleteTopicRecords({ topic, partitions: [{ partition: 0, offset: String(before) }] });
  });
}

/** Creates the topic that holds all commits, and moves it to broker 1. */
export async function keepGroupsOnFirstBroker(kafka: Brokers): Promise<void> {
  await committedOffsets(kafka, uniqueName(), await createTopic(kafka, { on: [1] }));
  await movePartition(kafka, '__consumer_offsets', 1);
}

/** Resolves when the broker has confirmed them all. */
export async function produce(
  kafka: Brokers,
  topic: string,
  records: TestRecord[],
  { gzip = false } = {},
): Promise<void> {
  const producer = kafkaClient(kafka).producer({
    createPartitioner: kafkajs.Partitioners.DefaultPartitioner,
  });
  const bytesOrNull = (payload: unknown) => (payload == null ? null : toBytes(payload));
  await producer.connect();
  try {
    // In slices, to stay under the broker's limit for one batch.
    for (let start = 0; start < records.length; start += 1000) {
      const messages = records.slice(start, start + 1000).map((record) => ({
        ...record,
        key: bytesOrNull(record.key),
        value: bytesOrNull(record.value),
        timestamp: record.timestamp?.toString(),
      }));
      await producer.send({ topic, messages, ...(gzip && { compression: kafkajs.CompressionTypes.GZIP }) });
    }
  } finally {
    await producer.disconnect();
  }
}

/** By partition; -1 where the group has committed nothing. */
export function committedOffsets(kafka: Brokers, group: string, topic: string): Promise<number[]> {
  return withAdmin(kafka, async (admin) => {
    // A coordinator that has just started refuses at first.
    const [{ partitions }] = await eventually(() => admin.fetchOffsets({ groupId: group, topics: [topic] }));
    return partitions.toSorted((a, b) => a.partition - b.partition).map(({ offset }) => Number(offset));
  });
}
