import type { Address } from '../options.ts';
import type { Link } from './link.ts';
import type { RawRequest } from './requests.ts';
import { WireReader, WireWriter } from './wire.ts';

export interface Topic {
  readonly name: string;
  readonly errorCode: number;
  /** Empty before Kafka 2.8. */
  readonly id: string;
  readonly isInternal: boolean;
  /** The leader's node id by partition, or -1. */
  readonly leaders: readonly number[];
}

export interface Metadata {
  readonly brokers: readonly (Address & { readonly nodeId: number })[];
  readonly topics: readonly Topic[];
}

const NO_TOPIC_ID = 'A'.repeat(22);

/** Asks for the named topics, or for all. It never creates one. */
export async function requestMetadata(link: Link, names: readonly string[] | 'all'): Promise<Metadata> {
  await link.ready;
  const request = requestWithTopicIds(names);
  if (link.supports(request)) return readWithTopicIds(new WireReader(await link.sendRaw(request)));
  const { brokers, topicMetadata } = await link.send(
    'Metadata',
    { topics: names === 'all' ? [] : names, allowAutoTopicCreation: false },
    { unchecked: true },
  );
  const topics = topicMetadata.map(({ topic, topicErrorCode, isInternal, partitionMetadata }) => {
    const leaders = partitionMetadata
      .sort((a, b) => a.partitionId - b.partitionId)
      .map(({ leader }) => leader);
    return { name: topic, errorCode: topicErrorCode, id: '', isInternal, leaders };
  });
  return { brokers, topics };
}

/** Version 10 is the first with topic ids, and kafkajs ends at 6. */
function requestWithTopicIds(names: readonly string[] | 'all'): RawRequest {
  const noTags = 0;
  const no = 0;
  const writer = new WireWriter().int8(noTags).unsignedVarint(names === 'all' ? 0 : names.length + 1);
  if (names !== 'all') for (const name of names) writer.int64(0).int64(0).compactString(name).int8(noTags);
  // Create missing topics? Tell the operations allowed on the cluster? And on topics?
  writer.int8(no).int8(no).int8(no).int8(noTags);
  return { apiKey: 3, apiVersion: 10, body: writer.finish() };
}

function readWithTopicIds(reader: WireReader): Metadata {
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
    const id = reader.text(16, 'base64url');
    const isInternal = reader.unsignedVarint() === 1;
    const leaders: number[] = [];
    structs(() => {
      reader.int16(); // an error here only repeats that there is no leader
      leaders[reader.int32()] = reader.int32();
      reader.int32(); // leader epoch
      reader.repeat(3, () => reader.skip(4 * reader.compactLength())); // all, in-sync and offline replicas
    });
    reader.int32(); // allowed operations
    return { name, errorCode, id: id === NO_TOPIC_ID ? '' : id, isInternal, leaders };
  });
  return { brokers, topics };
}
