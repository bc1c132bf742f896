import { isFatal, type LogId, retry } from '../../../src/plugin.ts';
import { addressText, type BrokerAddress } from '../options.ts';
import { explainRefusal } from './diagnosis.ts';
import { errorName, errorOfCode } from './kafkajs.ts';
import { Link, type LinkSettings } from './link.ts';
import { type Broker, requestMetadata, type TopicMetadata } from './metadata.ts';

/** A broker answers one request at a time on a connection, so those that wait get their own. */
type Purpose = 'seed' | 'query' | 'group' | 'fetch';

/** A partition under one leader. Its offsets may mean other records once any of this changes. */
export interface PinnedLog extends LogId {
  readonly leader: Broker;
  /** -1 if the broker does not tell. */
  readonly leaderEpoch: number;
  readonly topicId: string;
}

const LONGEST_RETRY_MS = 500;

/** The connections to a cluster, and what was last heard of its brokers and topics. */
export class Cluster {
  /** No broker answered when one was last needed. */
  isDown = false;
  private readonly links = new Map<string, Link>();
  private readonly closing = new AbortController();
  private readonly topics = new Map<string, TopicMetadata>();
  private brokers: readonly Broker[] = [];
  private contact: Link | undefined;

  constructor(
    private readonly seeds: readonly BrokerAddress[],
    private readonly settings: LinkSettings,
  ) {}

  link(address: BrokerAddress, purpose: Purpose): Link {
    this.closing.signal.throwIfAborted();
    const key = `${purpose} ${addressText(address)}`;
    let link = this.links.get(key);
    if (!link || link.isClosed) {
      link = new Link(address, purpose !== 'seed', this.settings);
      this.links.set(key, link);
    }
    return link;
  }

  /** A link to whichever broker answers first. */
  async anyBroker(): Promise<Link> {
    if (this.contact && !this.contact.isClosed) return this.contact;
    const candidates = [
      ...this.seeds.map((address) => this.link(address, 'seed')),
      ...this.brokers.map((address) => this.link(address, 'query')),
    ];
    try {
      this.contact = await Promise.any(candidates.map((link) => link.ready.then(() => link)));
      this.isDown = false;
      return this.contact;
    } catch (error) {
      this.isDown = true;
      const { errors } = error as AggregateError;
      throw errors.find(isFatal) ?? errors[0];
    }
  }

  /** Asks afresh, and gives those of the topics that exist. */
  async lookUp(names: readonly string[] | 'all'): Promise<TopicMetadata[]> {
    const { brokers, topics } = await requestMetadata(await this.anyBroker(), names);
    this.brokers = brokers;
    for (const name of names === 'all' ? [...this.topics.keys()] : names) this.topics.delete(name);
    const existing = topics.filter((topic) => topic.errorCode === 0);
    for (const topic of existing) this.topics.set(topic.name, topic);
    for (const { name, errorCode } of topics.filter((topic) => topic.errorCode !== 0)) {
      const error = errorOfCode(errorCode);
      if (errorName(error) !== 'UNKNOWN_TOPIC_OR_PARTITION') throw explainRefusal(error, name);
    }
    return existing;
  }

  async refresh(logs: readonly LogId[]): Promise<void> {
    if (logs.length > 0) await this.lookUp([...new Set(logs.map((log) => log.topic))]);
  }

  topic(name: string): TopicMetadata | undefined {
    return this.topics.get(name);
  }

  /** As last heard. Undefined while the partition has no leader. */
  pin({ topic, partition }: LogId): PinnedLog | undefined {
    const known = this.topics.get(topic);
    const leader = this.brokers.find(({ nodeId }) => nodeId === known?.leaders[partition]);
    if (!known || !leader) return undefined;
    return { topic, partition, leader, leaderEpoch: known.leaderEpochs[partition] ?? -1, topicId: known.id };
  }

  whyNoLeader({ topic }: LogId): string {
    return this.topics.has(topic)
      ? 'there is no leader; its brokers may be down'
      : 'its topic does not exist';
  }

  /** Rides out a leader or a coordinator that is moving. `onFailure` may throw, which ends the retries. */
  retry<Result>(
    attempt: () => Promise<Result>,
    timeoutMs: number,
    onFailure?: (error: unknown) => void,
  ): Promise<Result> {
    return retry(attempt, {
      timeoutMs,
      onFailure,
      maxDelayMs: LONGEST_RETRY_MS,
      signal: this.closing.signal,
    });
  }

  /** Calls under way reject at once. */
  close(): void {
    this.closing.abort();
    for (const link of this.links.values()) link.close();
  }
}
