import type { BrokerAddress } from '../options.ts';
import type { Link } from './link.ts';
import type { RawRequest } from './requests.ts';
import { WireReader, WireWriter } from './wire.ts';

export interface TopicMetadata {
  readonly name: string;
  readonly errorCode: number;
  /** Empty before Kafka 2.8. */
  readonly id: string;
  readonly isInternal: boolean;
  /** The leader's node id by partition, or -1. */
  readonly leaders: readonly number[];
  /** By partition. Empty before Kafka 2.4. */
  readonly leaderEpochs: readonly number[];
}

export interface Broker extends BrokerAddress {
  readonly nodeId: number;
}

export interface Metadata {
  readonly brokers: readonly Broker[];
  readonly topics: readonly TopicMetadata[];
}

const NO_TOPIC_ID = 'A'.repeat(22);

/** Asks for the named topics, or for all. It never creates one. */
export async function requestMetadata(link: Link, names: readonly string[] | 'all'): Promise<Metadata> {
  await link.ready;
  for (const hasIds of [true, false]) {
    const request = metadataRequest(names, hasIds);
    if (link.supports(request)) return readMetadata(new WireReader(await link.sendRaw(request)), hasIds);
  }
  const { brokers, topicMetadata } = await link.send(
    'Metadata',
    { topics: names === 'all' ? [] : names, allowAutoTopicCreation: false },
    { unchecked: true },
  );
  const topics = topicMetadata.map(({ topic, topicErrorCode, isInternal, partitionMetadata }) => {
    const leaders = partitionMetadata
      .sort((a, b) => a.partitionId - b.partitionId)
      .map(({ leader }) => leader);
    return { name: topic, errorCode: topicErrorCode, id: '', isInternal, leaders, leaderEpochs: [] };
  });
  return { brokers, topics };
}

/** Version 9 is the first with leader epochs that can be trusted, 10 adds topic ids, and kafkajs ends at 6. */
function metadataRequest(names: readonly string[] | 'all', hasIds: boolean): RawRequest {
  const noTags = 0;
  const no = 0;
  const writer = new WireWriter().int8(noTags).unsignedVarint(names === 'all' ? 0 : names.length + 1);
  for (const name of names === 'all' ? [] : names) {
    if (hasIds) writer.int64(0).int64(0);
    writer.compactString(name).int8(noTags);
  }
  // Create missing topics? Tell the operations allowed on the cluster? And on topics?
  writer.int8(no).int8(no).int8(no).int8(noTags);
  return { apiKey: 3, apiVersion: hasIds ? 10 : 9, body: writer.finish() };
}

function readMetadata(reader: WireReader, hasIds: boolean): Metadata {
  const string = (): string => reader.text(reader.compactLength());
  const structs = <Item>(read: () => Item): Item[] =>
    reader.repeat(reader.compactLength(), () => {
      const item = read();
      reader.skipTaggedFields();
      return item;
    });

  reader.skipTaggedFields();
  reader.int32(); // throttle time
  const brokers = structs(() => ({
    nodeId: reader.int32(),
    host: string(),
    port: reader.int32(),
    rack: string(),
  }));
  string(); // cluster id
  reader.int32(); // controller
  const topics = structs(() => {
    const errorCode = reader.int16();
    const name = string();
    const id = hasIds ? reader.text(16, 'base64url') : NO_TOPIC_ID;
    const isInternal = reader.unsignedVarint() === 1;
    const leaders: number[] = [];
    const leaderEpochs: number[] = [];
    structs(() => {
      reader.int16(); // an error here only repeats that there is no leader
      const partition = reader.int32();
      leaders[partition] = reader.int32();
      leaderEpochs[partition] = reader.int32();
      reader.repeat(3, () => reader.skip(4 * reader.compactLength())); // all, in-sync and offline replicas
    });
    reader.int32(); // allowed operations
    return { name, errorCode, id: id === NO_TOPIC_ID ? '' : id, isInternal, leaders, leaderEpochs };
  });
  return { brokers, topics };
}
