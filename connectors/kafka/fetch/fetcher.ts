import { setImmediate as nextTurn } from 'node:timers/promises';
import { describeError, isFatal, type LogStream, type Position } from '../../../src/plugin.ts';
import type { Cluster, PinnedLog } from '../client/cluster.ts';
import { groupBy, logName } from '../client/wire.ts';
import { describeOutage, ELECTION_MS } from '../leaders.ts';
import { BatchReader } from '../records/reader.ts';
import {
  BrokerFetcher,
  type CompletedFetch,
  type FetchEvents,
  type FetchedPartition,
} from './broker-fetcher.ts';
import { ReceiveBuffers } from './buffers.ts';
import { PartitionState } from './partition-state.ts';

/** How long to read before yielding, since sockets are served only between turns of the event loop. */
const TURN_MS = 2;

export interface FetchSettings {
  readonly bufferBytes: number;
  readonly maxBatchBytes: number;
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
  private readonly partitions: readonly PartitionState[];
  private readonly buffers: ReceiveBuffers;
  /** By the broker's node id. */
  private readonly brokerFetchers = new Map<number, BrokerFetcher>();
  private readonly events: FetchEvents;
  private readonly reader: BatchReader;
  private readonly completed: CompletedFetch[] = [];
  private onFetched: (() => void) | undefined;
  private turnEnds = 0;
  private isWaitingForRoom = true;
  private stopped = false;

  constructor(
    private readonly cluster: Cluster,
    private readonly destination: Destination,
    { bufferBytes, maxBatchBytes }: FetchSettings,
  ) {
    this.partitions = destination.logs.map((id, index) => new PartitionState(id, destination.streams[index]));
    this.reader = new BatchReader(maxBatchBytes);
    const brokers = new Set(destination.logs.map(({ leader }) => leader.nodeId));
    this.buffers = new ReceiveBuffers(bufferBytes, brokers.size);
    let fail: (error: unknown) => void = () => {};
    const fatal = new Promise<never>((_, reject) => {
      fail = reject;
    });
    this.events = {
      fetched: (fetch): void => {
        this.completed.push(fetch);
        this.onFetched?.();
      },
      failed: (error, partitions) =>
        isFatal(error) ? fail(error) : this.suspend(partitions, describeError(error)),
    };
    this.outOfRange = Promise.race([this.run(), fatal]).finally(() => this.stop());
  }

  get hasSuspended(): boolean {
    return this.partitions.some(({ isSuspended }) => isSuspended);
  }

  /** Names the partitions whose fetches keep failing. */
  get outage(): string | undefined {
    return describeOutage(
      this.partitions.flatMap(({ log, failure }) =>
        failure && failure.last - failure.first >= ELECTION_MS ? { log, problem: failure.problem } : [],
      ),
    );
  }

  /** Takes the ends, by `logName`, of the partitions whose leaders were just found to be the same. */
  resume(ends: ReadonlyMap<string, Position>): void {
    if (this.stopped || this.partitions.some(({ seeks }) => seeks === 0)) return;
    for (const state of this.partitions) {
      const end = ends.get(logName(state.log));
      if (end === undefined) continue;
      state.isSuspended = false;
      // No fetch tells of new messages now, yet the lag must go on growing.
      if (this.isWaitingForRoom) state.stream.reportEnd(end);
    }
    this.startFetching();
  }

  /** Nothing is offered after this. */
  stop(): void {
    this.stopped = true;
    for (const fetcher of this.brokerFetchers.values()) fetcher.stop();
  }

  private startFetching(): void {
    if (this.stopped) return;
    const active = this.partitions.filter(({ isSuspended }) => !isSuspended);
    for (const [nodeId, partitions] of groupBy(active, ({ log }) => log.leader.nodeId)) {
      let fetcher = this.brokerFetchers.get(nodeId);
      if (!fetcher || fetcher.isStopped) {
        const link = this.cluster.link(partitions[0].log.leader, 'fetch');
        fetcher = new BrokerFetcher(link, this.buffers, this.events);
        this.brokerFetchers.set(nodeId, fetcher);
      }
      for (const state of partitions) fetcher.partitions.add(state);
    }
  }

  private suspend(partitions: readonly PartitionState[], problem: string): void {
    const now = performance.now();
    for (const state of partitions) {
      state.isSuspended = true;
      state.failure = { problem, first: state.failure?.first ?? now, last: now };
    }
    this.destination.onFailure(describeOutage(partitions.map(({ log }) => ({ log, problem }))) ?? problem);
  }

  private async run(): Promise<void> {
    await this.waitForRoom();
    for (;;) {
      const { parts, lease } = await this.nextFetch();
      // Empty responses also get here, so a stream that was moved is noticed while nothing is published.
      await this.waitForRoom();
      for (const part of parts) {
        if (part.isOutOfRange && this.isWanted(part)) return;
        await this.offer(part);
        await this.reader.idle();
      }
      lease.release();
    }
  }

  private async nextFetch(): Promise<CompletedFetch> {
    if (this.completed.length === 0) {
      await new Promise<void>((resolve) => {
        this.onFetched = resolve;
      });
    }
    return this.completed.shift() as CompletedFetch;
  }

  private async offer(part: FetchedPartition): Promise<void> {
    const { state } = part;
    if (this.isWanted(part)) this.reader.begin(part);
    while (this.isWanted(part)) {
      const outcome = this.reader.read(state.stream);
      state.noteProgress();
      if (performance.now() > this.turnEnds) {
        await nextTurn();
        this.turnEnds = performance.now() + TURN_MS;
      }
      if (outcome === 'done') return;
      if (outcome === 'refused') await this.waitForRoom();
      const { expanding } = this.reader;
      if (expanding) await expanding;
    }
  }

  private isWanted({ state, seeks }: FetchedPartition): boolean {
    if (state.stream.next !== state.expected) this.followMoves();
    return !this.stopped && seeks === state.seeks;
  }

  private async waitForRoom(): Promise<void> {
    if (this.stopped) return;
    this.isWaitingForRoom = true;
    await this.destination.room();
    this.isWaitingForRoom = false;
    this.followMoves();
  }

  private followMoves(): void {
    if (this.partitions.filter((state) => state.followMove()).length === 0) return;
    // The fetches under way could wait long for messages at offsets that are no longer wanted.
    for (const fetcher of this.brokerFetchers.values()) fetcher.stop();
    this.startFetching();
  }
}
