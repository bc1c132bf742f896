import {
  BridgeError,
  DecompressionError,
  type LogId,
  type LogStream,
  PlainMessage,
  type Position,
} from '../../../src/plugin.ts';
import { int64At, logName } from '../client/wire.ts';
import { type BatchDefect, Batches } from './batches.ts';
import { expandRecords } from './compression.ts';
import * as layout from './layout.ts';
import { ReadAhead } from './read-ahead.ts';
import { RecordView } from './record.ts';
import { AbortedProducers, type AbortedTransaction } from './transactions.ts';

/** About how much is read before the caller gets a chance to yield. */
const BYTES_PER_TURN = 2 ** 20;
/** How many records are offered at once. */
const RECORDS_PER_TURN = 256;
const CACHE_LINE_BYTES = 64;
/** More would push the start of the batch out of the cache again. */
const MOST_PREFETCHED_BYTES = 2 ** 18;
const NO_BYTES: Buffer = Buffer.alloc(0);

/** One partition's part of a fetch. */
export interface Fetched {
  readonly log: LogId;
  /** The offset that was asked for. The first batch may begin before it. */
  readonly from: Position;
  readonly batches: Batches;
  readonly aborted: readonly AbortedTransaction[];
  readonly received: number;
}

const NOTHING_FETCHED: Fetched = {
  log: { topic: '', partition: 0 },
  from: 0,
  batches: new Batches(NO_BYTES),
  aborted: [],
  received: 0,
};

/** After `refused` or `more`, `read` goes on from the very record at which it stopped. */
export type ReadOutcome = 'done' | 'refused' | 'more';

/** Offers the committed records of fetched batches to a stream. */
export class BatchReader {
  /** Those from `taken` up to `shown` wait to be taken. */
  private readonly records: RecordView[] = [];
  private taken = 0;
  private shown = 0;
  private fetched = NOTHING_FETCHED;
  /** The current batch's records, expanded if need be. */
  private bytes = NO_BYTES;
  private aborted = new AbortedProducers([]);
  private ahead = new ReadAhead(NOTHING_FETCHED.batches, 0);
  private batch = 0;
  private baseOffset: Position = 0;
  private offsetAfter: Position = 0;
  private recordsLeft = 0;
  private at = 0;
  private end = 0;
  /** Why the rest of the current batch cannot be read. */
  private problem: string | undefined;
  /** Kept only so that the compiler keeps the loads. */
  prefetchedBits = 0;

  constructor(private readonly maxBatchBytes: number) {}

  begin(fetched: Fetched): void {
    const { log, from, batches, aborted } = fetched;
    this.fetched = fetched;
    this.taken = this.shown;
    this.aborted = new AbortedProducers(aborted);
    this.ahead = new ReadAhead(batches, this.maxBatchBytes);
    this.offsetAfter = from;
    this.batch = -1;
    this.problem = undefined;
    this.recordsLeft = this.at = this.end = 0;
    if (batches.count === 0 && batches.defect) throw defectError(batches.defect, log, from);
  }

  /** Set while the next batch is being expanded on another thread. A `read` before that ends would repeat the work. */
  get expanding(): Promise<void> | undefined {
    return this.recordsLeft > 0 ? undefined : this.ahead.pending(this.batch + 1);
  }

  /** Resolves once the fetched bytes may be overwritten. */
  idle(): Promise<void> {
    return this.ahead.idle();
  }

  read(stream: LogStream): ReadOutcome {
    if (this.taken === this.shown) this.showRecords();
    if (this.taken < this.shown) this.taken = stream.offerAll(this.records, this.taken, this.shown);
    if (this.taken < this.shown) return 'refused';
    if (this.problem !== undefined && !this.reject(stream, this.problem)) return 'refused';
    return this.hasMore() ? 'more' : this.finish(stream);
  }

  private hasMore(): boolean {
    return this.recordsLeft > 0 || this.at !== this.end || this.batch + 1 < this.fetched.batches.count;
  }

  /** Goes on through small batches, and stops at a problem, which must come after the records before it. */
  private showRecords(): void {
    const { records, fetched } = this;
    let shown = 0;
    let bytesRead = 0;
    while (
      shown < RECORDS_PER_TURN &&
      bytesRead < BYTES_PER_TURN &&
      this.problem === undefined &&
      this.hasMore()
    ) {
      if (this.recordsLeft <= 0) {
        if (this.at !== this.end) this.giveUp('is damaged: its records do not fill it');
        else if (bytesRead > 0 && this.expanding) break;
        else this.openNextBatch();
        continue;
      }
      if (shown === records.length) records.push(new RecordView());
      const record = records[shown];
      record.enter(fetched, fetched.batches.starts[this.batch], this.bytes);
      const end = record.show(this.at, this.baseOffset);
      if (end > this.end || record.position >= this.offsetAfter) {
        this.giveUp('is damaged: a record overruns it');
        continue;
      }
      if (record.position >= fetched.from) shown++;
      bytesRead += end - this.at;
      this.at = end;
      this.recordsLeft--;
    }
    // A view that lies idle would keep its fetch and its batch's expanded bytes alive.
    for (let idle = shown; idle <= this.shown && idle < records.length; idle++)
      records[idle].enter(NOTHING_FETCHED, 0, NO_BYTES);
    this.taken = 0;
    this.shown = shown;
  }

