// What members tell the group's leader, and how it divides the partitions among them.
import { BridgeError, type LogId } from '../../../src/plugin.ts';
import { MemberAssignment, MemberMetadata } from '../client/kafkajs.ts';
import { byTopic, groupBy } from '../client/wire.ts';

/** The name carries the version of the user data. Kafka keeps members with another name out of the group. */
export const PROTOCOL = 'deephaven-bridge-1';

/** A topic as one member sees it. */
export interface TopicView {
  readonly name: string;
  readonly id: string;
  readonly partitions: number;
  /** How many of them were there when the member started. */
  readonly preexisting: number;
}

export interface MemberSubscription {
  /** `Intake.memberMetadata()`. */
  readonly metadata: string;
  readonly topics: readonly TopicView[];
  /** Its table needs all partitions to be read by one member. */
  readonly singleReader?: boolean;
  /** The last generation that it was in, if it had partitions then. */
  readonly ownedIn?: number;
}

export interface AssignedLog extends LogId {
  /** It appeared while some member was running. */
  readonly isNew: boolean;
}

export interface GroupAssignment {
  readonly logs: readonly AssignedLog[];
  readonly peers: readonly string[];
  /** Topics that nobody reads, because the single reader does not name them. */
  readonly unread?: readonly string[];
}

/** The standard fields are for Kafka's tools, and keep the broker from expiring these topics' commits. */
export function encodeSubscription({ metadata, ...rest }: MemberSubscription): Buffer {
  const topics = rest.topics.map(({ name }) => name);
  // `badge` is this version of the protocol's name for the metadata.
  const userData = Buffer.from(JSON.stringify({ badge: metadata, ...rest }));
  return MemberMetadata.encode({ version: 0, topics, userData });
}

export function decodeSubscription(bytes: Buffer): MemberSubscription {
  const { badge: metadata, ...rest } = JSON.parse(String(MemberMetadata.decode(bytes)?.userData));
  return { metadata, ...rest };
}

export function encodeAssignment(assignment: GroupAssignment): Buffer {
  const topics = byTopic(assignment.logs).map(({ topic, partitions }) => [
    topic,
    partitions.map((log) => log.partition),
  ]);
  const userData = Buffer.from(JSON.stringify(assignment));
  return MemberAssignment.encode({ version: 0, assignment: Object.fromEntries(topics), userData });
}

export function decodeAssignment(bytes: Buffer): GroupAssignment {
  const decoded = MemberAssignment.decode(bytes);
  if (!decoded)
    throw new BridgeError('KAFKA_NOT_ASSIGNED', "The group's leader left this member out", { retry: true });
  return JSON.parse(String(decoded.userData));
}

/** Gives every known partition to the least busy member that reads its topic, or to the single reader. */
export function assignPartitions(subscriptions: readonly MemberSubscription[]): GroupAssignment[] {
  const peers = subscriptions.map(({ metadata }) => metadata);
  const unread: string[] = [];
  const assignments = subscriptions.map(() => ({ logs: [] as AssignedLog[], peers, unread }));
  const onlyLogs = assignments[singleReaderOf(subscriptions)]?.logs;
  const allReaders = subscriptions.flatMap(({ topics }, member) =>
    topics.map((view) => ({ view, logs: assignments[member].logs })),
  );
  const readersByTopic = groupBy(allReaders, ({ view }) => view.name);
  // Topics with few readers leave no choice, so they go first and the others even things out.
  for (const [topic, readers] of [...readersByTopic].sort(([, a], [, b]) => a.length - b.length)) {
    const candidates = onlyLogs ? readers.filter(({ logs }) => logs === onlyLogs) : readers;
    if (candidates.length === 0) {
      unread.push(topic);
      continue;
    }
    const partitions = Math.max(...readers.map(({ view }) => view.partitions));
    const preexisting = Math.min(...readers.map(({ view }) => view.preexisting));
    for (let partition = 0; partition < partitions; partition++) {
      const { logs } = candidates.reduce((best, reader) =>
        reader.logs.length < best.logs.length ? reader : best,
      );
      logs.push({ topic, partition, isNew: partition >= preexisting });
    }
  }
  return assignments;
}

/** The member with the most topics and, among those, the one that read last. -1 if all may read. */
function singleReaderOf(subscriptions: readonly MemberSubscription[]): number {
  if (!subscriptions.some(({ singleReader }) => singleReader)) return -1;
  const [best] = subscriptions.toSorted(
    (a, b) => b.topics.length - a.topics.length || (b.ownedIn ?? -1) - (a.ownedIn ?? -1),
  );
  return subscriptions.indexOf(best);
}
