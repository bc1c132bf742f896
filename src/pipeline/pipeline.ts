import { type Plan, readsLog } from '../config/plan.ts';
import { BridgeError } from '../core/errors.ts';
import type { Intake } from '../core/source.ts';
import type { Observer, PipelineStatus } from '../core/status.ts';
import { type Archive, SharedArchive } from './archive.ts';
import type { Context } from './context.ts';
import type { Feed } from './feed.ts';
import { LogFeed } from './log-feed.ts';
import { QueueFeed } from './queue-feed.ts';
import { Sink } from './sink.ts';
import { SoleArchive } from './sole-archive.ts';
import { Vitals } from './vitals.ts';
import { Condition, persist, together } from './waiting.ts';

/** One source and one table. Each side reconnects by itself, and the feed between them outlasts the table's faults. */
export class Pipeline {
  private readonly context: Context;
  /** A log needs none, since it can be read again. */
  private readonly archive: Archive | undefined;
  private readonly sink: Sink;
  private readonly subscriptions: Set<string> = new Set();

  constructor(plan: Plan, observer: Observer) {
    this.context = { plan, observer, vitals: new Vitals(plan.log), changed: new Condition() };
    const QueueArchive = plan.mapping.table.kind === 'keyed' ? SoleArchive : SharedArchive;
    this.archive = readsLog(plan) ? undefined : new QueueArchive(this.context);
    this.sink = new Sink(this.context, this.archive);
  }

  status(): PipelineStatus {
    const { plan, vitals } = this.context;
    return vitals.status(
      plan.name,
      plan.mapping.table.name,
      this.sink.feed?.backlog() ?? { lag: 0, waiting: 0 },
    );
  }

  /** Runs until `stop` is aborted and the source has drained. A failure shows in the status. */
  async run(stop: AbortSignal): Promise<void> {
    const { vitals } = this.context;
    const keepSource = (signal: AbortSignal): Promise<never> =>
      persist(
        () => this.connectSource(signal),
        (error) => vitals.block('source', error),
        signal,
      );
    try {
      await together(
        (signal) => keepSource(AbortSignal.any([stop, signal])),
        (signal) => this.sink.run(signal),
      );
    } catch (error) {
      if (error !== stop.reason) vitals.fail(error);
    }
  }

  private async connectSource(signal: AbortSignal): Promise<never> {
    const { plan, changed } = this.context;
    // Deliveries that wait out a long outage time out, and use up the broker's limit on attempts.
    await changed.until(() => this.sink.isReady, signal);
    await this.requireJournal();
    const dismissal = new AbortController();
    try {
      await plan.source.run(this.intake(dismissal), AbortSignal.any([signal, dismissal.signal]));
    } catch (error) {
      // If a standby has taken the journal, then that it has taken the broker's session too is no mistake.
      await this.requireJournal();
      throw error;
    } finally {
      await this.sink.feed?.close('lost');
    }
    signal.throwIfAborted();
    dismissal.signal.throwIfAborted();
    throw new BridgeError('SOURCE_ENDED', 'the connection to the broker ended', { retry: true });
  }

  private async requireJournal(): Promise<void> {
    if (!(await this.archive?.hasLostLock())) return;
    throw new BridgeError('JOURNAL_LOST', 'another process has taken the journal over', { retry: true });
  }

  private intake(dismissal: AbortController): Intake {
    const { context, archive, sink } = this;
    const adopt = <Opened extends Feed>(feed: Opened | undefined): Opened => {
      if (feed) return sink.adopt(feed);
      const message = 'a source sets positionColumnPrefix if it calls assign, and not if it calls open';
      throw new BridgeError('SOURCE_CONTRACT', message, { retry: false });
    };
    return {
      open: (spec) => adopt(archive && new QueueFeed(context, spec, archive, dismissal)),
      assign: (spec) => adopt(archive ? undefined : new LogFeed(context, spec)),
      room: () => context.changed.until(() => !sink.feed || sink.feed.ended.aborted || sink.feed.hasRoom),
      memberMetadata: () => sink.badge(),
      reportOutage: (reason) =>
        reason ? context.vitals.block('source', reason) : context.vitals.unblock('source'),
      reportSubscription: async ({ name, state }) => {
        if (state !== 'missing') this.subscriptions.add(name);
        else if (this.subscriptions.has(name))
          archive?.noteLoss(`the broker has lost ${name}, with its messages`);
      },
      reportLoss: (reason) => (archive ? archive.noteLoss(reason) : context.vitals.setHole('source', reason)),
    };
  }
}
