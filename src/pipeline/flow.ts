import { BridgeError, describeError, hasCode } from '../core/errors.ts';
import type { Position } from '../core/message.ts';
import type { Upload } from '../deephaven/api.ts';
import { Refusal } from '../deephaven/errors.ts';
import type { MessageDecoder } from '../mapping/message-decoder.ts';
import type { DeadLetters } from '../state/dead-letters.ts';
import type { Changes } from '../table/batch.ts';
import type { KeyedState } from '../table/keyed/state.ts';
import type { Rows } from '../table/rows.ts';
import { Batcher } from './batcher.ts';
import type { Capacity } from './capacity.ts';
import { type Context, overcome } from './context.ts';
import type { Feed } from './feed.ts';
import { Narrowed, StartOver } from './lessons.ts';
import type { Load } from './load.ts';
import type { Target } from './target.ts';
import { pause } from './waiting.ts';

export interface FlowParts {
  readonly feed: Feed;
  readonly target: Target;
  /** The name to write through. */
  readonly variable: string;
  readonly mapper: MessageDecoder;
  readonly memory: KeyedState | undefined;
  readonly capacity: Capacity;
  readonly deadLetters: Pick<DeadLetters, 'store'>;
}

/** A sealed load, whose uploads are under way. */
interface Shipment {
  readonly load: Load;
  readonly progress: Position[];
  readonly changes: Changes;
  readonly adds: Promise<Upload> | undefined;
  readonly deletes: Promise<Upload> | undefined;
}

const SCHEMA_RETRY_MS = 1000;

/** An unbroken run of writes, one at a time and in order. Any fault ends it, and drops all that is not settled. */
export class Flow {
  private readonly shipments: Shipment[] = [];
  private readonly batcher: Batcher;
  private mishap: BridgeError | undefined = undefined;

  constructor(
    private readonly context: Context,
    private readonly parts: FlowParts,
    private readonly signal: AbortSignal,
  ) {
    this.batcher = new Batcher(context, parts.target.attachment.header, parts.mapper, parts.feed.lessons, {
      sealed: (load) => this.tryToShip(load),
      waiting: (ready) => this.waitForSchema(ready),
      hasRoom: () => parts.feed.pump(),
      unread: () => parts.feed.unread(),
    });
  }

  async run(): Promise<never> {
    const { feed } = this.parts;
    try {
      this.signal.throwIfAborted();
      feed.connect(this.batcher);
      for (;;) {
        await this.context.changed.until(
          () => this.shipments.length > 0 || this.mishap !== undefined,
          this.signal,
        );
        if (this.mishap) throw this.mishap;
        const [shipment] = this.shipments;
        await this.write(shipment);
        this.shipments.shift();
        this.count(shipment);
        this.batcher.recycle(shipment.load);
      }
    } finally {
      feed.disconnect();
      const uploads = this.shipments.flatMap(({ adds, deletes }) => [adds, deletes]);
      for (const upload of uploads) upload?.then((unused) => unused.release()).catch(() => {});
    }
  }

  /** A load may be sealed by a timer, where an exception would end the whole process. */
  private tryToShip(load: Load): void {
    try {
      this.ship(load);
    } catch (error) {
      this.batcher.stop();
      this.mishap = new BridgeError('BATCH_FAILED', `cannot prepare a batch: ${describeError(error)}`, {
        retry: true,
        cause: error,
      });
    }
    this.context.changed.notify();
  }

  private ship(load: Load): void {
    const { feed, memory, target } = this.parts;
    const upload = (rows: Rows): Promise<Upload> | undefined => {
      const uploading = rows.length > 0 ? target.client.upload(rows) : undefined;
      // A failure is met when this load's turn comes.
      uploading?.catch(() => {});
      return uploading;
    };
    const changes = load.batch.reduce(this.lacksMemoryFor(load) ? undefined : memory);
    const [adds, deletes] = [upload(changes.adds), upload(changes.deletes)];
    this.shipments.push({ load, progress: feed.progress(), changes, adds, deletes });
  }

  private lacksMemoryFor(load: Load): boolean {
    return load.batch.keepsValues && !this.parts.memory?.keepsValues;
  }

  private async write(shipment: Shipment): Promise<void> {
    const { feed, target, variable, capacity, deadLetters } = this.parts;
    const { load, changes, adds, deletes } = shipment;
    if (this.lacksMemoryFor(load)) {
      feed.lessons.keepsValues = true;
      throw new StartOver();
    }
    const admitted = await capacity.admit(
      changes.adds,
      load.mapped > 1 ? 1 : changes.adds.length,
      this.signal,
    );
    if (admitted < changes.adds.length) {
      feed.lessons.shrink(load, admitted / changes.adds.length);
      throw new StartOver();
    }
    // A table resumes after its own highest offset, so no later row may land before these are on disk.
    if (load.letters.length > 0) {
      await overcome(this.context, 'storage', () => deadLetters.store(load.letters), this.signal);
    }
    const [added, deleted] = await Promise.all([adds, deletes]);
    this.signal.throwIfAborted();
    try {
      if (added) await target.client.add(variable, added);
    } catch (error) {
      throw this.learnFrom(error, shipment);
    }
    if (deleted) await target.client.delete(variable, deleted);
    await feed.settle(shipment.progress, changes, target, this.signal);
    feed.lessons.noteSuccess(load);
  }

  /** Gives what to throw in place of a failed Add's error. */
  private learnFrom(error: unknown, { load, changes }: Shipment): unknown {
    const { lessons } = this.parts.feed;
    if (error instanceof Refusal) {
      lessons.learnFromRefusal(error, load, changes);
      return new StartOver();
    }
    return hasCode(error, 'WRITE_CANCELLED') && lessons.learnFromCancellation(load, changes)
      ? new Narrowed()
      : error;
  }

  private count({ load, changes }: Shipment): void {
    const { vitals, observer, plan } = this.context;
    vitals.messages += load.messages;
    vitals.rows += changes.adds.length;
    vitals.deletes += changes.deletes.length;
    vitals.deadLetters += load.letters.length;
    vitals.skipped += load.messages - load.mapped - load.letters.length;
    vitals.waitingSince = this.shipments[0]?.load.began ?? this.batcher.waitingSince;
    vitals.moved();
    observer.acknowledged(plan.name, (Date.now() - load.began) / 1000);
    if (load.letters.length === 0) return;
    const pipeline = plan.name;
    observer.rejected(
      load.letters.map(({ position, column, reason, time }) => ({
        pipeline,
        position,
        column,
        reason,
        time,
      })),
    );
  }

  private async waitForSchema(ready: Promise<void>): Promise<void> {
    const { vitals } = this.context;
    try {
      await ready;
      vitals.unblock('schema');
    } catch (error) {
      vitals.block('schema', error);
      await pause(SCHEMA_RETRY_MS, this.signal).catch(() => vitals.unblock('schema'));
    }
  }
}
