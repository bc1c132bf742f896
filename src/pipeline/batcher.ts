import { BadMessage, describeError, NotReady } from '../core/errors.ts';
import type { Message, Position } from '../core/message.ts';
import type { MessageDecoder } from '../mapping/message-decoder.ts';
import type { TableHeader } from '../table/header.ts';
import type { Context } from './context.ts';
import type { Lessons } from './lessons.ts';
import { Load, positionText } from './load.ts';

export interface BatcherHooks {
  /** A load takes no more messages, and is to be written after those sealed before it. */
  sealed(load: Load): void;
  /** A decoder waits for a schema. Nothing is taken until the promise settles. */
  waiting(ready: Promise<void>): Promise<void>;
  /** Messages may be taken again. */
  hasRoom(): void;
  /** How many messages the source is known to have that are not yet taken. */
  unread(): number;
}

/** One load is being added while the next is being uploaded. */
const MOST_SEALED = 2;
/** Under a backlog a load may fill for this many intervals, since large ones cost the server least. */
const BACKLOG_INTERVALS = 5;

/** Maps messages into loads, and decides when each is written. */
export class Batcher {
  private load: Load;
  private readonly spare: Load[] = [];
  private sealedCount: number = 0;
  /** `due` waits for the writer to be idle, `urgent` only for a free place, and `full` takes nothing more. */
  private readiness: 'empty' | 'filling' | 'due' | 'urgent' | 'full' = 'empty';
  private waitsForSchema: boolean = false;
  private stopped: boolean = false;
  private sealedAt: number = Number.NEGATIVE_INFINITY;
  private cancelTimer: () => void = () => {};
  private readonly maxRows: number;
  private readonly maxBytes: number;

  constructor(
    private readonly context: Context,
    private readonly header: TableHeader,
    private readonly mapper: MessageDecoder,
    private readonly lessons: Lessons,
    private readonly hooks: BatcherHooks,
  ) {
    this.load = new Load(header);
    this.maxRows = context.plan.batch.maxRows;
    this.maxBytes = context.plan.batch.maxBytes;
  }

  get hasRoom(): boolean {
    return this.readiness !== 'full' && !this.waitsForSchema && !this.stopped;
  }

  /** Everything that was taken has been written. */
  get isIdle(): boolean {
    return this.readiness === 'empty' && this.sealedCount === 0;
  }

  /** Messages in the load that is being filled. */
  get unsealed(): number {
    return this.load.messages;
  }

  get waitingSince(): number | undefined {
    return this.readiness === 'empty' ? undefined : this.load.began;
  }

  /** False means that the message was not taken. Otherwise the cursor moves past it. */
  take(cursor: Cursor, message: Message, rejection?: string): boolean {
    if (!this.hasRoom) return false;
    const { load, lessons } = this;
    const rowsBefore = load.batch.length;
    try {
      if (rejection) throw new BadMessage(rejection);
      if (lessons.refused.size > 0) this.throwIfRefused(cursor, message);
      this.mapper.load(message);
      this.mapper.mappers[0].map(load.batch);
      if (load.batch.length > rowsBefore) load.noteRows(cursor.name, message.position, rowsBefore);
    } catch (error) {
      load.batch.truncate(rowsBefore);
      if (error instanceof NotReady) return this.waitFor(error);
      // Even a fault in a decoder costs only this message.
      load.setAside(
        cursor.name,
        message,
        error instanceof BadMessage ? error : new BadMessage(describeError(error)),
      );
    }
    cursor.next = message.position + 1;
    if (this.readiness === 'empty') this.begin(message.received);
    const count = ++load.messages;
    if (
      Math.max(count, load.batch.length) >= this.maxRows ||
      count >= lessons.messageLimit ||
      load.byteLength >= this.maxBytes
    ) {
      this.reach('full');
    }
    return true;
  }

  /** Moves the cursor with no message, which still has to be committed. */
  pass(cursor: Cursor, next: Position): boolean {
    if (!this.hasRoom) return false;
    if (next <= cursor.next) return true;
    cursor.next = next;
    if (this.readiness === 'empty') this.begin(Date.now());
    return true;
  }

  flush(): void {
    if (this.readiness === 'filling' || this.readiness === 'due') this.reach('urgent');
  }

  /** Takes back the oldest sealed load, once it has been written. */
  recycle(load: Load): void {
    load.clear();
    this.spare.push(load);
    this.sealedCount--;
    this.sealIfReady();
    this.announceRoom();
  }

  stop(): void {
    this.cancelTimer();
    this.stopped = true;
  }

  private announceRoom(): void {
    this.hooks.hasRoom();
    this.context.changed.notify();
  }

  private throwIfRefused(cursor: Cursor, message: Message): void {
    const refusal = this.lessons.refused.get(positionText(cursor.name, message.position));
    if (refusal) throw refusal;
  }

  private waitFor({ ready }: NotReady): false {
    this.waitsForSchema = true;
    void this.hooks.waiting(ready).then(() => {
      this.waitsForSchema = false;
      this.announceRoom();
    });
    return false;
  }

  private begin(received: number): void {
    this.readiness = 'filling';
    this.load.began = received;
    this.context.vitals.waitingSince ??= received;
    // Every write starts a cycle of the whole server, so all tables wait for the same ticks.
    const { intervalMs } = this.context.plan.batch;
    const intervals = this.hooks.unread() > this.maxRows ? BACKLOG_INTERVALS : 1;
    const tick = (Math.floor(this.sealedAt / intervalMs) + intervals) * intervalMs;
    const delay = intervalMs === 0 ? 0 : tick - performance.now();
    const onDue = (): void => this.reach('due');
    if (delay > 0) {
      // Timers can fire a millisecond early, which would allow two writes in one interval.
      const timer = setTimeout(onDue, delay + 1);
      this.cancelTimer = () => clearTimeout(timer);
    } else {
      const immediate = setImmediate(onDue);
      this.cancelTimer = () => clearImmediate(immediate);
    }
  }

  private reach(readiness: 'due' | 'urgent' | 'full'): void {
    this.cancelTimer();
    this.readiness = readiness;
    this.sealIfReady();
  }

  private sealIfReady(): void {
    const { readiness } = this;
    if (this.stopped || readiness === 'empty' || readiness === 'filling') return;
    if (this.sealedCount >= (readiness === 'due' ? 1 : MOST_SEALED)) return;
    const { load } = this;
    this.load = this.spare.pop() ?? new Load(this.header);
    this.readiness = 'empty';
    this.sealedCount++;
    this.sealedAt = performance.now();
    this.hooks.sealed(load);
  }
}

/** How far one stream has been taken. */
export interface Cursor {
  readonly name: string;
  next: Position;
}
