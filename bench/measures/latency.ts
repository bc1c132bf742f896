/** From just before a message is published until a listener in the server sees its row in an append table. */
import { setTimeout as sleep } from 'node:timers/promises';
import { LOOPBACK } from '../../test/services/ports.ts';
import type { Arena, Contender, Job } from '../arena.ts';
import { type Case, CONSUMER, type Context, type Gauge } from '../case.ts';
import { bridgeConfig, launchBridge, launchConsumer } from '../contenders.ts';
import { generate, newQueue, type Queue, type QueueKind } from '../queues.ts';
import { inTurns, median, ratios } from '../turns.ts';
import { monotonicSeconds } from '../usage.ts';
import { trades } from '../workloads/shapes.ts';
import type { Workload } from '../workloads/workload.ts';

const MESSAGES_PER_SECOND = 1000;
/** The bridge is a new process, and at this rate V8 is still compiling it for several seconds. */
const WARM_UP_MESSAGES = 10_000;
const MEASURED_MESSAGES = 3000;
const PEER_REFRESH_MS = 10;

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

const percentile = (passes: number[][], share: number) =>
  passes.map((sorted) => sorted[Math.ceil(share * sorted.length) - 1]);

function percentiles(what: string, passes: number[][], limit?: number): Gauge[] {
  return [
    { what: `${what}, median`, value: median(percentile(passes, 0.5)), unit: 'ms' },
    { what: `${what}, p99`, value: median(percentile(passes, 0.99)), unit: 'ms', limit },
  ];
}

export function latency(name: string, kind: QueueKind): Case {
  return {
    name,
    async run(context) {
      const table = { workload: stamped, kind: 'append' } as const;
      const bridge = (settings?: object) => () =>
        measure(context, kind, async (arena, { source }) =>
          launchBridge(await bridgeConfig(arena, { ...table, sources: [source], settings }), context),
        );
      const consumer = (refreshMs: number) => () =>
        measure(context, kind, (arena, { address }) => {
          const properties = { 'bootstrap.servers': `${LOOPBACK}:${address.port}` };
          return launchConsumer(arena, { ...table, topic: address.name, properties, refreshMs });
        });
      const sides = [bridge(), bridge({ batch: { interval: '0ms' } })];
      if (kind === 'kafka') sides.push(consumer(PEER_REFRESH_MS));
      const [byDefault, atOnce, peer] = await inTurns(context.pairs, sides);
      const gauges = [
        ...percentiles('Default settings', byDefault, 120),
        ...percentiles('`batch.interval: 0ms`', atOnce, peer ? undefined : 25),
      ];
      if (peer) {
        const value = median(ratios(percentile(atOnce, 0.99), percentile(peer, 0.99)));
        gauges.push(...percentiles(`${CONSUMER}, refreshed every ${PEER_REFRESH_MS} ms`, peer), {
          what: "p99 at `0ms`, against the consumer's",
          value,
          unit: 'times',
          limit: 1.25,
        });
      }
      return { gauges };
    },
  };
}
