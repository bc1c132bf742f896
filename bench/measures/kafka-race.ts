/** A Kafka backlog, read by the bridge and by Deephaven's own consumer. */
import { certificates } from '../../test/support/certificates.ts';
import { startProxy } from '../../test/support/proxy.ts';
import type { Arena, Contender, Job, Measurement, TableKind } from '../arena.ts';
import { type Case, CONSUMER, type Context, type Goal } from '../case.ts';
import { bridgeConfig, launchBridge, launchConsumer } from '../contenders.ts';
import { benchKafka, filledTopics, TOPIC_DEFAULTS, type Topic, type TopicSpec } from '../kafka/topics.ts';
import { kafkaSource } from '../queues.ts';
import { inTurns } from '../turns.ts';
import type { Workload } from '../workloads/workload.ts';

export interface KafkaRace extends Partial<TopicSpec> {
  workload: Workload;
  messages: number;
  kind?: TableKind;
  tls?: boolean;
  pipelines?: number;
  /** Between the bridge and Deephaven. */
  roundTripMs?: number;
  goal?: Goal;
  /** Where the consumer cannot do the job, the bridge takes turns with itself on this plain one. */
  beside?: KafkaRace;
}

type Launch = (arena: Arena, race: KafkaRace, topic: Topic, profileFile?: string) => Promise<Contender>;

const DEFAULT_GOAL: Goal = { span: 'warm', ratio: 1.5 };
/** The warm-up is one of this many parts of a pass. A topic repeats that part, unless a case says otherwise. */
const PARTS = 8;
/** A new server has all its code still to compile. */
const WARM_UPS_OF_NEW_SERVER = 3;

export function kafkaRace(name: string, race: KafkaRace): Case {
  return { name, run: (context) => runRace(race, context) };
}

async function runRace(race: KafkaRace, context: Context) {
  const { beside, pipelines = 1, goal = DEFAULT_GOAL } = race;
  // A keyed table would look finished after the first of several repeats.
  const repeats = race.kind === 'keyed' ? 1 : (race.repeats ?? PARTS);
  const specs = [topicSpec(context, race, PARTS, 1), topicSpec(context, race, repeats, repeats)];
  if (beside) specs.push(topicSpec(context, beside, PARTS, PARTS));
  const [arena, [short, topic, rivalTopic]] = await Promise.all([context.arena(), filledTopics(specs)]);

  const bridge = (topic: Topic, warmUp?: boolean) =>
    arena.pass(jobOf(race, topic, warmUp), () => startBridge(arena, race, topic, context.profileFile));
  const rival = (topic: Topic, warmUp?: boolean): Promise<Measurement> =>
    beside
      ? arena.pass(jobOf(beside, rivalTopic), () => startBridge(arena, beside, rivalTopic))
      : arena.pass(jobOf(race, topic, warmUp), () => startConsumer(arena, race, topic));

  const warmUps = (beside ? [bridge] : [rival, bridge]).map((side) => () => side(short, true));
  await inTurns(arena.isNew() ? WARM_UPS_OF_NEW_SERVER : 1, warmUps);
  const [passes, ours] = await inTurns(context.pairs, [() => rival(topic), () => bridge(topic)]);
  const rivals = [beside ? { name: 'plain', passes } : { name: CONSUMER, passes, goal }];
  return { race: { messages: topic.messages * pipelines, bridge: ours, rivals } };
}

/** A topic that holds one of `parts` of the race's messages, `repeats` times over. */
function topicSpec(context: Context, race: KafkaRace, parts: number, repeats: number): TopicSpec {
  const { workload, messages, partitions, batchBytes, compression } = { ...TOPIC_DEFAULTS, ...race };
  const distinct = context.scaled(messages / parts);
  return { workload, distinct, repeats, partitions, batchBytes, compression };
}

function jobOf({ workload, kind = 'blink', pipelines }: KafkaRace, topic: Topic, warmUp?: boolean): Job {
  const { ledger, repeats, messages, partitions } = topic;
  const expected = kind === 'keyed' ? ledger.latestRows() : ledger.everyRow(repeats);
  return { kind, columns: workload.columns, messages, expected, partitions, tables: pipelines, warmUp };
}

const brokerFor = async ({ tls }: KafkaRace) => (await benchKafka()).listeners[tls ? 'tls' : 'plain'];

const startBridge: Launch = async (arena, race, topic, profileFile) => {
  const { workload, kind = 'blink', tls, pipelines = 1, roundTripMs } = race;
  const broker = await brokerFor(race);
  const sources = Array.from({ length: pipelines }, () => ({
    ...kafkaSource([broker], topic.name),
    ...(tls && { tls: certificates().tlsConfig }),
  }));
  const proxy = roundTripMs && (await startProxy(arena.deephaven.port, { delayMs: roundTripMs / 2 }));
  const url = proxy && `grpc://${proxy.address}`;
  const launched = launchBridge(await bridgeConfig(arena, { workload, kind, sources, url }), { profileFile });
  return { ...launched, stop: () => launched.stop().then(() => proxy?.close()) };
};

const startConsumer: Launch = async (arena, race, topic) => {
  const { workload, kind = 'blink', tls } = race;
  const secure = tls && {
    'security.protocol': 'SSL',
    'ssl.truststore.type': 'PEM',
    'ssl.truststore.location': certificates().ca.certFile,
  };
  const properties = { 'bootstrap.servers': await brokerFor(race), ...secure };
  return launchConsumer(arena, { workload, kind, topic: topic.name, properties });
};
