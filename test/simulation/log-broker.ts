// One topic of a broker that behaves as Kafka does, and its consumer groups.
import { BridgeError } from '../../src/core/errors.ts';
import type { Commit } from '../../src/core/source.ts';
import type { Scheduler } from './scheduler.ts';
import type { Published } from './workload.ts';

export const TOPIC = 'events';
export const SESSION_TIMEOUT_MS = 4000;
const REBALANCE_TIMEOUT_MS = 30_000;

export interface LogFeatures {
  readonly topicIds: boolean;
  readonly leaderEpochs: boolean;
}

export interface LogRecord {
  readonly offset: number;
  readonly message: Published;
}

export class Partition {
  /** Markers, aborted transactions and compaction leave gaps. */
  records: LogRecord[] = [];
  earliest = 0;
  highWatermark = 0;
  /** Where each leader began to write. */
  readonly epochStarts = [0];
  transaction: LogRecord | undefined;

  get end(): number {
    return this.transaction?.offset ?? this.highWatermark;
  }

  get epoch(): number {
    return this.epochStarts.length - 1;
  }

  append(message: Published): LogRecord {
    const record = { offset: this.highWatermark++, message };
    this.records.push(record);
    return record;
  }

  endTransaction(commits: boolean): void {
    const { transaction } = this;
    if (!transaction) return;
    this.transaction = undefined;
    this.highWatermark++;
    if (commits) return;
    transaction.message.isAborted = true;
    this.records = this.records.filter((record) => record !== transaction);
  }

  positionAt(time: number): number {
    return Math.min(this.end, this.records.find(({ message }) => message.time >= time)?.offset ?? this.end);
  }

  divergence(epoch: number): number | undefined {
    if (epoch === this.epoch) return undefined;
    return epoch > this.epoch ? 0 : Math.min(...this.epochStarts.slice(epoch + 1));
  }

  /** A new leader that has only the records before `offset`. */
  elect(offset: number): void {
    this.destroy('an unclean election', (record) => record.offset >= offset);
    this.highWatermark = offset;
    this.epochStarts.push(offset);
  }

  retain(offset: number): void {
    this.destroy('retention', (record) => record.offset < offset);
    this.earliest = offset;
  }

  compact(): void {
    const last = new Map(this.records.map(({ offset, message }) => [message.content.key, offset]));
    this.destroy('compaction', ({ offset, message }) => offset !== last.get(message.content.key));
  }

  destroy(cause: string, isDoomed: (record: LogRecord) => boolean): void {
    for (const record of this.records) if (isDoomed(record)) record.message.destroyedBy = cause;
    this.records = this.records.filter(({ message }) => !message.destroyedBy);
  }
}

export class LogBroker {
  partitions: Partition[];
  /** Counts how often the topic has been created. */
  topicNumber = 1;
  /** The most that one fetch brings of a partition. */
  fetchRecords = 6;
  private readonly groups = new Map<string, Group>();
  private readonly waitingFetches = new Set<() => void>();

  constructor(
    readonly scheduler: Scheduler,
    readonly features: LogFeatures,
    partitions: number,
  ) {
    this.partitions = Array.from({ length: partitions }, () => new Partition());
  }

  get identity(): string {
    return this.features.topicIds ? `topic-${this.topicNumber}-id` : '';
  }

  group(name: string): Group {
    if (!this.groups.has(name)) this.groups.set(name, new Group(this, name));
    return this.groups.get(name) as Group;
  }

  publish(message: Published, partition: number): LogRecord {
    message.partition = partition;
    const record = this.partitions[partition].append(message);
    this.scheduler.add(0, () => this.wakeFetches());
    return record;
  }

  recreateTopic(): void {
    for (const partition of this.partitions) partition.destroy('a deleted topic', () => true);
    this.partitions = this.partitions.map(() => new Partition());
    this.topicNumber++;
    for (const group of this.groups.values()) group.commits.clear();
    this.wakeFetches();
  }

