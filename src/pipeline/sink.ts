import { hasCode } from '../core/errors.ts';
import { Deephaven } from '../deephaven/client.ts';
import type { ColumnsOptions } from '../mapping/options.ts';
import type { DeadLetters } from '../state/dead-letters.ts';
import type { Archive } from './archive.ts';
import { badgeOf } from './badge.ts';
import { Capacity } from './capacity.ts';
import { type Context, openDeadLetters, overcome } from './context.ts';
import { type DeliveryParts, deliver } from './delivery.ts';
import type { Feed } from './feed.ts';
import { guaranteeOf } from './guarantee.ts';
import { Narrowed } from './lessons.ts';
import { columnsOf, openTarget, type Target } from './target.ts';
import { pause, persist, together } from './waiting.ts';

const WATCH_INTERVAL_MS = 1000;

/** A pipeline's Deephaven side: keeps the table alive, and moves into it whichever feed the source has open. */
export class Sink {
  feed: Feed | undefined = undefined;
  /** Set while the table is ready for messages. */
  private target: Target | undefined = undefined;
  /** When the server last showed that it is still the same. */
  private confirmedAt: number = 0;
  /** Nothing will be written any more, so a source must not wait for a drain. */
  private halted: boolean = false;

  constructor(
    private readonly context: Context,
    private readonly archive: Archive | undefined,
  ) {}

  get isReady(): boolean {
    return this.target !== undefined;
  }

  badge(): string {
    return this.target ? badgeOf(this.target.attachment.server, this.confirmedAt) : '';
  }

  adopt<Opened extends Feed>(feed: Opened): Opened {
    void this.feed?.close('lost');
    this.feed = feed;
    if (this.halted) void feed.close('lost');
    this.context.vitals.unblock('source');
    this.context.changed.notify();
    return feed;
  }

  /** Ends only by abort, or by a fault that needs a person. */
  async run(signal: AbortSignal): Promise<void> {
    const { plan, vitals } = this.context;
    const deadLetters = await openDeadLetters(plan);
    const client = new Deephaven(plan.deephaven, plan.log);
    // Cancels any call to a server that does not answer.
    signal.addEventListener('abort', () => void client.close());
    const onFault = (error: unknown): 'at once' | undefined => {
      if (error instanceof Narrowed) return 'at once';
      if (hasCode(error, 'JOURNAL_LOST')) this.feed?.dismiss();
      vitals.block('deephaven', error);
      return undefined;
    };
    try {
      const columns = await overcome(this.context, 'schema', () => columnsOf(plan), signal);
      await persist(() => this.serve(client, columns, deadLetters, signal), onFault, signal);
    } finally {
      this.halted = true;
      await this.feed?.close('lost');
      await Promise.allSettled([client.close(), this.archive?.close(), deadLetters.close()]);
    }
  }

  /** Serves one life of the table, on one session. */
  private async serve(
    client: Deephaven,
    columns: ColumnsOptions,
    deadLetters: DeadLetters,
    outer: AbortSignal,
  ): Promise<void> {
    const { plan, vitals } = this.context;
    await client.connect();
    const target = await openTarget(plan, client, columns, (why) => vitals.block('deephaven', why), outer);
    try {
      const guarantee = guaranteeOf(plan, target.mapping);
      if (guarantee !== vitals.guarantee) plan.log.info(`delivery is ${guarantee}`);
      vitals.guarantee = guarantee;
      const capacity = new Capacity(this.context, target, await client.heapBytes());
      await this.confirm(capacity);
      await together(
        (signal) => this.fill({ target, capacity, deadLetters }, signal),
        (signal) => this.watch(target, capacity, signal),
        outer,
      );
    } finally {
      this.target = undefined;
      await target.attachment.close();
    }
  }

  private async fill(parts: Omit<DeliveryParts, 'feed'>, signal: AbortSignal): Promise<never> {
    const { vitals, changed } = this.context;
    await this.archive?.restore(parts.target, parts.capacity, signal);
    this.target = parts.target;
    vitals.unblock('deephaven');
    changed.notify();
    for (;;) {
      await changed.until(() => this.feed?.ended.aborted === false && this.feed.wantsTable, signal);
      if (this.feed) await deliver(this.context, { ...parts, feed: this.feed }, signal);
    }
  }

  /** Notices that Deephaven has lost the table, also while no messages arrive. */
  private async watch(target: Target, capacity: Capacity, signal: AbortSignal): Promise<never> {
    let wake = new AbortController();
    target.attachment.onChange(() => wake.abort());
    signal.addEventListener('abort', () => wake.abort());
    for (;;) {
      await pause(WATCH_INTERVAL_MS, wake.signal).catch(() => {});
      signal.throwIfAborted();
      wake = new AbortController();
      await this.confirm(capacity);
      if (this.isReady) await this.archive?.tend(target);
      this.feed?.tend();
    }
  }

  private async confirm(capacity: Capacity): Promise<void> {
    const askedAt = Date.now();
    await capacity.measure();
    this.confirmedAt = askedAt;
  }
}
