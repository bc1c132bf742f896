import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { BridgeError, type Commit, type LogId } from '../../../src/plugin.ts';
import { errorName } from '../client/kafkajs.ts';
import type { Link } from '../client/link.ts';
import { byTopic } from '../client/wire.ts';
import type { Share } from './assignor.ts';
import type { Coordinator } from './coordinator.ts';

/** A heartbeat is how a member hears of a rebalance, and all others wait until it has. */
const LONGEST_HEARTBEAT_MS = 1000;
const STALE = ['ILLEGAL_GENERATION', 'UNKNOWN_MEMBER_ID'];

export interface Seat {
  readonly groupId: string;
  readonly memberId: string;
  readonly groupGenerationId: number;
}

/** This member's part in one generation of the group. It heartbeats until it is over. */
export class Generation {
  readonly share: Share;
  /** The group waits for this member to join again. Commits are still taken. */
  readonly rebalancing: Promise<unknown>;
  /** The partitions may belong to another member. */
  readonly over: Promise<unknown>;
  /** Why it is over, if not because the group went on. */
  failure: unknown;
  private readonly coordinator: Coordinator;
  private readonly seat: Seat;
  private readonly sessionTimeoutMs: number;
  private readonly rebalance = new AbortController();
  private readonly life = new AbortController();

  constructor(coordinator: Coordinator, seat: Seat, share: Share, sessionTimeoutMs: number) {
    this.coordinator = coordinator;
    this.seat = seat;
    this.share = share;
    this.sessionTimeoutMs = sessionTimeoutMs;
    this.rebalancing = once(this.rebalance.signal, 'abort');
    this.over = once(this.life.signal, 'abort');
    this.keepAlive().catch((error) => {
      if (!this.isOver) this.failure = error;
      this.end();
    });
  }

  get isOver(): boolean {
    return this.life.signal.aborted;
  }

  end(): void {
    const problem = `The partitions may belong to another member of Kafka group "${this.seat.groupId}" by now`;
    this.life.abort(new BridgeError('KAFKA_STALE_GENERATION', problem, { retry: true }));
  }

  /** Rejects unless the partitions are still this member's. */
  async heartbeat(): Promise<void> {
    try {
      await this.ask((link) => link.send('Heartbeat', this.seat));
    } catch (error) {
      if (errorName(error) !== 'REBALANCE_IN_PROGRESS') throw error;
      this.rebalance.abort();
    }
  }

  async commit(commits: readonly (LogId & Commit)[]): Promise<void> {
    this.life.signal.throwIfAborted();
    if (commits.length === 0) return;
    const topics = byTopic(
      commits.map(({ topic, partition, next, note }) => ({
        topic,
        partition,
        offset: String(next),
        metadata: note,
      })),
    );
    await this.ask((link) => link.send('OffsetCommit', { ...this.seat, topics }));
  }

  private async keepAlive(): Promise<never> {
    const interval = Math.min(LONGEST_HEARTBEAT_MS, this.sessionTimeoutMs / 4);
    for (;;) {
      await sleep(interval, undefined, { signal: this.life.signal });
      await this.heartbeat();
    }
  }

  private async ask(request: (link: Link) => Promise<unknown>): Promise<void> {
    const { signal } = this.life;
    signal.throwIfAborted();
    try {
      await this.coordinator.ask((link) => {
        signal.throwIfAborted();
        return request(link);
      }, this.sessionTimeoutMs);
    } catch (error) {
      if (!STALE.includes(errorName(error) ?? '')) throw error;
      this.end();
      throw signal.reason;
    }
  }
}