  /** Calls back once, when something changes or the time is up. */
  awaitChange(timeoutMs: number, callback: () => void): void {
    const wake = () => {
      cancel();
      this.waitingFetches.delete(wake);
      callback();
    };
    const cancel = this.scheduler.schedule(timeoutMs, wake);
    this.waitingFetches.add(wake);
  }

  wakeFetches(): void {
    for (const wake of [...this.waitingFetches]) wake();
  }
}

export interface Membership {
  readonly generation: number;
  readonly partitions: readonly number[];
  readonly peers: readonly string[];
}

interface Member {
  readonly metadata: string;
  readonly singleReader: boolean;
  /** Set while it waits for the others to join. */
  answer?: (membership: Membership) => void;
  cancelExpiry?: () => void;
}

export const STALE_GENERATION = 'STALE_GENERATION';

export function staleGeneration(): BridgeError {
  return new BridgeError(STALE_GENERATION, 'the partitions may belong to another member', { retry: true });
}

export class Group {
  readonly commits = new Map<number, Commit>();
  readonly members = new Map<string, Member>();
  /** How many members the partitions were last divided among. */
  assignees = 0;
  private generation = 0;
  private cancelDeadline: (() => void) | undefined;

  constructor(
    private readonly broker: LogBroker,
    private readonly name: string,
  ) {}

  get isRebalancing(): boolean {
    return this.cancelDeadline !== undefined;
  }

  join(id: string, member: Member): void {
    this.members.get(id)?.cancelExpiry?.();
    this.members.set(id, member);
    this.rebalance();
  }

  leave(id: string): void {
    this.members.get(id)?.cancelExpiry?.();
    if (this.members.delete(id)) this.rebalance();
  }

  /** False for a member of an earlier generation. */
  heartbeat(id: string, generation: number): boolean {
    const member = this.members.get(id);
    if (!member || generation !== this.generation) return false;
    if (!member.answer) this.renewSession(id, member);
    return true;
  }

  commit(partition: number, commit: Commit): void {
    this.commits.set(partition, commit);
    for (const { offset, message } of this.broker.partitions[partition].records)
      if (offset < commit.next && message.givenTo.size > 0) message.isAcknowledged = true;
    this.broker.scheduler.note(this.name, `commit of partition ${partition}: ${commit.next} ${commit.note}`);
  }

  rebalance(): void {
    this.cancelDeadline ??= this.broker.scheduler.schedule(REBALANCE_TIMEOUT_MS, () => {
      for (const [id, { answer }] of [...this.members]) if (!answer) this.leave(id);
    });
    const members = [...this.members].sort(([a], [b]) => a.localeCompare(b));
    if (members.some(([, { answer }]) => !answer)) return;
    this.cancelDeadline();
    this.cancelDeadline = undefined;
    const generation = ++this.generation;
    this.assignees = members.length;
    const peers = members.map(([, { metadata }]) => metadata);
    const readers = members.some(([, { singleReader }]) => singleReader) ? 1 : members.length;
    const shift = this.broker.scheduler.chance.between(0, 2);
    for (const [index, [id, member]] of members.entries()) {
      const partitions = [...this.broker.partitions.keys()].filter(
        (partition) => ((partition % readers) + shift) % members.length === index,
      );
      this.broker.scheduler.note(
        this.name,
        `generation ${generation} gives ${id} the partitions [${partitions}]`,
      );
      member.answer?.({ generation, partitions, peers });
      member.answer = undefined;
      this.renewSession(id, member);
    }
  }

  private renewSession(id: string, member: Member): void {
    member.cancelExpiry?.();
    member.cancelExpiry = this.broker.scheduler.schedule(SESSION_TIMEOUT_MS, () => {
      this.broker.scheduler.note(this.name, `the session of ${id} has expired`);
      this.leave(id);
    });
  }
}
