import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Log, LogId, LogStream } from '../../../src/plugin.ts';
import type { Cluster } from '../client/cluster.ts';
import { endOffsets } from '../client/offsets.ts';
import { RecordReader } from '../records/reader.ts';
import { Cursor } from './cursor.ts';
import type { Delivery, Part } from './lane.ts';
import { Router } from './router.ts';

/** Uploads and fetches move only between turns. */
const TURN_MS = 2;

export interface FetchSettings {
  readonly bufferBytes: number;
  readonly maxBatchBytes: number;
  readonly log: Log;
}

export interface Destination {
  readonly logs: readonly LogId[];
  readonly streams: readonly LogStream[];
  room(): Promise<void>;
}

/** Offers the messages of some partitions to their streams, each from wherever its `next` stands. */
export class Fetcher {
  /** Resolves when a partition no longer holds its stream's `next`, and rejects when reading cannot go on. */
  readonly outOfRange: Promise<void>;
  private readonly cluster: Cluster;
  private readonly destination: Destination;
  private readonly cursors: readonly Cursor[];
  private readonly router: Router;
  private readonly reader: RecordReader;
  private readonly deliveries: Delivery[] = [];
  private onDelivery: (() => void) | undefined;
  private turnEnds = 0;
  private isWaitingForRoom = true;
  private stopped = false;

  constructor(
    cluster: Cluster,
    destination: Destination,
    { bufferBytes, maxBatchBytes, log }: FetchSettings,
  ) {
    this.cluster = cluster;
    this.destination = destination;
    this.cursors = destination.logs.map((id, index) => new Cursor(id, destination.streams[index]));
    this.reader = new RecordReader(maxBatchBytes);
    let failed: (error: unknown) => void = () => {};
    const failure = new Promise<never>((_, reject) => {
      failed = reject;
    });
    const delivered = (delivery: Delivery): void => {
      this.deliveries.push(delivery);
      this.onDelivery?.();
    };
    this.router = new Router(cluster, this.cursors, bufferBytes, { delivered, failed }, log);
    this.outOfRange = Promise.race([this.run(), failure]).finally(() => this.stop());
  }

  /** Call after the cluster's metadata was refreshed. */
  async tend(): Promise<void> {
    if (this.stopped || this.cursors.some(({ epoch }) => epoch === 0)) return;
    this.router.route();
    if (!this.isWaitingForRoom) return;
    // No fetch tells of new messages now, yet the lag must go on growing.
    const ends = await endOffsets(this.cluster, this.destination.logs);
    if (!this.stopped)
      for (const [index, { stream }] of this.cursors.entries()) stream.reportEnd(ends[index]);
  }

  /** Nothing is offered after this. */
  stop(): void {
    this.stopped = true;
    this.router.stop();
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
    if (this.cursors.filter((cursor) => cursor.followMove()).length > 0) this.router.restart();
  }
}
