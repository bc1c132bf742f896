import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { BridgeError, type Commit, type LogId } from '../../../src/plugin.ts';
import { errorName } from '../client/kafkajs.ts';
import type { Link } from '../client/link.ts';
import { byTopic } from '../client/wire.ts';
import type { GroupAssignment } from './assignor.ts';
import type { Coordinator } from './coordinator.ts';

/** A heartbeat is how a member hears of a rebalance, and all others wait until it has. */
const LONGEST_HEARTBEAT_MS = 1000;
const STALE = ['ILLEGAL_GENERATION', 'UNKNOWN_MEMBER_ID'];

export interface GroupMetadata {
  readonly groupId: string;
  readonly memberId: string;
  readonly groupGenerationId: number;
}

/** This member's part in one generation of the group. It heartbeats until it is over. */
export class Generation {
  /** The group waits for this member to join again. Commits are still taken. */
  readonly rebalancing: Promise<unknown>;
  /** The partitions may belong to another member. */
  readonly over: Promise<unknown>;
  /** Why it is over, if not because the group went on. */
  failure: unknown;
  private readonly rebalance = new AbortController();
  private readonly ending = new AbortController();
  /** The broker keeps this member at least until then. */
  private sessionEnds = 0;
  private sessionTimer: NodeJS.Timeout | undefined;

  /** `syncSentAt` is when the request that gave `assignment` was sent. */
  constructor(
    readonly coordinator: Coordinator,
    private readonly group: GroupMetadata,
    readonly assignment: GroupAssignment,
    private readonly sessionTimeoutMs: number,
    syncSentAt: number,
  ) {
    this.rebalancing = once(this.rebalance.signal, 'abort');
    this.over = once(this.ending.signal, 'abort');
    this.extendSession(syncSentAt);
    this.keepAlive().catch((error) => {
      if (!this.isOver) this.failure = error;
      this.end();
    });
  }

  get isOver(): boolean {
    return this.ending.signal.aborted;
  }

  end(): void {
    clearTimeout(this.sessionTimer);
    const problem = `The partitions may belong to another member of Kafka group "${this.group.groupId}" by now`;
    this.ending.abort(new BridgeError('KAFKA_STALE_GENERATION', problem, { retry: true }));
  }

  /** Rejects unless the partitions are still this member's. */
  async heartbeat(): Promise<void> {
    const sentAt = performance.now();
    try {
      await this.ask((link) => link.send('Heartbeat', this.group));
    } catch (error) {
      if (errorName(error) !== 'REBALANCE_IN_PROGRESS') throw error;
      this.rebalance.abort();
    }
    // A process that was frozen may read an old answer before its timers run.
    if (performance.now() >= this.sessionEnds) this.expire();
    this.ending.signal.throwIfAborted();
    this.extendSession(sentAt);
  }

  async commit(commits: readonly (LogId & Commit)[]): Promise<void> {
    this.ending.signal.throwIfAborted();
    if (commits.length === 0) return;
    const topics = byTopic(
      commits.map(({ topic, partition, next, note }) => ({
        topic,
        partition,
        offset: String(next),
        metadata: note,
      })),
    );
    await this.ask((link) => link.send('OffsetCommit', { ...this.group, topics }));
  }

  /** The broker counts from when a request arrives, which is no earlier than when it was sent. */
  private extendSession(sentAt: number): void {
    this.sessionEnds = Math.max(this.sessionEnds, sentAt + this.sessionTimeoutMs);
    clearTimeout(this.sessionTimer);
    this.sessionTimer = setTimeout(() => this.expire(), Math.max(0, this.sessionEnds - performance.now()));
  }

  private expire(): void {
    if (this.isOver) return;
    const problem = `No heartbeat to Kafka group "${this.group.groupId}" was answered within source.session_timeout, so another member may have the partitions`;
    this.failure = new BridgeError('KAFKA_SESSION_EXPIRED', problem, { retry: true });
    this.end();
    this.coordinator.disconnect();
  }

  private async keepAlive(): Promise<never> {
    const interval = Math.min(LONGEST_HEARTBEAT_MS, this.sessionTimeoutMs / 4);
    for (;;) {
      await sleep(interval, undefined, { signal: this.ending.signal });
      await this.heartbeat();
    }
  }

  private async ask(request: (link: Link) => Promise<unknown>): Promise<void> {
    const { signal } = this.ending;
    signal.throwIfAborted();
    try {
      await this.coordinator.ask((link) => {
        signal.throwIfAborted();
        return request(link);
      }, this.sessionTimeoutMs);
    } catch (error) {
      signal.throwIfAborted();
      if (!STALE.includes(errorName(error) ?? '')) throw error;
      this.end();
      throw signal.reason;
    }
  }
}
