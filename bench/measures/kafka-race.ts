/** A Kafka backlog, read by the bridge and by Deephaven's own consumer. */
import { certificates } from '../../test/support/certificates.ts';
import { startProxy } from '../../test/support/proxy.ts';
import {
  type Arena,
  type Contender,
  type Job,
  type Measurement,
  startArena,
  type TableKind,
} from '../arena.ts';
import { type Case, CONSUMER, type Context } from '../case.ts';
import { bridgeConfig, launchBridge, launchConsumer } from '../contenders.ts';
import { benchKafka, filledTopic, TOPIC_DEFAULTS, type TopicSpec } from '../kafka/topics.ts';
import { kafkaSource } from '../queues.ts';
import type { Workload } from '../workloads/workload.ts';

export interface KafkaRace extends Partial<TopicSpec> {
  workload: Workload;
  messages: number;
  kind?: TableKind;
  tls?: boolean;
  pipelines?: number;
  /** Between the bridge and Deephaven. */
  roundTripMs?: number;
  /** Each side gets a server of its own. */
  freshServers?: boolean;
  runs?: number;
  /** The ratio to reach; `null` for none. */
  goal?: number | null;
  beside?: string;
}

export function kafkaRace(name: string, race: KafkaRace): Case {
  return { name, beside: race.beside, run: (context) => runRace(race, context) };
}

async function runRace(race: KafkaRace, context: Context) {
  const { workload, kind = 'blink', compression, tls, pipelines = 1, goal = 1.5 } = race;
  const { partitions = TOPIC_DEFAULTS.partitions, batchBytes = TOPIC_DEFAULTS.batchBytes } = race;
  // A keyed table would look finished after the first of several rounds.
  const repeats = kind === 'keyed' ? 1 : (race.repeats ?? 4);
  const wanted = context.scaled(race.messages);
  const topic = await filledTopic({
    workload,
    messages: wanted,
    repeats,
    partitions,
    batchBytes,
    compression,
  });
  const expected = kind === 'keyed' ? topic.ledger.latestRows() : topic.ledger.everyRow(repeats);
  const { messages } = topic;
  const job: Job = { kind, columns: workload.columns, messages, expected, partitions, tables: pipelines };
  const address = (await benchKafka()).listeners[tls ? 'tls' : 'plain'];

  async function bestOfRuns(launch: (arena: Arena) => Promise<Contender>): Promise<Measurement> {
    const arena = await (race.freshServers ? startArena() : context.arena());
    try {
      await arena.pass({ ...job, warmUp: true }, () => launch(arena));
      const measurements: Measurement[] = [];
      while (measurements.length < (context.runs ?? race.runs ?? 1)) {
        measurements.push(await arena.pass(job, () => launch(arena)));
      }
      return measurements.reduce((best, next) => (next.rate > best.rate ? next : best));
    } finally {
      if (race.freshServers) await arena.stop();
    }
  }

  async function bridge(arena: Arena): Promise<Contender> {
    const sources = Array.from({ length: pipelines }, () => ({
      ...kafkaSource([address], topic.name),
      ...(tls && { tls: certificates().tlsConfig }),
    }));
    const proxy =
      race.roundTripMs && (await startProxy(arena.deephaven.port, { delayMs: race.roundTripMs / 2 }));
    const url = proxy && `grpc://${proxy.address}`;
    const launched = launchBridge(
      await bridgeConfig(arena, { workload, kind, sources, url }),
      context.profileFile,
    );
    return { ...launched, stop: () => launched.stop().then(() => proxy?.close()) };
  }

  function consumer(arena: Arena): Promise<Contender> {
    const secure = tls && {
      'security.protocol': 'SSL',
      'ssl.truststore.type': 'PEM',
      'ssl.truststore.location': certificates().ca.certFile,
    };
    const properties = { 'bootstrap.servers': address, ...secure };
    return launchConsumer(arena, { workload, kind, topic: topic.name, properties });
  }

  const rivals = race.beside ? [] : [{ name: CONSUMER, measurement: await bestOfRuns(consumer), goal }];
  return { race: { messages: messages * pipelines, bridge: await bestOfRuns(bridge), rivals } };
}
