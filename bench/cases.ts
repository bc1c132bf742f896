/** Every case, by group. Counts are chosen so that Deephaven's consumer needs a few seconds. */
import type { Case } from './case.ts';
import { idle, longRun, startUp } from './measures/footprint.ts';
import { type KafkaRace, kafkaRace } from './measures/kafka-race.ts';
import { latency } from './measures/latency.ts';
import { journalRestore, queueRace } from './measures/queue-race.ts';
import * as features from './workloads/features.ts';
import * as shapes from './workloads/shapes.ts';

const K = 1000;
const M = 1_000_000;

const headline = { messages: 5 * M, repeats: 1, freshServers: true, runs: 2 };
const json = { ...headline, workload: shapes.trades, goal: 2 };
const avro = { ...headline, workload: features.avroTrades, goal: 2.5 };
const plain: KafkaRace = { workload: shapes.trades, messages: 3 * M };
const keyed = { kind: 'keyed', messages: 2 * M } as const;

const BROKERS = { kafka: 'kafka', mqtt: 'mqtt', rabbitmq: 'classic' } as const;
const onEachBroker = (prefix: string, make: typeof latency) =>
  Object.entries(BROKERS).map(([broker, kind]) => make(`${prefix}-${broker}`, kind));

export const GROUPS: Record<string, Case[]> = {
  headline: [
    kafkaRace('json-blink', { ...json, kind: 'blink' }),
    kafkaRace('json-append', { ...json, kind: 'append' }),
    kafkaRace('json-keyed', { ...json, kind: 'keyed' }),
    kafkaRace('avro-blink', { ...avro, kind: 'blink' }),
    kafkaRace('avro-append', { ...avro, kind: 'append' }),
  ],
  transport: [
    kafkaRace('plain', plain),
    kafkaRace('tls', { ...plain, tls: true }),
    kafkaRace('delay-20ms', { ...plain, roundTripMs: 20, beside: 'plain' }),
    kafkaRace('gzip', { ...plain, messages: 1.5 * M, compression: 'gzip' }),
    kafkaRace('snappy', { ...plain, compression: 'snappy' }),
    kafkaRace('lz4', { ...plain, compression: 'lz4' }),
    kafkaRace('zstd', { ...plain, compression: 'zstd' }),
    kafkaRace('batches-of-one', { ...plain, messages: 1 * M, batchBytes: 0 }),
    kafkaRace('64-partitions', { ...plain, partitions: 64 }),
    kafkaRace('20-pipelines', { ...plain, messages: 200 * K, repeats: 1, pipelines: 20 }),
    journalRestore('journal-restore', features.readings(100), 20 * K, 'plain'),
  ],
  shapes: [
    kafkaRace('100-columns', { workload: shapes.wide(100), messages: 300 * K }),
    kafkaRace('1000-columns', { workload: shapes.wide(1000), messages: 24 * K }),
    kafkaRace('5-of-200-fields', { workload: shapes.fewOf(200), messages: 240 * K, repeats: 8 }),
    kafkaRace('nested', { workload: shapes.nested, messages: 2.4 * M }),
    kafkaRace('shuffled-optional', { workload: shapes.shuffled, messages: 2.4 * M }),
    kafkaRace('pretty-printed', { workload: shapes.pretty, messages: 2.4 * M }),
    kafkaRace('escaped-text', { workload: shapes.escaped, messages: 1.6 * M }),
    kafkaRace('unique-strings', { workload: shapes.uniqueStrings, messages: 2 * M, repeats: 2 }),
    kafkaRace('17-digit-doubles', { workload: shapes.longDoubles, messages: 1.6 * M }),
    kafkaRace('iso-timestamps', { workload: shapes.isoTimes, messages: 1.2 * M }),
    kafkaRace('decimals', { workload: shapes.decimals, messages: 2 * M }),
    kafkaRace('100kB-messages', { workload: shapes.large, messages: 8 * K }),
  ],
  features: [
    kafkaRace('avro-nullable', { workload: features.avroNullable, messages: 3 * M }),
    kafkaRace('protobuf', { workload: features.protobufTrades, messages: 1.6 * M, goal: null }),
    kafkaRace('debezium', { ...keyed, workload: features.debezium, messages: 1.5 * M }),
    kafkaRace('explode-10', { workload: features.readings(10), kind: 'append', messages: 240 * K }),
    kafkaRace('half-deletes', { ...keyed, workload: features.halfDeletes }),
    kafkaRace('million-keys', { ...keyed, workload: features.millionKeys }),
    kafkaRace('merge', { ...keyed, workload: features.partialUpdates, beside: 'plain' }),
    kafkaRace('maps', { workload: features.maps, messages: 2 * M, beside: 'plain' }),
    kafkaRace('dead-letters', { workload: features.tenthBad, messages: 1 * M, beside: 'plain' }),
  ],
  queues: [
    queueRace('mqtt', 'mqtt', shapes.trades, 300 * K),
    queueRace('rabbitmq-classic', 'classic', shapes.trades, 300 * K),
    queueRace('rabbitmq-quorum', 'quorum', shapes.trades, 300 * K),
  ],
  latency: onEachBroker('latency', latency),
  footprint: [
    ...onEachBroker('start', startUp),
    ...onEachBroker('idle', idle),
    longRun('long-run', headline.messages),
  ],
};
