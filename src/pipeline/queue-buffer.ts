import { Condition } from '../core/condition.ts';
import { BridgeError, describeError } from '../core/errors.ts';
import type { Message, Position } from '../core/message.ts';
import type { QueueSpec, QueueStream } from '../core/source.ts';
import type { Backlog } from '../core/status-tracker.ts';
import { CHUNK_MESSAGES } from '../mapping/row-plan.ts';
import type { Batcher } from './batcher.ts';
import type { PipelineContext } from './context.ts';
import { footprintOf } from './pending-batch.ts';
import type { QueuePosition } from './queue-position.ts';
import { SourceBuffer } from './source-buffer.ts';

/** A queue. Its messages are held until they are acknowledged, so that a fault needs no redelivery. */
export class QueueBuffer extends SourceBuffer<QueuePosition> implements QueueStream {
  private readonly held: Message[] = [];
  private heldBytes: number = 0;
  /** How many of the held messages the batchers have taken. */
  private taken: number = 0;
  private lastPosition: Position = -1;
  private inBroker: number = 0;
  private awaitsTurn: boolean = false;
  private readonly hasMessages: Condition = new Condition();

  constructor(
    context: PipelineContext,
    stores: readonly QueuePosition[],
    connection: AbortController,
    private readonly spec: QueueSpec,
  ) {
    super(context, stores, connection);
    this.closed.addEventListener('abort', () => this.hold(-this.heldBytes));
  }

  push(message: Message): boolean {
    if (!(message.position > this.lastPosition)) {
      const problem = `a source's positions start at 0 or above and grow, but ${message.position} came after ${this.lastPosition}`;
      this.abort(new BridgeError('SOURCE_CONTRACT', problem, { retry: false }));
    }
    if (this.closed.aborted) return true;
    this.lastPosition = message.position;
    this.hold(footprintOf(message));
    if (this.held.push(message) === 1) {
      this.context.status.waitingSince ??= message.received;
      this.hasMessages.notify();
    }
    if (this.inBroker > 0) this.inBroker--;
    const waiting = this.held.length - this.taken;
    if (waiting >= CHUNK_MESSAGES || this.batchers.some((batcher) => this.isUrgent(batcher, waiting)))
      this.distributeHeld();
    else this.distributeAfterTurn();
    return this.hasRoom;
  }

  override flush(): void {
    this.distributeHeld();
    super.flush();
  }

  reportBacklog(messages: number): void {
    this.inBroker = messages;
  }

  backlog(): Backlog {
    return { lag: this.held.length + this.inBroker, waiting: this.held.length };
  }

  /** A standby consumer gets no messages, and must leave the active one alone. */
  needsTable(signal: AbortSignal): Promise<void> {
    return this.hasMessages.until(() => this.held.length > 0, signal);
  }

  async announce(): Promise<void> {}

  async acknowledge(): Promise<void> {
    const next = Math.min(...this.stores.map((store) => store.next));
    const count = this.countBefore(next);
    if (count === 0 || this.closed.aborted) return;
    this.hold(-this.held.splice(0, count).reduce((bytes, message) => bytes + footprintOf(message), 0));
    // After a rewind, a full batcher may not yet have passed the messages that are settled.
    this.taken = Math.max(this.taken - count, 0);
    try {
      await this.spec.acknowledge(next - 1);
    } catch (error) {
      // The source notices its broken connection by itself, and the broker repeats the messages.
      this.context.plan.log.debug(`acknowledging failed: ${describeError(error)}`);
    }
  }

  override resume(): void {
    this.distributeHeld();
    super.resume();
  }

  protected get hasRoom(): boolean {
    const { plan, memory } = this.context;
    return this.heldBytes < plan.memory.maxHeldBytes && memory.held?.available !== 0;
  }

  protected get isDrained(): boolean {
    return this.held.length === 0 && this.batchersAreIdle;
  }

  protected rewind(): void {
    this.taken = 0;
    const hasBacklog = (maxRows: number): boolean => this.inBroker > Math.min(maxRows, this.halfWindow);
    for (const batcher of this.batchers) batcher.hasBacklog = hasBacklog;
  }

  private hold(bytes: number): void {
    this.heldBytes += bytes;
    this.context.memory.held?.add(bytes);
  }

  private countBefore(position: Position): number {
    const index = this.held.findIndex((message) => message.position >= position);
    return index === -1 ? this.held.length : index;
  }

  /** A source pushes all that one read brought in the same turn of the event loop, which makes a chunk. */
  private distributeAfterTurn(): void {
    if (this.awaitsTurn) return;
    this.awaitsTurn = true;
    this.context.runtime.clock.schedule(0, () => {
      this.awaitsTurn = false;
      this.distributeHeld();
    });
  }

  private distributeHeld(): void {
    this.taken = this.distribute(0, this.held, this.taken, this.held.length);
    for (const batcher of this.batchers) if (this.isUrgent(batcher, 0)) batcher.flush();
  }

  /** At half the window, the broker refills one half while the other is written. */
  private get halfWindow(): number {
    return (this.spec.window ?? Number.POSITIVE_INFINITY) / 2;
  }

  private isUrgent({ unsealed }: Batcher, moreMessages: number): boolean {
    return this.isDraining || !this.hasRoom || unsealed + moreMessages >= this.halfWindow;
  }
}
