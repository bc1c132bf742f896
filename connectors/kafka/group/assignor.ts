// What members tell the group's leader, and how it divides the partitions among them.
import { BridgeError, type LogId } from '../../../src/plugin.ts';
import { MemberAssignment, MemberMetadata } from '../client/kafkajs.ts';
import { byTopic } from '../client/wire.ts';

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

export interface Application {
  readonly badge: string;
  readonly topics: readonly TopicView[];
  /** Its table needs all partitions to be read by one member. */
  readonly singleReader?: boolean;
  /** The generation that it comes from, if it had partitions in that. */
  readonly ownedIn?: number;
}

export interface AssignedLog extends LogId {
  /** It appeared while some member was running. */
  readonly isNew: boolean;
}

export interface Share {
  readonly logs: readonly AssignedLog[];
  readonly peers: readonly string[];
  /** Topics that nobody reads, because the single reader does not name them. */
  readonly unread?: readonly string[];
}

/** The standard fields are for Kafka's tools, and keep the broker from expiring these topics' commits. */
export function encodeApplication(application: Application): Buffer {
  const topics = application.topics.map(({ name }) => name);
  return MemberMetadata.encode({ version: 0, topics, userData: Buffer.from(JSON.stringify(application)) });
}

export function decodeApplication(bytes: Buffer): Application {
  return JSON.parse(String(MemberMetadata.decode(bytes)?.userData));
}

export function encodeShare(share: Share): Buffer {
  const assignment = Object.fromEntries(
    byTopic(share.logs).map(({ topic, partitions }) => [topic, partitions.map(({ partition }) => partition)]),
  );
  return MemberAssignment.encode({ version: 0, assignment, userData: Buffer.from(JSON.stringify(share)) });
}

export function decodeShare(bytes: Buffer): Share {
  const decoded = MemberAssignment.decode(bytes);
  if (!decoded)
    throw new BridgeError('KAFKA_NO_SHARE', "The group's leader left this member out", { retry: true });
  return JSON.parse(String(decoded.userData));
}

/** Gives every partition that any member knows of to the least busy member that reads its topic, or to the single reader. */
export function divide(applications: readonly Application[]): Share[] {
  const peers = applications.map(({ badge }) => badge);
  const unread: string[] = [];
  const shares = applications.map(() => ({ logs: [] as AssignedLog[], peers, unread }));
  const onlyLogs = shares[singleReaderOf(applications)]?.logs;
  const readersByTopic = new Map<string, { view: TopicView; logs: AssignedLog[] }[]>();
  for (const [member, { topics }] of applications.entries()) {
    for (const view of topics) {
      readersByTopic.set(view.name, [
        ...(readersByTopic.get(view.name) ?? []),
        { view, logs: shares[member].logs },
      ]);
    }
  }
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
  return shares;
}

/** The member with the most topics and, among those, the one that read last. -1 if all may read. */
function singleReaderOf(applications: readonly Application[]): number {
  if (!applications.some(({ singleReader }) => singleReader)) return -1;
  const [best] = applications.toSorted(
    (a, b) => b.topics.length - a.topics.length || (b.ownedIn ?? -1) - (a.ownedIn ?? -1),
  );
  return applications.indexOf(best);
}
