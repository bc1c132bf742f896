/** From just before a message is published until a listener in the server sees its row in an append table. */
import { setTimeout as sleep } from 'node:timers/promises';
import { LOOPBACK } from '../../test/services/ports.ts';
import type { Arena, Contender, Job } from '../arena.ts';
import { type Case, CONSUMER, type Context, type Gauge } from '../case.ts';
import { bridgeConfig, launchBridge, launchConsumer } from '../contenders.ts';
import { generate, newQueue, type Queue, type QueueKind } from '../queues.ts';
import { monotonicSeconds } from '../usage.ts';
import { trades } from '../workloads/shapes.ts';
import type { Workload } from '../workloads/workload.ts';

const MESSAGES_PER_SECOND = 1000;
const WARM_UP_MESSAGES = 3000;
const MEASURED_MESSAGES = 6000;

const stamped: Workload = { ...trades, columns: [...trades.columns, { name: 'SentMicros', type: 'long' }] };

async function measure(
  context: Context,
  kind: QueueKind,
  launch: (arena: Arena, queue: Queue) => Promise<Contender>,
): Promise<number[]> {
  const arena = await context.arena();
  const queue = await newQueue(kind);
  const warmUp = context.scaled(WARM_UP_MESSAGES);
  const { payloads, expected } = generate(trades, warmUp + context.scaled(MEASURED_MESSAGES));
  const job: Job = {
    kind: 'append',
    columns: trades.columns,
    messages: payloads.length,
    expected,
    latency: true,
  };
  const stamp = (json: string) => `{"SentMicros":${Math.round(monotonicSeconds() * 1e6)},${json.slice(1)}`;

  const publishSteadily = () =>
    queue.withPublisher(async (publish) => {
      await publish(stamp(payloads.shift() as string));
      await arena.firstRows();
      const start = monotonicSeconds();
      for (const [index, payload] of payloads.entries()) {
        while (monotonicSeconds() < start + index / MESSAGES_PER_SECOND) await sleep(1);
        await publish(stamp(payload as string));
      }
    });
  const { latencies } = await arena.pass(job, () => launch(arena, queue), publishSteadily);
  return latencies.slice(warmUp).sort((a, b) => a - b);
}

function percentiles(what: string, sorted: number[], limit?: number): Gauge[] {
  const at = (share: number) => sorted[Math.ceil(share * sorted.length) - 1];
  return [
    { what: `${what}, median`, value: at(0.5), unit: 'ms' },
    { what: `${what}, p99`, value: at(0.99), unit: 'ms', limit },
  ];
}

export function latency(name: string, kind: QueueKind): Case {
  return {
    name,
    async run(context) {
      const bridgeWith = (settings?: object) =>
        measure(context, kind, async (arena, { source }) => {
          const file = await bridgeConfig(arena, {
            workload: stamped,
            kind: 'append',
            sources: [source],
            settings,
          });
          return launchBridge(file, context.profileFile);
        });
      const consumer = () =>
        measure(context, kind, (arena, { address }) => {
          const properties = { 'bootstrap.servers': `${LOOPBACK}:${address.port}` };
          return launchConsumer(arena, {
            workload: stamped,
            kind: 'append',
            topic: address.name,
            properties,
          });
        });
      const gauges = [
        ...(kind === 'kafka' ? percentiles(CONSUMER, await consumer()) : []),
        ...percentiles('Default settings', await bridgeWith(), 120),
        ...percentiles('`batch.interval: 0ms`', await bridgeWith({ batch: { interval: '0ms' } }), 25),
      ];
      return { gauges };
    },
  };
}
