/** Start-up time, idle CPU, and memory over a long run. */
import { setTimeout as sleep } from 'node:timers/promises';
import { eventually } from '../../test/support/eventually.ts';
import { committedOffsets, withAdmin } from '../../test/support/kafka.ts';
import type { Contender, Job } from '../arena.ts';
import type { Case, Context, Gauge } from '../case.ts';
import { bridgeConfig, launchBridge } from '../contenders.ts';
import { benchKafka, prepareTopic, TOPIC_DEFAULTS } from '../kafka/topics.ts';
import { generate, kafkaSource, newQueue, type QueueKind } from '../queues.ts';
import { inTurns, median, ratios } from '../turns.ts';
import { monotonicSeconds, usageOf } from '../usage.ts';
import { trades } from '../workloads/shapes.ts';

export const MEMORY_LIMIT_MB = 300;

/** Starts are short and uneven, so they get more pairs than other cases do. */
const FEWEST_STARTS = 5;
const SETTLE_MS = 2000;
const IDLE_MS = 8000;
const REPEATS = 20;
const ROUNDS = 10;

/** A new pipeline on a few waiting messages. */
async function smallPass(
  context: Context,
  kind: QueueKind,
  { checkout, meanwhile }: { checkout?: string; meanwhile?: (bridge: Contender) => Promise<void> },
) {
  const arena = await context.arena();
  const { payloads, expected } = generate(trades, 10);
  const queue = await newQueue(kind);
  await queue.fill(payloads);
  const file = await bridgeConfig(arena, { workload: trades, kind: 'append', sources: [queue.source] });
  const job: Job = { kind: 'append', columns: trades.columns, messages: payloads.length, expected };
  return arena.pass(job, () => launchBridge(file, checkout ? { checkout } : context), meanwhile);
}

export function startUp(name: string, kind: QueueKind): Case {
  return {
    name,
    async run(context) {
      const checkouts = context.against ? [undefined, context.against] : [undefined];
      const sides = checkouts.map(
        (checkout) => async () => (await smallPass(context, kind, { checkout })).firstRowSeconds * 1000,
      );
      if ((await context.arena()).isNew()) await inTurns(1, sides);
      const [ours, theirs] = await inTurns(Math.max(context.pairs, FEWEST_STARTS), sides);
      const gauges: Gauge[] = [{ what: 'Launch to first row', value: median(ours), unit: 'ms', limit: 1000 }];
      if (theirs) {
        gauges.push(
          { what: 'The same for the other checkout', value: median(theirs), unit: 'ms' },
          {
            what: 'Against the other checkout',
            value: median(ratios(ours, theirs)),
            unit: 'times',
            limit: 0.5,
          },
        );
      }
      return { gauges };
    },
  };
}

export function idle(name: string, kind: QueueKind): Case {
  return {
    name,
    async run(context) {
      let share: number;
      async function meanwhile({ pid }: Contender) {
        await (await context.arena()).firstRows();
        await sleep(SETTLE_MS);
        const before = { cpu: usageOf(pid).cpuSeconds, time: monotonicSeconds() };
        await sleep(Math.max(context.scaled(IDLE_MS), 2000));
        share = (usageOf(pid).cpuSeconds - before.cpu) / (monotonicSeconds() - before.time);
      }
      await smallPass(context, kind, { meanwhile });
      return { gauges: [{ what: 'Idle CPU', value: share * 100, unit: '% of a core', limit: 1 }] };
    },
  };
}

/** One bridge takes the messages ten times over. What it has read is deleted, to spare the disk. */
export function longRun(name: string, messagesPerRound: number): Case {
  return {
    name,
    async run(context) {
      const [arena, kafka] = [await context.arena(), await benchKafka()];
      const distinct = context.scaled(messagesPerRound / REPEATS);
      const topic = await prepareTopic({ ...TOPIC_DEFAULTS, workload: trades, distinct, repeats: REPEATS });
      await topic.fill();
      const source = kafkaSource(kafka.brokers, topic.name);
      const file = await bridgeConfig(arena, { workload: trades, kind: 'blink', sources: [source] });
      const expected = topic.ledger.everyRow(topic.repeats * ROUNDS);
      const job: Job = { kind: 'blink', columns: trades.columns, messages: expected.rows, expected };

      const rssAfterRound: number[] = [];
      async function feed({ pid }: Contender) {
        for (let round = 1; round <= ROUNDS; round++) {
          if (round > 1) await topic.fill();
          const caughtUp = async () => {
            const offsets = await committedOffsets(kafka, source.group, topic.name);
            return offsets.reduce((sum, offset) => sum + offset) === topic.messages * round && offsets;
          };
          const offsets = (await eventually(caughtUp, { interval: 250 })) as number[];
          rssAfterRound.push(usageOf(pid).rssBytes);
          const partitions = offsets.map((offset, partition) => ({ partition, offset: String(offset) }));
          await withAdmin(kafka, async (admin) => {
            // kafkajs finds the leaders only of a topic that it has looked at.
            await admin.fetchTopicOffsets(topic.name);
            await admin.deleteTopicRecords({ topic: topic.name, partitions });
          });
        }
      }
      const { usage } = await arena.pass(job, () => launchBridge(file, context), feed);
      await topic.remove();

      const [early, late] = [rssAfterRound.slice(0, 3), rssAfterRound.slice(-3)].map((rss) =>
        Math.max(...rss),
      );
      const what = `Peak RSS over ${job.messages.toLocaleString('en')} messages`;
      return {
        gauges: [
          { what, value: usage.peakRssBytes / 1e6, unit: 'MB', limit: MEMORY_LIMIT_MB },
          {
            what: 'RSS in the last three tenths, against the first three',
            value: (late / early) * 100,
            unit: '%',
            limit: 110,
          },
        ],
      };
    },
  };
}
