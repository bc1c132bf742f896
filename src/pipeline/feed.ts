import type { Position } from '../core/message.ts';
import type { CloseMode } from '../core/source.ts';
import type { Changes } from '../table/batch.ts';
import type { Batcher } from './batcher.ts';
import type { Context } from './context.ts';
import { Lessons } from './lessons.ts';
import type { Target } from './target.ts';
import type { Backlog } from './vitals.ts';

/**
 * What a source has opened: a queue or an assignment of logs. It outlives faults of Deephaven.
 * After each one it is connected to a new batcher, and starts over from the first unacknowledged message.
 */
export abstract class Feed {
  readonly lessons: Lessons = new Lessons();
  protected batcher: Batcher | undefined = undefined;
  protected draining: boolean = false;
  private readonly life: AbortController = new AbortController();

  constructor(protected readonly context: Context) {}

  /** Aborted once the feed is closed. */
  get ended(): AbortSignal {
    return this.life.signal;
  }

  /** Whether there is a reason to `takeOver` the table yet. */
  abstract get wantsTable(): boolean;
  abstract get hasRoom(): boolean;
  protected abstract get isDrained(): boolean;

  abstract backlog(): Backlog;
  /** Fences off any former writer and finds out where to resume. Gives the variable to write through. */
  abstract takeOver(target: Target, signal: AbortSignal): Promise<string>;
  /** How far each stream has been taken. */
  abstract progress(): Position[];
  /** Called in order, once Deephaven has acknowledged everything before `progress`. */
  abstract settle(progress: Position[], changes: Changes, target: Target, signal: AbortSignal): Promise<void>;
  /** Goes back to the first message that is not settled. */
  protected abstract rewind(): void;

  /** Messages that the source will offer without waiting for an acknowledgement. */
  unread(): number {
    return 0;
  }

  /** The batcher may have room again. */
  pump(): void {}

  /** Called about once a second. */
  tend(): void {}

  /** Another process has taken over the table or its journal. */
  dismiss(): void {}

  connect(batcher: Batcher): void {
    this.batcher = batcher;
    this.pump();
    this.context.changed.notify();
  }

  disconnect(): void {
    this.batcher?.stop();
    this.batcher = undefined;
    this.rewind();
    this.context.changed.notify();
  }

  flush(): void {
    this.batcher?.flush();
  }

  async close(how: CloseMode): Promise<void> {
    const { changed, vitals } = this.context;
    if (how === 'drain') {
      this.draining = true;
      this.flush();
      await changed.until(() => this.isDrained || this.ended.aborted);
    }
    if (this.ended.aborted) return;
    this.batcher?.stop();
    this.batcher = undefined;
    vitals.waitingSince = undefined;
    this.life.abort();
    changed.notify();
  }
}
