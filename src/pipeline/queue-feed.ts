import { randomUUID } from 'node:crypto';
import { describeError } from '../core/errors.ts';
import { lengthOf, type Message, type Position } from '../core/message.ts';
import type { QueueSpec, QueueStream } from '../core/source.ts';
import type { Changes } from '../table/batch.ts';
import type { Cursor } from './batcher.ts';
import type { Context } from './context.ts';
import { Feed } from './feed.ts';
import { MESSAGE_OVERHEAD_BYTES } from './load.ts';
import type { Target } from './target.ts';
import type { Backlog } from './vitals.ts';

/** Looks after the rows that the queue forgets. */
export interface Keeper {
  /** Gives the variable to write through. `former` is what it last gave to the same connection. */
  takeOver(target: Target, former: string | undefined, signal: AbortSignal): Promise<string>;
  /** Called between Deephaven's acknowledgement and the broker's. */
  record(changes: Changes, signal: AbortSignal): Promise<void>;
  /** Called after the broker's. */
  confirm(target: Target): Promise<void>;
}

function weightOf(message: Message): number {
  return lengthOf(message.key) + lengthOf(message.value) + MESSAGE_OVERHEAD_BYTES;
}

/** A queue. Its messages are held until they are acknowledged, so that a fault needs no redelivery. */
export class QueueFeed extends Feed implements QueueStream {
  private readonly held: Message[] = [];
  private heldBytes: number = 0;
  /** How many of the held messages the batcher has taken. */
  private taken: number = 0;
  private inBroker: number = 0;
  private variable: string | undefined = undefined;
  private readonly cursor: Cursor;

  constructor(
    context: Context,
    private readonly spec: QueueSpec,
    private readonly keeper: Keeper,
    /** Ends the source's connection. */
    private readonly dismissal: AbortController,
  ) {
    super(context);
    // Positions begin again on each connection, and dead letters need them unique.
    this.cursor = { name: `${spec.name}#${randomUUID().slice(0, 8)}`, next: 0 };
  }

  /** A standby consumer gets no messages, and must leave the active one alone. */
  get wantsTable(): boolean {
    return this.held.length > 0;
  }

  get hasRoom(): boolean {
    return this.heldBytes < this.context.plan.heldBytes;
  }

  protected get isDrained(): boolean {
    return this.held.length === 0 && (this.batcher?.isIdle ?? true);
  }

  push(message: Message): boolean {
    if (this.ended.aborted) return true;
    this.held.push(message);
    this.heldBytes += weightOf(message);
    if (this.batcher) {
      this.pump();
    } else if (this.held.length === 1) {
      this.context.vitals.waitingSince = message.received;
      this.context.changed.notify();
    }
    return this.hasRoom;
  }

  reportBacklog(messages: number): void {
    this.inBroker = messages;
  }

  backlog(): Backlog {
    return { lag: this.held.length + this.inBroker, waiting: this.held.length };
  }

  async takeOver(target: Target, signal: AbortSignal): Promise<string> {
    this.variable = await this.keeper.takeOver(target, this.variable, signal);
    return this.variable;
  }

  /** The broker has given the queue to another consumer, so what is held here would overwrite newer rows. */
  override dismiss(): void {
    void this.close('lost');
    this.dismissal.abort(new Error('another replica has taken the table over'));
  }

  override pump(): void {
    const { batcher, held } = this;
    if (!batcher) return;
    while (this.taken < held.length && batcher.take(this.cursor, held[this.taken])) this.taken++;
    // At half the window, the broker refills one half while the other is written.
    const halfWindowIsFull = batcher.unsealed * 2 >= (this.spec.window ?? Number.POSITIVE_INFINITY);
    if (halfWindowIsFull || this.draining || !this.hasRoom) batcher.flush();
  }

  progress(): Position[] {
    return [this.cursor.next];
  }

  async settle([next]: Position[], changes: Changes, target: Target, signal: AbortSignal): Promise<void> {
    await this.keeper.record(changes, signal);
    const firstUnsettled = this.held.findIndex(({ position }) => position >= next);
    const count = firstUnsettled === -1 ? this.held.length : firstUnsettled;
    for (const message of this.held.splice(0, count)) this.heldBytes -= weightOf(message);
    this.taken -= count;
    await this.acknowledge(next - 1);
    await this.keeper.confirm(target);
  }

  protected rewind(): void {
    this.taken = 0;
  }

  private async acknowledge(through: Position): Promise<void> {
    try {
      if (!this.ended.aborted) await this.spec.acknowledge(through);
    } catch (error) {
      // The source notices its broken connection by itself, and the broker repeats the messages.
      this.context.plan.log.debug(`acknowledging failed: ${describeError(error)}`);
    }
  }
}
