import type { Plan } from '../config/plan.ts';
import type { Clock } from '../core/clock.ts';
import { Condition } from '../core/condition.ts';
import type { BadMessage } from '../core/errors.ts';
import type { Message, Position } from '../core/message.ts';
import type { ChunkTarget } from '../mapping/message-decoder.ts';
import type { TableMapper } from '../mapping/table-mapper.ts';
import type { TableHeader } from '../table/header.ts';
import { BatchBuffers } from './batch-buffers.ts';
import type { PipelineContext } from './context.ts';
import { type PendingBatch, positionText } from './pending-batch.ts';
import type { StreamCursor } from './position-store.ts';
import type { Refusals } from './refusals.ts';

/** One batch is being added while the next is being uploaded. */
const MOST_SEALED = 2;
/** Under a backlog a batch may fill for this many intervals, since large ones cost the server least. */
const BACKLOG_INTERVALS = 5;

/** How many of a chunk's first messages follow `next` without a gap and gave one row each. Mostly that is all. */
function countPlain(
  messages: readonly Message[],
  first: number,
  end: number,
  next: Position,
  { rowCounts, refusals }: TableMapper,
): number {
  let count = 0;
  while (
    first + count < end &&
    messages[first + count].position === next + count &&
    rowCounts[count] === 1 &&
    refusals[count] === undefined
  )
    count++;
  return count;
}

/** Collects one table's rows into batches, and decides when each is sealed for writing. */
export class Batcher implements ChunkTarget {
  /** Whether the source is known to have more messages ready than a batch of this size will take. */
  hasBacklog: (maxRows: number) => boolean = () => false;
  private readonly buffers: BatchBuffers;
  /** The size at which the batch is full, as of the start of the chunk. */
  private maxBytes: number = 0;
  /** What the batch can still take. `isFilledBy` is asked for each message, so these are worked out for each chunk. */
  private messagesLeft: number = 0;
  private rowsLeft: number = 0;
  private bytesLeft: number = 0;
  private rowBytes: number = 0;
  /** Memory is short, and the next batch begins only when a written one has given its buffers back. */
  private awaitsBuffers: boolean = false;
  /** Oldest first, until they are recycled. */
  private readonly sealed: PendingBatch[] = [];
  /** The stream of the chunk that is being read, and the first position that `wants` has not yet seen there. */
  private chunkStream: number = 0;
  private chunkNext: Position = 0;
  private handedOut: number = 0;
  private readonly hasSealed: Condition = new Condition();
  /** `due` waits for the writer to be idle, `urgent` only for a free place, and `full` takes nothing more. */
  private readiness: 'empty' | 'filling' | 'due' | 'urgent' | 'full' = 'empty';
  private sealedAt: number = Number.NEGATIVE_INFINITY;
  private lastMessages: number = 0;
  private cancelTimer: () => void = () => {};
  private readonly limits: Plan['batch'];
  private readonly clock: Clock;

  constructor(
    private readonly context: PipelineContext,
    header: TableHeader,
    readonly cursors: readonly StreamCursor[],
    private readonly refusals: Refusals,
    private readonly needsOrigins: () => boolean = () => false,
  ) {
    this.limits = context.plan.batch;
    this.clock = context.runtime.clock;
    this.buffers = new BatchBuffers(
      header,
      context.memory.batches,
      this.clock,
      () => this.readiness === 'empty',
    );
  }

  get hasRoom(): boolean {
    return this.readiness !== 'full' && !this.awaitsBuffers;
  }

  /** Everything that was added has been written. */
  get isIdle(): boolean {
    return this.readiness === 'empty' && this.sealed.length === 0;
  }

  /** Messages in the batch that is being filled. */
  get unsealed(): number {
    return this.batch.messages;
  }

  beginChunk(stream: number): void {
    this.chunkStream = stream;
    this.chunkNext = this.cursors[stream].next;
    this.maxBytes = Math.min(this.limits.maxBytes, this.buffers.room);
    this.measureRoom();
  }

  /** The table skips a message that it has already. */
  wants({ position }: Message): boolean | BadMessage {
    if (position < this.chunkNext) return false;
    this.chunkNext = position + 1;
    const { written, name } = this.cursors[this.chunkStream];
    if (written?.has(position)) return false;
    const { byPosition } = this.refusals;
    return byPosition.size === 0 || (byPosition.get(positionText(name, position)) ?? true);
  }

  isFilledBy(messages: number, rows: number, bytes: number): boolean {
    return (
      messages >= this.messagesLeft || rows >= this.rowsLeft || rows * this.rowBytes + bytes >= this.bytesLeft
    );
  }

