/** An MQTT or RabbitMQ backlog into an append table, and the same rows brought back from the journal. */
import { uniqueName } from '../../test/support/names.ts';
import type { Job, Measurement } from '../arena.ts';
import type { Case, Rival } from '../case.ts';
import {
  bridgeConfig,
  drainWithNoSink,
  installPythonBridge,
  launchBridge,
  launchPythonBridge,
} from '../contenders.ts';
import { generate, newQueue, type Queue, type QueueKind } from '../queues.ts';
import { inTurns } from '../turns.ts';
import type { Workload } from '../workloads/workload.ts';

const WARM_UP_SHARE = 0.1;

export function queueRace(name: string, kind: QueueKind, workload: Workload, messages: number): Case {
  return {
    name,
    async run(context) {
      await installPythonBridge();
      const arena = await context.arena();
      const drains: ((queue: Queue, job: Job) => Promise<Measurement>)[] = [
        (queue, job) => arena.pass(job, () => launchPythonBridge(arena, queue, workload)),
        async (queue, job) => {
          const file = await bridgeConfig(arena, { workload, kind: job.kind, sources: [queue.source] });
          return arena.pass(job, () => launchBridge(file, context));
        },
        (queue, job) => drainWithNoSink(queue, job.messages),
      ];

      /** Publishing takes longer than draining, so each message is published once for all sides of a round. */
      function measure(rounds: number, count: number, sides = drains) {
        const { payloads, expected } = generate(workload, count);
        const job: Job = { kind: 'append', columns: workload.columns, messages: count, expected };
        let queues: Queue[];
        async function fill() {
          const route = uniqueName('route');
          queues = await Promise.all(sides.map(() => newQueue(kind, route)));
          await queues[0].fill(payloads);
        }
        const passes = sides.map(
          (drain, side) => () => drain(queues[side], job).finally(queues[side].remove),
        );
        return inTurns(rounds, passes, fill);
      }

      const count = context.scaled(messages);
      await measure(1, Math.ceil(count * WARM_UP_SHARE), drains.slice(0, 2));
      const [python, bridge, noSink] = await measure(context.pairs, count);
      const rivals: Rival[] = [
        { name: 'Python bridge', passes: python, goal: { span: 'warm', ratio: 2 } },
        { name: 'no sink', passes: noSink, goal: { span: 'warm', ratio: 0.9 } },
      ];
      return { race: { messages: count, bridge, rivals } };
    },
  };
}

/** Its rate counts rows, since the journal holds no messages. */
export function journalRestore(name: string, workload: Workload, messages: number): Case {
  return {
    name,
    async run(context) {
      const arena = await context.arena();
      const { payloads, expected } = generate(workload, context.scaled(messages));
      const queue = await newQueue('mqtt');
      await queue.fill(payloads);
      const job: Job = { kind: 'append', columns: workload.columns, messages: expected.rows, expected };
      const file = await bridgeConfig(arena, { workload, kind: job.kind, sources: [queue.source] });
      const pass = () => arena.pass(job, () => launchBridge(file, context));
      // The first pass drains the broker. After each, the referee drops the table, as a restart would.
      await pass();
      const [bridge] = await inTurns(context.pairs, [pass]);
      return { race: { messages: expected.rows, bridge, rivals: [] } };
    },
  };
}