  private openNextBatch(): void {
    const { batches } = this.fetched;
    const { view } = batches;
    const batch = ++this.batch;
    const expanded = this.ahead.take(batch);
    const start = batches.starts[batch];
    this.baseOffset = batches.baseOffsets[batch];
    this.offsetAfter = batches.offsetAfter(batch);
    const attributes = view.getInt16(start + layout.ATTRIBUTES);
    const isControl = (attributes & layout.CONTROL) !== 0;
    if (attributes & layout.TRANSACTIONAL) {
      const producerId = int64At(view, start + layout.PRODUCER_ID);
      if (this.aborted.isAborted(producerId, this.offsetAfter, isControl)) return;
    }
    const count = view.getInt32(start + layout.RECORD_COUNT);
    if (isControl || count === 0) return;
    this.recordsLeft = count;
    this.at = start + layout.RECORDS;
    this.end = batches.starts[batch + 1];
    const compression = attributes & layout.COMPRESSION;
    if (compression === 0) this.bytes = batches.bytes;
    else this.expand(compression, expanded);
    this.prefetch();
  }

  /**
   * Each record's length leads to the next, so their cache misses would come one after the other. These loads depend
   * on nothing, and overlap.
   */
  private prefetch(): void {
    const { bytes } = this;
    const end = Math.min(this.end, this.at + MOST_PREFETCHED_BYTES);
    let bits = 0;
    for (let at = this.at; at < end; at += CACHE_LINE_BYTES) bits |= bytes[at];
    this.prefetchedBits = bits;
  }

  private expand(compression: number, expanded: Buffer | undefined): void {
    try {
      const bytes =
        expanded ??
        expandRecords(
          compression,
          this.fetched.batches.bytes.subarray(this.at, this.end),
          this.maxBatchBytes,
        );
      this.at = 0;
      this.end = bytes.length;
      this.bytes = bytes;
    } catch (cause) {
      if (!(cause instanceof DecompressionError)) throw cause;
      this.giveUp(
        cause.problem === 'corrupt'
          ? `is damaged: ${cause.message}`
          : `expands to more than source.max_batch_bytes, which is ${this.maxBatchBytes} bytes`,
      );
    }
  }

  /** The checksum held, so the batch was written this way and fetching it again would not help. */
  private giveUp(problem: string): void {
    this.problem = problem;
    this.recordsLeft = this.at = this.end = 0;
  }

  /** The dead letter takes the batch's last offset, so that storing it and passing the batch are one step. */
  private reject(stream: LogStream, problem: string): boolean {
    const { log, received, batches } = this.fetched;
    const { topic, partition } = log;
    const position = this.offsetAfter - 1;
    if (stream.next <= position) {
      const message = new PlainMessage({
        position,
        topic,
        partition,
        received,
        value: batches.copyOf(this.batch),
      });
      const offsets = `${Math.max(this.baseOffset, stream.next)} to ${position}`;
      const reason = `offsets ${offsets} of Kafka partition ${logName(log)} were not read, because their record batch ${problem}`;
      if (!stream.reject(message, reason)) return false;
    }
    this.problem = undefined;
    return true;
  }

  private finish(stream: LogStream): ReadOutcome {
    return stream.next >= this.offsetAfter || stream.advance(this.offsetAfter) ? 'done' : 'refused';
  }
}

const WAY_PAST = 'to go on without it, delete the records up to its end with kafka-delete-records';

function batchName(log: LogId, offset: Position): string {
  return `The record batch at offset ${offset} of Kafka partition ${logName(log)}`;
}

function defectError(defect: BatchDefect, log: LogId, offset: Position): BridgeError {
  if (defect === 'old format') {
    const problem = `${batchName(log, offset)} is in the format of Kafka 0.10 or older; set source.start to a later time`;
    return new BridgeError('KAFKA_OLD_FORMAT', problem, { retry: false });
  }
  // The damage may have happened on the way, or on one replica only.
  const problem = `${batchName(log, offset)} fails its checksum; if that lasts, make another replica the leader or, ${WAY_PAST}`;
  return new BridgeError('KAFKA_BATCH_DAMAGED', problem, { retry: true });
}
