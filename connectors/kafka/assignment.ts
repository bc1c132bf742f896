import type { AssignmentSpec, LogState } from '../../src/plugin.ts';
import type { Cluster } from './client/cluster.ts';
import { offsetsAt } from './client/offsets.ts';
import type { Coordinator } from './group/coordinator.ts';
import type { Generation } from './group/generation.ts';
import type { Setup } from './setup.ts';

/** What the runtime may ask about the partitions of one generation. */
export function assignmentSpec(
  setup: Setup,
  cluster: Cluster,
  coordinator: Coordinator,
  generation: Generation,
): AssignmentSpec {
  const { logs, peers } = generation.share;
  const identityOf = (topic: string): string | undefined => cluster.topic(topic)?.id;
  const identities = logs.map(({ topic }) => identityOf(topic));
  return {
    logs: logs.map(({ topic, partition }) => ({ topic, partition })),
    peers,

    async describe(): Promise<LogState[]> {
      await cluster.refresh(logs);
      const [bounds, commits] = await Promise.all([setup.bounds(cluster, logs), coordinator.committed(logs)]);
      // A member that wakes after its partitions have moved must not act on the new owner's notes.
      await generation.heartbeat();
      return logs.map(({ topic, isNew }, index) => {
        const { earliest, start, end } = bounds[index];
        const identity = identityOf(topic) ?? '';
        return { earliest, end, start: isNew ? earliest : start, committed: commits[index], identity };
      });
    },

    positionsAt: (epochMs) => offsetsAt(cluster, logs, epochMs),

    commit: (commits) =>
      generation.commit(
        logs.flatMap((log, index) => {
          const commit = commits[index];
          // An offset from a deleted topic would pass over the first messages of its successor.
          return commit && identityOf(log.topic) === identities[index] ? [{ ...log, ...commit }] : [];
        }),
      ),
  };
}
