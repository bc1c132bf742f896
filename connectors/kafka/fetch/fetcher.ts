import { setImmediate as nextTurn } from 'node:timers/promises';
import { describeError, isFatal, type Log, type LogStream, type Position } from '../../../src/plugin.ts';
import type { Cluster, PinnedLog } from '../client/cluster.ts';
import { groupBy, logName } from '../client/wire.ts';
import { describeOutage, ELECTION_MS } from '../leaders.ts';
import { RecordReader } from '../records/reader.ts';
import { ReceiveBuffers } from './buffers.ts';
import { Cursor } from './cursor.ts';
import { type Delivery, Lane, type LaneEvents, type Part } from './lane.ts';

/** Uploads and fetches move only between turns. */
const TURN_MS = 2;

export interface FetchSettings {
  readonly bufferBytes: number;
  readonly maxBatchBytes: number;
  readonly log: Log;
}

export interface Destination {
  readonly logs: readonly PinnedLog[];
  readonly streams: readonly LogStream[];
  room(): Promise<void>;
  /** Some partitions are suspended until `resume`. */
  onFailure(problem: string): void;
}

/** Offers the messages of some partitions to their streams, each from wherever its `next` stands. */
export class Fetcher {
  /** Resolves when a partition no longer holds its stream's `next`, and rejects when reading cannot go on. */
  readonly outOfRange: Promise<void>;
  private readonly cluster: Cluster;
  private readonly destination: Destination;
  private readonly cursors: readonly Cursor[];
  private readonly buffers: ReceiveBuffers;
  /** By the broker's node id. */
  private readonly lanes = new Map<number, Lane>();
  private readonly events: LaneEvents;
  private readonly reader: RecordReader;
  private readonly deliveries: Delivery[] = [];
  private onDelivery: (() => void) | undefined;
  private turnEnds = 0;
  private isWaitingForRoom = true;
  private stopped = false;

  constructor(cluster: Cluster, destination: Destination, { bufferBytes, maxBatchBytes }: FetchSettings) {
    this.cluster = cluster;
    this.destination = destination;
    this.cursors = destination.logs.map((id, index) => new Cursor(id, destination.streams[index]));
    this.reader = new RecordReader(maxBatchBytes);
    this.buffers = new ReceiveBuffers(bufferBytes);
    this.buffers.divideAmong(new Set(destination.logs.map(({ leader }) => leader.nodeId)).size);
    let fail: (error: unknown) => void = () => {};
    const fatal = new Promise<never>((_, reject) => {
      fail = reject;
    });
    this.events = {
      delivered: (delivery): void => {
        this.deliveries.push(delivery);
        this.onDelivery?.();
      },
      failed: (error, cursors) =>
        isFatal(error) ? fail(error) : this.suspend(cursors, describeError(error)),
    };
    this.outOfRange = Promise.race([this.run(), fatal]).finally(() => this.stop());
  }

  get hasSuspended(): boolean {
    return this.cursors.some(({ isSuspended }) => isSuspended);
  }

  /** Names the partitions whose fetches keep failing. */
  get outage(): string | undefined {
    return describeOutage(
      this.cursors.flatMap(({ log, failure }) =>
        failure && failure.last - failure.first >= ELECTION_MS ? { log, problem: failure.problem } : [],
      ),
    );
  }

  /** Takes the ends, by `logName`, of the partitions whose leaders were just found to be the same. */
  resume(ends: ReadonlyMap<string, Position>): void {
    if (this.stopped || this.cursors.some(({ epoch }) => epoch === 0)) return;
    for (const cursor of this.cursors) {
      const end = ends.get(logName(cursor.log));
      if (end === undefined) continue;
      cursor.isSuspended = false;
      // No fetch tells of new messages now, yet the lag must go on growing.
      if (this.isWaitingForRoom) cursor.stream.reportEnd(end);
    }
    this.startFetching();
  }

  /** Nothing is offered after this. */
  stop(): void {
    this.stopped = true;
    for (const lane of this.lanes.values()) lane.stop();
  }

  private startFetching(): void {
    if (this.stopped) return;
    const active = this.cursors.filter(({ isSuspended }) => !isSuspended);
    for (const [nodeId, cursors] of groupBy(active, ({ log }) => log.leader.nodeId)) {
      let lane = this.lanes.get(nodeId);
      if (!lane || lane.isStopped) {
        lane = new Lane(this.cluster.link(cursors[0].log.leader, 'fetch'), this.buffers, this.events);
        this.lanes.set(nodeId, lane);
      }
      for (const cursor of cursors) lane.cursors.add(cursor);
    }
  }

  private suspend(cursors: readonly Cursor[], problem: string): void {
    const now = performance.now();
    for (const cursor of cursors) {
      cursor.isSuspended = true;
      cursor.failure = { problem, first: cursor.failure?.first ?? now, last: now };
    }
    this.destination.onFailure(describeOutage(cursors.map(({ log }) => ({ log, problem }))) ?? problem);
  }

  private async run(): Promise<void> {
    await this.waitForRoom();
    for (;;) {
      const { parts, lease } = await this.nextDelivery();
      // Even an empty response comes by here, which is how a move is noticed while nothing is published.
      await this.waitForRoom();
      for (const part of parts) {
        if (part.isOutOfRange && this.isWanted(part)) return;
        await this.offer(part);
      }
      lease.release();
    }
  }

  private async nextDelivery(): Promise<Delivery> {
    if (this.deliveries.length === 0) {
      await new Promise<void>((resolve) => {
        this.onDelivery = resolve;
      });
    }
    return this.deliveries.shift() as Delivery;
  }

  private async offer(part: Part): Promise<void> {
    const { cursor } = part;
    if (this.isWanted(part)) this.reader.begin(part);
    while (this.isWanted(part)) {
      const outcome = this.reader.read(cursor.stream);
      cursor.noteProgress();
      if (performance.now() > this.turnEnds) {
        await nextTurn();
        this.turnEnds = performance.now() + TURN_MS;
      }
      if (outcome === 'done') return;
      if (outcome === 'refused') await this.waitForRoom();
    }
  }

  private isWanted({ cursor, epoch }: Part): boolean {
    if (cursor.stream.next !== cursor.expected) this.followMoves();
    return !this.stopped && epoch === cursor.epoch;
  }

  private async waitForRoom(): Promise<void> {
    if (this.stopped) return;
    this.isWaitingForRoom = true;
    await this.destination.room();
    this.isWaitingForRoom = false;
    this.followMoves();
  }

  private followMoves(): void {
    if (this.cursors.filter((cursor) => cursor.followMove()).length === 0) return;
    // The fetches under way could wait long for messages at offsets that are no longer wanted.
    for (const lane of this.lanes.values()) lane.stop();
    this.startFetching();
  }
}
