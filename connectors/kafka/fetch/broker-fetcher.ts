import { BridgeError } from '../../../src/plugin.ts';
import { explainRefusal } from '../client/diagnosis.ts';
import { errorName, errorOfCode } from '../client/kafkajs.ts';
import type { Link } from '../client/link.ts';
import { logName } from '../client/wire.ts';
import { Batches } from '../records/batches.ts';
import type { Fetched } from '../records/reader.ts';
import type { BufferLease, ReceiveBuffers } from './buffers.ts';
import type { PartitionState } from './partition-state.ts';
import {
  type FetchPosition,
  fetchRequest,
  type PartitionData,
  readFetchResponse,
  responseOverhead,
} from './protocol.ts';

/**
 * How long the broker holds a fetch that finds nothing. A message ends the wait at once, but a stream that
 * was moved is noticed only after it. That mostly follows a write, so the wait starts short and grows.
 */
const SHORTEST_WAIT_MS = 50;
const LONGEST_WAIT_MS = 500;

interface PartitionRequest extends FetchPosition {
  readonly state: PartitionState;
  readonly seeks: number;
}

export interface FetchedPartition extends Omit<Fetched, 'log'>, PartitionRequest {
  readonly isOutOfRange: boolean;
}

/** A response, whose parts are good until the lease is released. */
export interface CompletedFetch {
  readonly parts: readonly FetchedPartition[];
  readonly lease: BufferLease;
}

export interface FetchEvents {
  fetched(fetch: CompletedFetch): void;
  /** These partitions are no longer fetched. */
  failed(error: unknown, partitions: readonly PartitionState[]): void;
}

/** Fetches from one broker, again and again, as far ahead as the receive buffers allow. */
export class BrokerFetcher {
  /** In the order in which they are asked for. One that got records goes to the back, so all get their turn. */
  readonly partitions = new Set<PartitionState>();
  private waitMs = SHORTEST_WAIT_MS;
  private throttleMs = 0;
  private stopped = false;

  constructor(
    private readonly link: Link,
    private readonly buffers: ReceiveBuffers,
    private readonly events: FetchEvents,
  ) {
    void this.run();
  }

  get isStopped(): boolean {
    return this.stopped;
  }

  stop(): void {
    this.stopped = true;
    this.partitions.clear();
    this.link.close();
  }

  private async run(): Promise<void> {
    while (!this.stopped) {
      const lease = await this.buffers.take();
      try {
        const parts = await this.fetch(lease);
        this.waitMs = parts.length > 0 ? SHORTEST_WAIT_MS : Math.min(2 * this.waitMs, LONGEST_WAIT_MS);
        this.events.fetched({ parts, lease });
        if (this.partitions.size === 0) this.stop();
      } catch (error) {
        const partitions = [...this.partitions];
        this.stop();
        lease.release();
        if (partitions.length > 0) this.events.failed(error, partitions);
      }
    }
  }

  private async fetch({ buffer, charge }: BufferLease): Promise<FetchedPartition[]> {
    await this.link.ready;
    const positions = Array.from(this.partitions, (state) => {
      return { state, log: state.log, from: state.fetchFrom, seeks: state.seeks };
    });
    const request = fetchRequest(
      positions,
      Math.max(buffer.length - responseOverhead(positions), buffer.length >> 1),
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
    const positionsByName = new Map(positions.map((position) => [logName(position.log), position]));
    const received = Date.now();
    return answers.flatMap(
      (answer) => this.accept(answer, positionsByName.get(logName(answer)), received) ?? [],
    );
  }

  private accept(
    answer: PartitionData,
    position: PartitionRequest | undefined,
    received: number,
  ): FetchedPartition | undefined {
    if (!position || !this.partitions.has(position.state)) return undefined;
    const { state } = position;
    if (position.seeks !== state.seeks || position.from !== state.fetchFrom) return undefined;
    const error = answer.errorCode === 0 ? undefined : errorOfCode(answer.errorCode);
    const isOutOfRange = errorName(error) === 'OFFSET_OUT_OF_RANGE';
    if (error) this.partitions.delete(state);
    else state.stream.reportEnd(answer.stableEnd);
    if (error && !isOutOfRange) {
      this.events.failed(explainRefusal(error, answer.topic), [state]);
      return undefined;
    }
    state.failure = undefined;
    if (answer.records.length === 0 && !isOutOfRange) return undefined;
    const batches = new Batches(answer.records);
    if (batches.count > 0) {
      state.fetchFrom = Math.max(state.fetchFrom, batches.offsetAfter(batches.count - 1));
      this.partitions.delete(state);
      this.partitions.add(state);
    }
    // Each record reads this object, and a spread would give it a new hidden class every time.
    const { log, from, seeks } = position;
    return { log, from, batches, aborted: answer.aborted, received, state, seeks, isOutOfRange };
  }
}
