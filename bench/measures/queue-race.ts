/** An MQTT or RabbitMQ backlog into an append table, and the same rows brought back from the journal. */
import type { Job, Measurement } from '../arena.ts';
import type { Case } from '../case.ts';
import {
  bridgeConfig,
  drainWithNoSink,
  installPythonBridge,
  launchBridge,
  launchPythonBridge,
} from '../contenders.ts';
import { generate, newQueue, type Queue, type QueueKind } from '../queues.ts';
import type { Workload } from '../workloads/workload.ts';

/** Filling a queue takes longer than draining it, so the warm-up is shorter than the run. */
const WARM_UP_SHARE = 0.2;

export function queueRace(name: string, kind: QueueKind, workload: Workload, messages: number): Case {
  return {
    name,
    async run(context) {
      await installPythonBridge();
      const arena = await context.arena();
      const count = context.scaled(messages);
      const loads = [Math.ceil(count * WARM_UP_SHARE), count].map((size) => generate(workload, size));

      async function warmAndMeasure(drain: (queue: Queue, job: Job) => Promise<Measurement>) {
        let measurement: Measurement;
        for (const { payloads, expected } of loads) {
          const queue = await newQueue(kind);
          await queue.fill(payloads);
          const job: Job = { kind: 'append', columns: workload.columns, messages: payloads.length, expected };
          measurement = await drain(queue, job).finally(queue.remove);
        }
        return measurement;
      }

      const noSink = await warmAndMeasure((queue, job) => drainWithNoSink(queue, job.messages));
      const python = await warmAndMeasure((queue, job) =>
        arena.pass(job, () => launchPythonBridge(arena, queue, workload)),
      );
      const bridge = await warmAndMeasure(async (queue, job) => {
        const file = await bridgeConfig(arena, { workload, kind: job.kind, sources: [queue.source] });
        return arena.pass(job, () => launchBridge(file, context.profileFile));
      });
      const rivals = [
        { name: 'Python bridge', measurement: python, goal: 2 },
        { name: 'no sink', measurement: noSink, goal: 0.9 },
      ];
      return { race: { messages: count, bridge, rivals } };
    },
  };
}

/** Its rate counts rows, since the journal holds no messages. */
export function journalRestore(name: string, workload: Workload, messages: number, beside: string): Case {
  return {
    name,
    beside,
    async run(context) {
      const arena = await context.arena();
      const { payloads, expected } = generate(workload, context.scaled(messages));
      const queue = await newQueue('mqtt');
      await queue.fill(payloads);
      const job: Job = { kind: 'append', columns: workload.columns, messages: expected.rows, expected };
      const file = await bridgeConfig(arena, { workload, kind: job.kind, sources: [queue.source] });
      // The first pass drains the broker. The referee then drops the table, as a restart would.
      await arena.pass(job, () => launchBridge(file));
      const bridge = await arena.pass(job, () => launchBridge(file, context.profileFile));
      return { race: { messages: expected.rows, bridge, rivals: [] } };
    },
  };
}
