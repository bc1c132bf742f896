import { type LogProgress, toCommit } from '../coordination/log-progress.ts';
import { sleep } from '../core/clock.ts';
import { BridgeError, describeError } from '../core/errors.ts';
import { bytesOf, type Message, PlainMessage, type Position } from '../core/message.ts';
import type { Assignment, AssignmentSpec, LogStream } from '../core/source.ts';
import type { Backlog } from '../core/status-tracker.ts';
import { UNOPENED_HEADER } from '../state/dead-letters/letter.ts';
import { Mutex } from '../state/mutex.ts';
import type { PipelineContext } from './context.ts';
import type { LogPositions } from './log-positions.ts';
import { SourceBuffer } from './source-buffer.ts';

/** With a short `batch.interval`, a commit for each write would take the CPU that the writes need. */
const COMMIT_GAP_MS = 100;

class AssignedStream implements LogStream {
  next: Position = 0;
  end: Position | undefined = undefined;
  /** What the broker was last told. */
  committed: LogProgress | undefined = undefined;

  constructor(
    private readonly buffer: LogBuffer,
    readonly index: number,
  ) {}

  offer(message: Message): boolean {
    return this.offerAll([message], 0, 1) === 1;
  }

  offerAll(messages: readonly Message[], first: number, end: number): number {
    return this.buffer.offer(this, messages, first, end);
  }

  reject(message: Message, reason: string): boolean {
    const { position, topic, partition, timestamp, received } = message;
    const value = message.value && bytesOf(message.value);
    const headers = new Map([[UNOPENED_HEADER, 'true']]);
    const marked = new PlainMessage({ position, topic, partition, timestamp, received, value, headers });
    return this.offer(Object.assign(marked, { rejection: reason }));
  }

  advance(next: Position): boolean {
    return this.buffer.advance(this, next);
  }

  reportEnd(end: Position): void {
    this.end = end;
  }
}

/** Replayable logs. No message is kept here, because after a fault the source reads it again. */
export class LogBuffer extends SourceBuffer<LogPositions> implements Assignment {
  readonly streams: readonly AssignedStream[];
  /** Commits go one at a time, or an older one could land last. */
  private readonly commits: Mutex = new Mutex();
  private isCommitting: boolean = false;

  constructor(
    context: PipelineContext,
    stores: readonly LogPositions[],
    connection: AbortController,
    private readonly spec: AssignmentSpec,
  ) {
    super(context, stores, connection);
    this.streams = spec.logs.map((_, index) => new AssignedStream(this, index));
  }

  offer(stream: AssignedStream, messages: readonly Message[], first: number, end: number): number {
    const next = this.isDraining ? first : this.distribute(stream.index, messages, first, end);
    if (next > first) stream.next = messages[next - 1].position + 1;
    return next;
  }

  advance(stream: AssignedStream, next: Position): boolean {
    if (!this.hasRoom) return false;
    for (const batcher of this.batchers) batcher.skipTo(stream.index, next);
    stream.next = Math.max(stream.next, next);
    return true;
  }

  backlog(): Backlog {
    let [lag, toRestore, left] = [0, 0, 0];
    for (const stream of this.streams) {
      const progress = this.slowest(stream);
      if (!progress) continue;
      const { next, reached, start = 0 } = progress;
      lag += Math.max(0, this.endOf(stream) - next);
      toRestore += Math.max(0, reached - Math.min(start, next));
      left += Math.max(0, reached - next);
    }
    const isResuming = this.stores.some((store) => store.isResuming);
    return { lag, waiting: lag, restoreProgress: left > 0 ? 1 - left / toRestore : undefined, isResuming };
  }

  async needsTable(): Promise<void> {}

  async announce(signal: AbortSignal): Promise<void> {
    await this.context.status.retryWhilePaused('source', () => this.commit(), signal);
    if (this.streams.every(({ committed }) => committed))
      for (const store of this.stores) await store.noteCommitted();
  }

  /** Commits behind the writes, so that the next Add does not wait for the broker. */
  async acknowledge(): Promise<void> {
    if (!this.isCommitting) void this.commitWhileMoving();
    // The source has no reason to assign such a log again, and only a takeover weighs the loss.
    if (this.streams.some((stream) => this.endsBeforeRestore(stream)))
      this.abort(
        new BridgeError('LOG_SHORTENED', 'a log has become shorter during its restore', { retry: true }),
      );
  }

  protected get hasRoom(): boolean {
    return !this.isDraining && this.batchersHaveRoom;
  }

  protected get isDrained(): boolean {
    return this.batchersAreIdle;
  }

  protected rewind(): void {
    for (const stream of this.streams)
      stream.next = Math.min(...this.batchers.map(({ cursors }) => cursors[stream.index].next));
    const unread = (): number =>
      this.streams.reduce((sum, stream) => sum + this.endOf(stream) - stream.next, 0);
    for (const batcher of this.batchers) batcher.hasBacklog = (maxRows): boolean => unread() > maxRows;
  }

  protected override async finish(): Promise<void> {
    // A table that is not attached may have a write of unknown outcome.
    const closing = this.stores.filter((store) => this.isAttached(store)).map((store) => store.close());
    await Promise.all([...closing, this.tryToCommit()]);
  }

  private endOf(stream: AssignedStream): Position {
    return stream.end ?? this.stores[0].endOf(stream.index);
  }

  private endsBeforeRestore(stream: AssignedStream): boolean {
    const progress = this.slowest(stream);
    return progress !== undefined && progress.next === stream.end && progress.next < progress.reached;
  }

  /** The broker hears of a message once every table has it. */
  private slowest({ index }: AssignedStream): LogProgress | undefined {
    const all = this.stores.map(({ progress }) => progress.at(index));
    return all.reduce((slowest, each) => slowest && each && (each.next < slowest.next ? each : slowest));
  }

  private uncommitted(stream: AssignedStream): LogProgress | undefined {
    const progress = this.slowest(stream);
    const { committed } = stream;
    // An idle log's progress also changes as the table grows, which only the checkpoints need to hear.
    const isSame =
      progress?.next === committed?.next &&
      progress?.alias === committed?.alias &&
      progress?.closed === committed?.closed;
    return this.closed.aborted || isSame ? undefined : progress;
  }

  private async commitWhileMoving(): Promise<void> {
    this.isCommitting = true;
    while (this.streams.some((stream) => this.uncommitted(stream)) && (await this.tryToCommit()))
      await sleep(this.context.runtime.clock, COMMIT_GAP_MS);
    this.isCommitting = false;
  }

  /** The server holds the position, so a failed commit costs nothing, and the next tick repeats it. */
  private tryToCommit(): Promise<boolean> {
    const report = (error: unknown): false => {
      this.context.plan.log.debug(`commit failed: ${describeError(error)}`);
      return false;
    };
    return this.commit().then(() => true, report);
  }

  private commit(): Promise<void> {
    const send = async (): Promise<void> => {
      const news = this.streams.map((stream) => this.uncommitted(stream));
      if (!news.some(Boolean)) return;
      await this.spec.commit(news.map((progress) => progress && toCommit(progress)));
      for (const stream of this.streams) stream.committed = news[stream.index] ?? stream.committed;
    };
    return this.commits.run(send);
  }
}
