/** Every case, by group. Counts are chosen so that Deephaven's consumer needs about three seconds, outside the headline. */
import type { Case } from './case.ts';
import { idle, longRun, startUp } from './measures/footprint.ts';
import { type KafkaRace, kafkaRace } from './measures/kafka-race.ts';
import { latency } from './measures/latency.ts';
import { journalRestore, queueRace } from './measures/queue-race.ts';
import { snapshotRestore } from './measures/snapshot-restore.ts';
import * as features from './workloads/features.ts';
import * as shapes from './workloads/shapes.ts';
import * as untuned from './workloads/untuned.ts';

const K = 1000;
const M = 1_000_000;

const headline = { messages: 5 * M, goal: { span: 'fromLaunch', ratio: 2, serverCpu: 1 / 3 } } as const;
// The keyed case needs messages that do not repeat, and the other two read its topic.
const json = { ...headline, workload: shapes.trades, repeats: 1 };
const avro = { ...headline, workload: features.avroTrades };
const plain: KafkaRace = { workload: shapes.trades, messages: 1.6 * M };
const keyed = { kind: 'keyed', messages: 1.5 * M } as const;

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
    kafkaRace('delay-20ms', { ...plain, roundTripMs: 20, beside: plain }),
    kafkaRace('gzip', { ...plain, messages: 1.2 * M, compression: 'gzip' }),
    kafkaRace('snappy', { ...plain, compression: 'snappy' }),
    kafkaRace('lz4', { ...plain, compression: 'lz4' }),
    kafkaRace('zstd', { ...plain, compression: 'zstd' }),
    // A request takes one batch for each partition, so with fewer the topic would take long to fill.
    kafkaRace('batches-of-one', { ...plain, messages: 1 * M, batchBytes: 0, partitions: 32 }),
    kafkaRace('64-partitions', { ...plain, partitions: 64 }),
    kafkaRace('20-pipelines', { ...plain, messages: 120 * K, pipelines: 20 }),
    journalRestore('journal-restore', features.readings(100), 15 * K),
    snapshotRestore('snapshot-restore', shapes.trades, headline.messages),
  ],
  shapes: [
    kafkaRace('100-columns', { workload: shapes.wide(100), messages: 200 * K }),
    kafkaRace('1000-columns', { workload: shapes.wide(1000), messages: 20 * K }),
    kafkaRace('5-of-200-fields', { workload: shapes.fewOf(200), messages: 240 * K }),
    kafkaRace('nested', { workload: shapes.nested, messages: 1 * M }),
    kafkaRace('shuffled-optional', { workload: shapes.shuffled, messages: 1.8 * M }),
    kafkaRace('pretty-printed', { workload: shapes.pretty, messages: 1.2 * M }),
    kafkaRace('escaped-text', { workload: shapes.escaped, messages: 800 * K }),
    kafkaRace('unique-strings', { workload: shapes.uniqueStrings, messages: 700 * K, repeats: 2 }),
    kafkaRace('17-digit-doubles', { workload: shapes.longDoubles, messages: 800 * K }),
    kafkaRace('iso-timestamps', { workload: shapes.isoTimes, messages: 640 * K }),
    kafkaRace('decimals', { workload: shapes.decimals, messages: 1.4 * M }),
    kafkaRace('100kB-messages', { workload: shapes.large, messages: 6 * K }),
  ],
  features: [
    kafkaRace('avro-nullable', { workload: features.avroNullable, messages: 1.8 * M }),
    kafkaRace('protobuf', { workload: features.protobufTrades, messages: 1.8 * M }),
    kafkaRace('debezium', { ...keyed, workload: features.debezium, messages: 1 * M }),
    kafkaRace('explode-10', { workload: features.readings(10), kind: 'append', messages: 120 * K }),
    kafkaRace('half-deletes', { ...keyed, workload: features.halfDeletes }),
    kafkaRace('million-keys', { ...keyed, workload: features.millionKeys, messages: 1.2 * M }),
    kafkaRace('merge', { ...keyed, workload: features.partialUpdates, beside: plain }),
    kafkaRace('maps', { workload: features.maps, messages: 1 * M, beside: plain }),
    kafkaRace('dead-letters', { workload: features.tenthBad, messages: 1 * M, beside: plain }),
  ],
  untuned: [
    kafkaRace('vehicles', { workload: untuned.vehicles, kind: 'keyed', messages: 1 * M }),
    kafkaRace('access-log', { workload: untuned.accessLog, kind: 'append', messages: 600 * K }),
    kafkaRace('machine-states', { workload: untuned.machineStates, messages: 600 * K }),
  ],
  queues: [
    queueRace('mqtt', 'mqtt', shapes.trades, 200 * K),
    queueRace('rabbitmq-classic', 'classic', shapes.trades, 200 * K),
    queueRace('rabbitmq-quorum', 'quorum', shapes.trades, 200 * K),
  ],
  latency: onEachBroker('latency', latency),
  footprint: [
    ...onEachBroker('start', startUp),
    ...onEachBroker('idle', idle),
    longRun('long-run', headline.messages),
  ],
};
