import { describeError, isFatal, type Log } from '../../../src/plugin.ts';
import { type Cluster, retryDelay } from '../client/cluster.ts';
import { groupBy } from '../client/wire.ts';
import { addressText } from '../options.ts';
import { ReceiveBuffers } from './buffers.ts';
import type { Cursor } from './cursor.ts';
import { Lane, type LaneEvents } from './lane.ts';

/** Trouble that passes sooner than this is an ordinary change of leader. */
const WARN_AFTER_MS = 2000;
const WARN_AGAIN_MS = 60_000;
/** A failure this long after the last belongs to a new outage. */
const CALM_MS = 15_000;

interface Outage {
  lastFailure: number;
  attempts: number;
  warnAt: number;
}

/** Keeps each partition in the lane of its leader. Only fatal errors reach `events.failed`. */
export class Router {
  private readonly cluster: Cluster;
  private readonly cursors: readonly Cursor[];
  private readonly buffers: ReceiveBuffers;
  private readonly events: LaneEvents;
  private readonly log: Log;
  /** An offset means nothing in a topic that was deleted and created again. */
  private readonly topicIds: ReadonlyMap<string, string | undefined>;
  private readonly lanes = new Map<string, Lane>();
  private outage: Outage | undefined;
  private retry: NodeJS.Timeout | undefined;
  private stopped = false;

  constructor(
    cluster: Cluster,
    cursors: readonly Cursor[],
    bufferBytes: number,
    events: LaneEvents,
    log: Log,
  ) {
    this.cluster = cluster;
    this.cursors = cursors;
    this.buffers = new ReceiveBuffers(bufferBytes);
    this.events = events;
    this.log = log;
    this.topicIds = new Map(cursors.map(({ log: { topic } }) => [topic, cluster.topic(topic)?.id]));
  }

  /** Goes by the leaders as last heard. */
  route(): void {
    if (this.stopped) return;
    const { cluster } = this;
    const byLeader = groupBy(this.cursors, ({ log }) =>
      cluster.topic(log.topic)?.id === this.topicIds.get(log.topic) ? cluster.leaderOf(log) : undefined,
    );
    this.buffers.divideAmong(byLeader.size);
    const unused = new Set(this.lanes.keys());
    for (const [leader, cursors] of byLeader) {
      if (!leader) {
        this.recover(cluster.noLeader(cursors[0].log));
        continue;
      }
      const key = addressText(leader);
      unused.delete(key);
      let lane = this.lanes.get(key);
      if (!lane || lane.isStopped) {
        const events: LaneEvents = {
          delivered: this.events.delivered,
          failed: (error) => this.recover(error),
        };
        lane = new Lane(cluster.link(leader, 'fetch'), this.buffers, events);
        this.lanes.set(key, lane);
      }
      const led = new Set(cursors);
      for (const cursor of lane.cursors) if (!led.has(cursor)) lane.cursors.delete(cursor);
      for (const cursor of led) lane.cursors.add(cursor);
    }
    for (const key of unused) {
      this.lanes.get(key)?.stop();
      this.lanes.delete(key);
    }
  }

  /** Gives up the fetches under way, which could wait long for messages at offsets that are no longer wanted. */
  restart(): void {
    for (const lane of this.lanes.values()) lane.stop();
    this.route();
  }

  stop(): void {
    this.stopped = true;
    clearTimeout(this.retry);
    for (const lane of this.lanes.values()) lane.stop();
  }

  private recover(error: unknown): void {
    if (this.stopped) return;
    if (isFatal(error)) {
      this.events.failed(error);
      return;
    }
    if (this.retry) return;
    const { attempts } = this.noteFailure(error);
    this.retry = setTimeout(async () => {
      try {
        await this.cluster.refresh(this.cursors.map(({ log }) => log)).finally(() => {
          this.retry = undefined;
        });
        this.route();
      } catch (refreshError) {
        this.recover(refreshError);
      }
    }, retryDelay(attempts));
  }

  private noteFailure(error: unknown): Outage {
    const now = performance.now();
    if (!this.outage || now - this.outage.lastFailure > CALM_MS) {
      this.outage = { lastFailure: now, attempts: -1, warnAt: now + WARN_AFTER_MS };
    }
    const { outage } = this;
    outage.lastFailure = now;
    outage.attempts++;
    const warn = now > outage.warnAt;
    if (warn) outage.warnAt = now + WARN_AGAIN_MS;
    this.log[warn ? 'warn' : 'debug'](describeError(error));
    return outage;
  }
}
