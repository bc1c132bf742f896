import { type AssignmentSpec, BridgeError, describeError, type LogState } from '../../src/plugin.ts';
import type { Cluster, PinnedLog } from './client/cluster.ts';
import { tombstoneRetentions } from './client/configs.ts';
import { describeHistories, findDivergences } from './client/epochs.ts';
import { highWatermarks, offsetsAt } from './client/offsets.ts';
import { logName } from './client/wire.ts';
import type { TopicView } from './group/assignor.ts';
import type { Generation } from './group/generation.ts';
import type { KafkaSettings } from './settings.ts';

/** What the runtime may ask about some partitions of one generation. `onFailure` hints that a leader may have moved. */
export function assignmentSpec(
  settings: KafkaSettings,
  cluster: Cluster,
  generation: Generation,
  topics: readonly TopicView[],
  logs: readonly PinnedLog[],
  onFailure: (problem: string) => void,
): AssignmentSpec {
  const { coordinator, assignment } = generation;
  const newLogs = new Set(assignment.logs.filter(({ isNew }) => isNew).map(logName));
  const isSameTopic = ({ topic, topicId }: PinnedLog): boolean => cluster.topic(topic)?.id === topicId;
  const failed = (error: unknown): never => {
    onFailure(describeError(error));
    throw error;
  };

  async function describe(): Promise<LogState[]> {
    const [bounds, commits] = await Promise.all([
      settings.bounds(cluster, logs),
      coordinator.committed(logs),
    ]);
    const watermarks = await highWatermarks(cluster, logs);
    // These come after the offsets, to prove that those belong to the pinned epochs and topics.
    const [histories] = await Promise.all([describeHistories(cluster, logs), cluster.refresh(logs)]);
    if (!logs.every(isSameTopic)) {
      throw new BridgeError('KAFKA_TOPIC_DELETED', 'A Kafka topic has been deleted', { retry: true });
    }
    // This comes last, to prove that no other member had the partitions while the answers were read.
    await generation.heartbeat();
    return logs.map((log, index) => ({
      ...bounds[index],
      ...(newLogs.has(logName(log)) && { start: bounds[index].earliest }),
      highWatermark: watermarks[index],
      leaderEpoch: histories[index],
      committed: commits[index],
      identity: log.topicId,
    }));
  }

  return {
    logs: logs.map(({ topic, partition }) => ({ topic, partition })),
    group: coordinator.groupId,
    partitionCounts: new Map(topics.map(({ name, partitions }) => [name, partitions])),
    peers: assignment.peers,
    describe: () => describe().catch(failed),
    divergences: (leaderEpochs) => findDivergences(cluster, logs, leaderEpochs).catch(failed),
    positionsAt: (epochMs) => offsetsAt(cluster, logs, epochMs).catch(failed),
    tombstoneRetentions: () => tombstoneRetentions(cluster, logs),
    commit: (commits) =>
      generation.commit(
        logs.flatMap((log, index) => {
          const commit = commits[index];
          // An offset from a deleted topic would pass over the first messages of its successor.
          return commit && isSameTopic(log) ? [{ ...log, ...commit }] : [];
        }),
      ),
  };
}