  /** Adds the chunk that the mapper has planned, which is `messages` from `first` up to `end`. */
  addChunk(messages: readonly Message[], first: number, end: number, mapper: TableMapper): void {
    const { batch, chunkStream } = this;
    const { refusals, rowCounts } = mapper;
    const cursor = this.cursors[chunkStream];
    let row = batch.rows.length;
    mapper.write(batch.rows);
    if (this.needsOrigins())
      batch.origins.note(chunkStream, messages, first, end, rowCounts, batch.rows.length);
    const plain = cursor.written ? 0 : countPlain(messages, first, end, cursor.next, mapper);
    if (plain > 0) {
      batch.noteRows(cursor.name, cursor.next, row, plain);
      batch.messages += plain;
      cursor.next += plain;
      row += plain;
      if (this.readiness === 'empty') this.begin(messages[first].received);
    }
    for (let index = plain; index < end - first; index++) {
      const message = messages[first + index];
      const { position } = message;
      if (position < cursor.next) continue;
      const refusal = refusals[index];
      if (refusal !== undefined) batch.addLetter(cursor.name, message, refusal, this.clock.now());
      if (rowCounts[index] > 0) batch.noteRows(cursor.name, position, row);
      row += rowCounts[index];
      if (!cursor.written?.has(position)) batch.messages++;
      if (position > cursor.next) batch.noteGap(chunkStream, { from: cursor.next, to: position });
      cursor.next = position + 1;
      if (this.readiness === 'empty') this.begin(message.received);
    }
    // The message that fills a batch goes beyond its limit, which must not raise the limit for the next.
    this.buffers.charge(Math.min(batch.byteLength, this.maxBytes));
    this.measureRoom();
    if (this.readiness !== 'empty' && this.isFilledBy(0, 0, 0)) this.reach('full');
  }

  /** Moves a cursor over positions that hold no message, which still has to be committed. */
  skipTo(stream: number, next: Position): void {
    const cursor = this.cursors[stream];
    if (next <= cursor.next) return;
    this.batch.noteGap(stream, { from: cursor.next, to: next });
    cursor.next = next;
    if (this.readiness === 'empty') this.begin(this.clock.now());
  }

  /** Seals what there is without waiting for the interval. */
  flush(): void {
    if (this.readiness === 'filling' || this.readiness === 'due') this.reach('urgent');
  }

  /** Hands out the sealed batches in order. */
  async next(signal: AbortSignal): Promise<PendingBatch> {
    await this.hasSealed.until(() => this.handedOut < this.sealed.length, signal);
    return this.sealed[this.handedOut++];
  }

  /** Takes back the oldest batch, once it has been written. */
  recycle(): void {
    const [written] = this.sealed.splice(0, 1);
    // Nothing could be read during that write, so the next batch needs an interval of its own to fill.
    if (this.awaitsBuffers) this.sealedAt = this.clock.monotonic();
    this.lastMessages = written.messages;
    this.buffers.recycle(written);
    this.checkBuffers();
    this.handedOut--;
    this.context.status.waitingSince =
      this.sealed.at(0)?.began ?? (this.readiness === 'empty' ? undefined : this.batch.began);
    this.sealIfReady();
  }

  stop(): void {
    this.cancelTimer();
    this.buffers.close();
  }

  private get batch(): PendingBatch {
    return this.buffers.current;
  }

  private measureRoom(): void {
    const { batch, limits } = this;
    this.messagesLeft = Math.min(limits.maxRows, this.refusals.messageLimit) - batch.messages;
    this.rowsLeft = limits.maxRows - batch.rows.length;
    this.bytesLeft = this.maxBytes - batch.byteLength;
    this.rowBytes = batch.rows.rowBytes;
  }

  private checkBuffers(): void {
    const last = this.sealed.at(-1);
    this.awaitsBuffers =
      this.readiness === 'empty' && last !== undefined && !this.buffers.hasRoomBeside(last);
  }

  private begin(received: number): void {
    this.readiness = 'filling';
    this.batch.began = received;
    this.context.status.waitingSince ??= received;
    // Every write starts a cycle of the whole server, so all tables wait for the same ticks.
    const { intervalMs, maxRows } = this.limits;
    const intervals = this.hasBacklog(this.buffers.isSingle ? this.lastMessages : maxRows)
      ? BACKLOG_INTERVALS
      : 1;
    const tick = (Math.floor(this.sealedAt / intervalMs) + intervals) * intervalMs;
    const delay = intervalMs === 0 ? 0 : tick - this.clock.monotonic();
    // Timers can fire a millisecond early, which would allow two writes in one interval.
    this.cancelTimer = this.clock.schedule(delay > 0 ? delay + 1 : 0, () => this.reach('due'));
  }

  private reach(readiness: 'due' | 'urgent' | 'full'): void {
    this.cancelTimer();
    this.readiness = readiness;
    this.sealIfReady();
  }

  private sealIfReady(): void {
    const { readiness, batch } = this;
    if (readiness === 'empty' || readiness === 'filling') return;
    if (this.sealed.length >= (readiness === 'due' ? 1 : MOST_SEALED)) return;
    batch.ends = this.cursors.map(({ next }) => next);
    this.sealed.push(batch);
    this.buffers.advance();
    this.readiness = 'empty';
    this.checkBuffers();
    this.sealedAt = this.clock.monotonic();
    this.hasSealed.notify();
  }
}
