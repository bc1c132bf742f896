import { BridgeError, type LogId, type Position } from '../../../src/plugin.ts';
import type { Cluster } from './cluster.ts';
import type { Broker } from './metadata.ts';
import { READ_COMMITTED, READ_UNCOMMITTED, type Requests } from './requests.ts';
import { byTopic, groupBy, logName } from './wire.ts';

const EARLIEST = -2;
const LATEST = -1;
const RETRY_MS = 5000;

export function earliestOffsets(cluster: Cluster, logs: readonly LogId[]): Promise<Position[]> {
  return listOffsets(cluster, logs, EARLIEST);
}

/** An open transaction holds the end back, for its records may yet be committed. */
export function endOffsets(cluster: Cluster, logs: readonly LogId[]): Promise<Position[]> {
  return listOffsets(cluster, logs, LATEST);
}

/** Unlike the ends, these lie past the records of open transactions. */
export function highWatermarks(cluster: Cluster, logs: readonly LogId[]): Promise<Position[]> {
  return listOffsets(cluster, logs, LATEST, READ_UNCOMMITTED);
}

/** Asks one broker once, and leaves each partition's error in its answer. */
export async function askForEnds(
  cluster: Cluster,
  leader: Broker,
  logs: readonly LogId[],
): Promise<{ errorCode: number; offset: string }[]> {
  const request = offsetsRequest(logs, LATEST, READ_COMMITTED);
  const { responses } = await cluster.link(leader, 'query').send('ListOffsets', request, { unchecked: true });
  return inOrderOf(logs, responses);
}

/** The first offsets at or after a time, or the ends. */
export async function offsetsAt(
  cluster: Cluster,
  logs: readonly LogId[],
  epochMs: number,
): Promise<Position[]> {
  // The ends come first, or a message that arrived between the two answers would be passed over.
  const ends = await endOffsets(cluster, logs);
  const found = await listOffsets(cluster, logs, Math.max(0, Math.ceil(epochMs)));
  return found.map((offset, index) => (offset < 0 ? ends[index] : offset));
}

/** Puts the partitions of responses into the order of `logs`. */
export function inOrderOf<Partition extends { partition: number }>(
  logs: readonly LogId[],
  topics: readonly { topic: string; partitions: readonly Partition[] }[],
): Partition[] {
  const answers = new Map(
    topics.flatMap(({ topic, partitions }) =>
      partitions.map((answer) => [logName({ topic, partition: answer.partition }), answer] as const),
    ),
  );
  return logs.map((log) => {
    const answer = answers.get(logName(log));
    if (!answer) throw new Error(`Kafka left ${logName(log)} out of its answer`);
    return answer;
  });
}

function offsetsRequest(
  logs: readonly LogId[],
  timestamp: number,
  isolationLevel: number,
): Requests['ListOffsets']['request'] {
  return {
    isolationLevel,
    topics: byTopic(logs.map(({ topic, partition }) => ({ topic, partition, timestamp }))),
  };
}

function listOffsets(
  cluster: Cluster,
  logs: readonly LogId[],
  timestamp: number,
  isolationLevel: number = READ_COMMITTED,
): Promise<Position[]> {
  let attempts = 0;
  return cluster.retry(async () => {
    if (attempts++ > 0) await cluster.refresh(logs);
    const requests = [...groupBy(logs, (log) => cluster.pin(log)?.leader)].map(async ([leader, led]) => {
      if (!leader) {
        const problem = `Kafka partition ${logName(led[0])} cannot be read: ${cluster.whyNoLeader(led[0])}`;
        throw new BridgeError('KAFKA_NO_LEADER', problem, { retry: true });
      }
      return cluster
        .link(leader, 'query')
        .send('ListOffsets', offsetsRequest(led, timestamp, isolationLevel));
    });
    const answers = (await Promise.all(requests)).flatMap(({ responses }) => responses);
    return inOrderOf(logs, answers).map(({ offset }) => Number(offset));
  }, RETRY_MS);
}
