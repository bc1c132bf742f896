import { setTimeout as sleep } from 'node:timers/promises';
import { describeError } from '../core/errors.ts';
import type { Message, Position } from '../core/message.ts';
import type { Assignment, AssignmentSpec, LogStream } from '../core/source.ts';
import type { Changes } from '../table/batch.ts';
import type { Batcher, Cursor } from './batcher.ts';
import type { Context } from './context.ts';
import { Feed } from './feed.ts';
import { type LogNote, logNote } from './notes.ts';
import { takeOverLogs } from './take-over-logs.ts';
import { holdsPosition, type Target } from './target.ts';
import type { Backlog } from './vitals.ts';

/** With a short `batch.interval`, a commit for each write would take the CPU that the writes need. */
const COMMIT_GAP_MS = 100;

class LogCursor implements LogStream, Cursor {
  name: string = '';
  next: Position = 0;
  /** Deephaven has everything before this. */
  settled: Position = 0;
  /** The broker has been told so. */
  committed: Position = 0;
  end: Position = 0;
  /** Where this process took the log up. */
  began: Position = 0;
  note: LogNote | undefined = undefined;

  constructor(
    /** Its key in the checkpoints. */
    readonly stream: string,
    private readonly feed: LogFeed,
  ) {}

  offer(message: Message): boolean {
    return this.feed.taker?.take(this, message) ?? false;
  }

  reject(message: Message, reason: string): boolean {
    return this.feed.taker?.take(this, message, reason) ?? false;
  }

  advance(next: Position): boolean {
    return this.feed.taker?.pass(this, next) ?? false;
  }

  reportEnd(end: Position): void {
    this.end = end;
  }
}

/** Replayable logs. Nothing is kept here, because after a fault the source reads it again. */
export class LogFeed extends Feed implements Assignment {
  readonly streams: readonly LogCursor[];
  private isResuming: boolean = true;
  private alias: string | undefined = undefined;
  private committing: Promise<void> | undefined = undefined;

  constructor(
    context: Context,
    private readonly spec: AssignmentSpec,
  ) {
    super(context);
    this.streams = spec.logs.map(({ topic, partition }) => new LogCursor(`${topic}/${partition}`, this));
  }

  get taker(): Batcher | undefined {
    return this.draining ? undefined : this.batcher;
  }

  get wantsTable(): boolean {
    return true;
  }

  get hasRoom(): boolean {
    return this.taker?.hasRoom ?? false;
  }

  protected get isDrained(): boolean {
    return (this.batcher?.isIdle ?? true) && !this.committing;
  }

  backlog(): Backlog {
    const sum = (count: (stream: LogCursor) => number): number =>
      this.streams.reduce((total, stream) => total + (stream.note ? Math.max(0, count(stream)) : 0), 0);
    const lag = sum(({ end, settled }) => end - settled);
    const toRestore = sum(({ note, began }) => (note?.reached ?? 0) - began);
    const left = sum(({ note, settled }) => (note?.reached ?? 0) - settled);
    const restoreProgress = left > 0 ? 1 - left / toRestore : undefined;
    return { lag, waiting: lag, restoreProgress, isResuming: this.isResuming };
  }

  async takeOver(target: Target, signal: AbortSignal): Promise<string> {
    this.isResuming = true;
    // A commit still under way would overwrite the new alias's name.
    await this.committing;
    for (const stream of this.streams) stream.committed = stream.settled;
    if (this.alias) await target.attachment.retireAlias(this.alias);
    this.alias = await target.attachment.newAlias();
    const starts = await takeOverLogs(this.context, this.spec, target, this.alias, signal);
    for (const [index, { name, from, note, end }] of starts.entries()) {
      Object.assign(this.streams[index], {
        name,
        next: from,
        settled: from,
        committed: from,
        began: from,
        end,
        note,
      });
    }
    const holed = this.streams.find(({ note }) => note?.hole);
    this.context.vitals.setHole('log', holed && `${holed.stream}: ${holed.note?.hole}`);
    this.isResuming = false;
    return this.alias;
  }

  override unread(): number {
    return this.streams.reduce((sum, { end, next }) => sum + end - next, 0);
  }

  progress(): Position[] {
    return this.streams.map(({ next }) => next);
  }

  async settle(progress: Position[], _changes: Changes, { attachment, mapping }: Target): Promise<void> {
    const moved = this.streams.filter((stream, index) => progress[index] > stream.settled);
    for (const [index, stream] of this.streams.entries()) stream.settled = progress[index];
    // A blink table answers before its rows are applied, so its checkpoint is also its back pressure.
    if (mapping.table.kind === 'blink' || !holdsPosition(mapping)) {
      const { incarnation } = attachment;
      await attachment.checkpoints.write(
        mapping.table.name,
        moved.map(({ stream, settled, note }) => ({
          stream,
          incarnation,
          position: settled,
          note: textOf(note),
        })),
      );
    }
    this.tend();
  }

  /** Commits behind the writes, so that the next Add does not wait for the broker. */
  override tend(): void {
    if (this.committing || !this.hasNews()) return;
    this.committing = this.commit()
      // The server holds the position, so a failed commit costs nothing, and the next call repeats it.
      .catch((error: unknown) => this.context.plan.log.debug(`commit failed: ${describeError(error)}`))
      .finally(() => {
        this.committing = undefined;
        this.context.changed.notify();
      });
  }

  protected rewind(): void {
    for (const stream of this.streams) stream.next = stream.settled;
  }

  private hasNews(): boolean {
    return !this.ended.aborted && this.streams.some(({ settled, committed }) => settled !== committed);
  }

  private async commit(): Promise<void> {
    while (this.hasNews()) {
      const commits = this.streams.map(({ settled, committed, note }) =>
        settled === committed ? undefined : { next: settled, note: textOf(note) },
      );
      await this.spec.commit(commits);
      for (const [index, stream] of this.streams.entries())
        stream.committed = commits[index]?.next ?? stream.committed;
      if (!this.draining) await sleep(COMMIT_GAP_MS);
    }
  }
}

function textOf(note: LogNote | undefined): string {
  return note ? logNote.format(note) : '';
}
