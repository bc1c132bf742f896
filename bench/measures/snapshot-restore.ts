/** A keyed table that Deephaven has lost, brought back from its snapshot and from its topic. */
import { rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { Job } from '../arena.ts';
import type { Case } from '../case.ts';
import { bridgeConfig, launchBridge } from '../contenders.ts';
import { benchKafka, filledTopics, TOPIC_DEFAULTS } from '../kafka/topics.ts';
import { kafkaSource } from '../queues.ts';
import { inTurns } from '../turns.ts';
import type { Workload } from '../workloads/workload.ts';

export function snapshotRestore(name: string, workload: Workload, count: number): Case {
  return {
    name,
    async run(context) {
      const spec = { ...TOPIC_DEFAULTS, workload, distinct: context.scaled(count), repeats: 1 };
      const [arena, [topic]] = await Promise.all([context.arena(), filledTopics([spec])]);
      const { messages, partitions, ledger } = topic;
      const job: Job = {
        kind: 'keyed',
        columns: workload.columns,
        messages,
        partitions,
        expected: ledger.latestRows(),
      };
      const sources = [kafkaSource([(await benchKafka()).listeners.plain], topic.name)];
      const file = await bridgeConfig(arena, { workload, kind: job.kind, sources });
      // Each pass ends with a clean stop, which leaves a snapshot. The referee then drops the table, as a restart would.
      const fromSnapshot = () => arena.pass(job, () => launchBridge(file, context));
      const fromTopic = () => {
        rmSync(join(dirname(file), 'state'), { recursive: true, force: true });
        return fromSnapshot();
      };
      await fromTopic();
      const [passes, bridge] = await inTurns(context.pairs, [fromTopic, fromSnapshot]);
      const rivals = [{ name: 'from the topic', passes, goal: { span: 'fromLaunch', ratio: 5 } as const }];
      return { race: { messages, bridge, rivals } };
    },
  };
}
