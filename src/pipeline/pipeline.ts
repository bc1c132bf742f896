import { type Plan, readsLog } from '../config/plan.ts';
import { BridgeError, hasCode } from '../core/errors.ts';
import type { Intake } from '../core/source.ts';
import type { Observer, PipelineStatus } from '../core/status.ts';
import { Deephaven } from '../deephaven/client.ts';
import type { ColumnsOptions } from '../mapping/options.ts';
import type { DeadLetters } from '../state/dead-letters.ts';
import { Archive } from './archive.ts';
import { badgeOf } from './badge.ts';
import { Capacity } from './capacity.ts';
import { type Context, openDeadLetters, overcome } from './context.ts';
import { deliver } from './delivery.ts';
import type { Feed } from './feed.ts';
import { guaranteeOf } from './guarantee.ts';
import { LogFeed } from './log-feed.ts';
import { QueueFeed } from './queue-feed.ts';
import { columnsOf, openTarget, type Target } from './target.ts';
import { Vitals } from './vitals.ts';
import { Condition, pause, persist, together } from './waiting.ts';

const WATCH_INTERVAL_MS = 1000;

/** One source and one table. Each side reconnects by itself, and the feed between them outlasts the table's faults. */
export class Pipeline {
  private readonly context: Context;
  private readonly archive: Archive;
  private feed: Feed | undefined = undefined;
  /** Set while the table is ready for messages. */
  private target: Target | undefined = undefined;
  /** Nothing will be written any more, so a source must not wait for a drain. */
  private halted: boolean = false;

  constructor(plan: Plan, observer: Observer) {
    this.context = { plan, observer, vitals: new Vitals(plan.log), changed: new Condition() };
    this.archive = new Archive(this.context);
  }

  status(): PipelineStatus {
    const { plan, vitals } = this.context;
    return vitals.status(plan.name, plan.mapping.table.name, this.feed?.backlog() ?? { lag: 0, waiting: 0 });
  }

  /** Runs until `stop` is aborted and the source has drained. A failure shows in the status. */
  async run(stop: AbortSignal): Promise<void> {
    try {
      await together(
        (signal) => this.keepSource(AbortSignal.any([stop, signal])),
        (signal) => this.keepTable(signal),
      );
    } catch (error) {
      if (error !== stop.reason) this.context.vitals.fail(error);
    }
  }

  private async keepSource(signal: AbortSignal): Promise<void> {
    const { plan, vitals, changed } = this.context;
    const connect = async (): Promise<void> => {
      // Deliveries that wait out a long outage time out, and use up the broker's limit on attempts.
      await changed.until(() => this.target !== undefined, signal);
      const dismissal = new AbortController();
      try {
        await plan.source.run(this.intake(dismissal), AbortSignal.any([signal, dismissal.signal]));
      } finally {
        await this.feed?.close('lost');
      }
      signal.throwIfAborted();
      dismissal.signal.throwIfAborted();
      throw new BridgeError('SOURCE_ENDED', 'the connection to the broker ended', { retry: true });
    };
    await persist(connect, (error) => vitals.block('source', error), signal);
  }

  private intake(dismissal: AbortController): Intake {
    const { context, archive } = this;
    const adopt = <Opened extends Feed>(feed: Opened): Opened => {
      if (feed instanceof LogFeed !== readsLog(context.plan)) {
        const message = 'a source sets positionColumnPrefix if it calls assign, and not if it calls open';
        throw new BridgeError('SOURCE_CONTRACT', message, { retry: false });
      }
      void this.feed?.close('lost');
      this.feed = feed;
      if (this.halted) void feed.close('lost');
      context.vitals.unblock('source');
      context.changed.notify();
      return feed;
    };
    return {
      open: (spec) => adopt(new QueueFeed(context, spec, archive, dismissal)),
      assign: (spec) => adopt(new LogFeed(context, spec)),
      room: () => context.changed.until(() => !this.feed || this.feed.ended.aborted || this.feed.hasRoom),
      badge: () => badgeOf(this.target?.attachment.server),
      reportLoss: (reason) => context.vitals.setHole('source', reason),
    };
  }

  private async keepTable(signal: AbortSignal): Promise<void> {
    const { plan, vitals } = this.context;
    const deadLetters = await openDeadLetters(plan);
    const client = new Deephaven(plan.deephaven, plan.log);
    // Cancels any call to a server that does not answer.
    signal.addEventListener('abort', () => void client.close());
    try {
      const columns = await overcome(this.context, 'schema', () => columnsOf(plan), signal);
      const serve = async (): Promise<never> => {
        for (;;) {
          // A cancelled write is mostly a large refusal, which is no outage and needs no back-off.
          await this.serveTable(client, columns, deadLetters, signal).catch((error: unknown) => {
            if (!hasCode(error, 'WRITE_CANCELLED')) throw error;
          });
        }
      };
      await persist(serve, (error) => vitals.block('deephaven', error), signal);
    } finally {
      this.halted = true;
      await this.feed?.close('lost');
      await Promise.allSettled([client.close(), this.archive.close(), deadLetters.close()]);
    }
  }

  /** Serves one life of the table, on one session. */
  private async serveTable(
    client: Deephaven,
    columns: ColumnsOptions,
    deadLetters: DeadLetters,
    outer: AbortSignal,
  ): Promise<void> {
    const { context } = this;
    const { plan, vitals, changed } = context;
    await client.reconnect();
    const target = await openTarget(
      plan,
      client,
      columns,
      (reason) => vitals.block('deephaven', reason),
      outer,
    );
    const fill = async (capacity: Capacity, signal: AbortSignal): Promise<void> => {
      await this.archive.restore(target, capacity, signal);
      this.target = target;
      changed.notify();
      for (;;) {
        await changed.until(() => this.feed?.ended.aborted === false && this.feed.wantsTable, signal);
        if (this.feed) await deliver(context, { feed: this.feed, target, capacity, deadLetters }, signal);
      }
    };
    try {
      const guarantee = guaranteeOf(plan, target.mapping);
      if (guarantee !== vitals.guarantee) plan.log.info(`delivery is ${guarantee}`);
      vitals.guarantee = guarantee;
      const capacity = new Capacity(context, target, await client.heapBytes());
      await capacity.measure();
      vitals.unblock('deephaven');
      await together(
        (signal) => fill(capacity, signal),
        (signal) => this.watch(target, capacity, signal),
        outer,
      );
    } finally {
      this.target = undefined;
      await target.attachment.close();
    }
  }

  /** Notices that Deephaven has lost the table, also while no messages arrive. */
  private async watch(target: Target, capacity: Capacity, signal: AbortSignal): Promise<void> {
    let hint = new AbortController();
    target.attachment.onChange(() => hint.abort());
    signal.addEventListener('abort', () => hint.abort());
    for (;;) {
      signal.throwIfAborted();
      await pause(WATCH_INTERVAL_MS, hint.signal).catch(() => {});
      signal.throwIfAborted();
      hint = new AbortController();
      await capacity.measure();
      await this.archive.tend(target);
      this.feed?.tend();
    }
  }
}
