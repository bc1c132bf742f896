import { BridgeError } from '../../../src/plugin.ts';
import { explainRefusal } from '../client/diagnosis.ts';
import { errorName, errorOfCode } from '../client/kafkajs.ts';
import type { Link } from '../client/link.ts';
import { logName } from '../client/wire.ts';
import { Batches } from '../records/batches.ts';
import type { Fetched } from '../records/reader.ts';
import type { Lease, ReceiveBuffers } from './buffers.ts';
import type { Cursor } from './cursor.ts';
import { type Answer, type Ask, fetchRequest, readFetchResponse, responseOverhead } from './protocol.ts';

/**
 * How long the broker holds a fetch that finds nothing. A message ends the wait at once, but a stream that
 * was moved is noticed only after it. That mostly follows a write, so the wait starts short and grows.
 */
const SHORTEST_WAIT_MS = 50;
const LONGEST_WAIT_MS = 500;

interface CursorAsk extends Ask {
  readonly cursor: Cursor;
  readonly epoch: number;
}

export interface Part extends Omit<Fetched, 'log'>, CursorAsk {
  readonly isOutOfRange: boolean;
}

/** A response, whose parts are good until the lease is released. */
export interface Delivery {
  readonly parts: readonly Part[];
  readonly lease: Lease;
}

export interface LaneEvents {
  delivered(delivery: Delivery): void;
  /** These partitions are no longer fetched. */
  failed(error: unknown, cursors: readonly Cursor[]): void;
}

/** Fetches from one broker, again and again, as far ahead as the receive buffers allow. */
export class Lane {
  /** In the order in which they are asked for. One that got records goes to the back, so all get their turn. */
  readonly cursors = new Set<Cursor>();
  private readonly link: Link;
  private readonly buffers: ReceiveBuffers;
  private readonly events: LaneEvents;
  private waitMs = SHORTEST_WAIT_MS;
  private throttleMs = 0;
  private stopped = false;

  constructor(link: Link, buffers: ReceiveBuffers, events: LaneEvents) {
    this.link = link;
    this.buffers = buffers;
    this.events = events;
    void this.run();
  }

  get isStopped(): boolean {
    return this.stopped;
  }

  stop(): void {
    this.stopped = true;
    this.cursors.clear();
    this.link.close();
  }

  private async run(): Promise<void> {
    while (!this.stopped) {
      const lease = await this.buffers.take();
      try {
        const parts = await this.fetch(lease);
        this.waitMs = parts.length > 0 ? SHORTEST_WAIT_MS : Math.min(2 * this.waitMs, LONGEST_WAIT_MS);
        this.events.delivered({ parts, lease });
        if (this.cursors.size === 0) this.stop();
      } catch (error) {
        const cursors = [...this.cursors];
        this.stop();
        lease.release();
        if (cursors.length > 0) this.events.failed(error, cursors);
      }
    }
  }

  private async fetch({ buffer, charge }: Lease): Promise<Part[]> {
    await this.link.ready;
    const asks = Array.from(this.cursors, (cursor) => {
      return { cursor, log: cursor.log, from: cursor.fetchFrom, epoch: cursor.epoch };
    });
    const request = fetchRequest(
      asks,
      Math.max(buffer.length - responseOverhead(asks), buffer.length >> 1),
      this.waitMs,
    );
    if (!this.link.supports(request)) {
      throw new BridgeError('KAFKA_TOO_OLD', 'This Kafka is too old; 2.1 or later is needed', {
        retry: false,
      });
    }
    const bytes = await this.link.sendDirect(request, buffer, this.waitMs + this.throttleMs);
    if (bytes.buffer !== buffer.buffer) charge(bytes.length);
    const { throttleMs, errorCode, answers } = readFetchResponse(bytes);
    if (errorCode !== 0) throw explainRefusal(errorOfCode(errorCode));
    this.throttleMs = throttleMs;
    const asksByName = new Map(asks.map((ask) => [logName(ask.log), ask]));
    const received = Date.now();
    return answers.flatMap((answer) => this.accept(answer, asksByName.get(logName(answer)), received) ?? []);
  }

  private accept(answer: Answer, ask: CursorAsk | undefined, received: number): Part | undefined {
    if (!ask || !this.cursors.has(ask.cursor)) return undefined;
    const { cursor } = ask;
    if (ask.epoch !== cursor.epoch || ask.from !== cursor.fetchFrom) return undefined;
    const error = answer.errorCode === 0 ? undefined : errorOfCode(answer.errorCode);
    const isOutOfRange = errorName(error) === 'OFFSET_OUT_OF_RANGE';
    if (error) this.cursors.delete(cursor);
    else cursor.stream.reportEnd(answer.stableEnd);
    if (error && !isOutOfRange) {
      this.events.failed(explainRefusal(error, answer.topic), [cursor]);
      return undefined;
    }
    cursor.failure = undefined;
    if (answer.records.length === 0 && !isOutOfRange) return undefined;
    const batches = new Batches(answer.records);
    if (batches.count > 0) {
      cursor.fetchFrom = Math.max(cursor.fetchFrom, batches.offsetAfter(batches.count - 1));
      this.cursors.delete(cursor);
      this.cursors.add(cursor);
    }
    return { ...ask, batches, aborted: answer.aborted, received, isOutOfRange };
  }
}
