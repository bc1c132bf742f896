import type { ServerEpoch } from '../coordination/server-epoch.ts';
import { raceAndCancel } from '../core/cancellation.ts';
import { sleep } from '../core/clock.ts';
import { Condition } from '../core/condition.ts';
import { hasCode } from '../core/errors.ts';
import { retry } from '../core/retry.ts';
import type { DeephavenClient } from '../deephaven/api.ts';
import { Fenced } from '../deephaven/errors.ts';
import type { ColumnsOptions } from '../mapping/options.ts';
import type { QueueRecovery } from '../recovery/queue-recovery.ts';
import type { DeadLetters } from '../state/dead-letters.ts';
import { DeletedVersions } from '../table/keyed/deleted-versions.ts';
import type { PipelineContext } from './context.ts';
import { guaranteeOf } from './guarantee.ts';
import type { PositionStore } from './position-store.ts';
import type { SourceBuffer } from './source-buffer.ts';
import { columnsOf, openTarget, type Target } from './target.ts';
import { WriteLoop } from './write-loop.ts';

const TICK_MS = 1000;

/** Keeps one table alive on the server, and writes to it from whichever buffer the source has open. */
export class TableWriter {
  /** The server that was last seen to have the table, and when, in epoch milliseconds. */
  lastSeen: { readonly server: ServerEpoch; readonly at: number } | undefined = undefined;
  private isReady: boolean = false;
  private isWriting: boolean = false;
  private loop: WriteLoop | undefined = undefined;
  private readonly becameReady: Condition = new Condition();
  private readonly hasLoop: Condition = new Condition();
  private readonly deletedVersions: DeletedVersions;

  constructor(
    private readonly context: PipelineContext,
    private readonly deadLetters: DeadLetters,
    /** A log needs none, since it can be read again. */
    private readonly recovery: QueueRecovery | undefined,
    /** Ends the source's connection, even one that is still being made. */
    private readonly disconnect: (reason: unknown) => void,
  ) {
    this.deletedVersions = new DeletedVersions(context.runtime.clock);
  }

  /** Resolves once the table exists and has what the journal holds, and no write of a closed buffer still waits. */
  ready(signal: AbortSignal): Promise<void> {
    return this.becameReady.until(() => this.isReady && !this.isWriting, signal);
  }

  follow(buffer: SourceBuffer, positions: PositionStore): void {
    this.loop = new WriteLoop(this.context, buffer, positions, this.deadLetters, this.deletedVersions);
    this.hasLoop.notify();
  }

  /** Ends only by abort, or by a fault that needs a person. */
  async run(signal: AbortSignal): Promise<void> {
    const { plan, status, runtime } = this.context;
    const client = runtime.createClient();
    // Cancels any call to a server that does not answer.
    signal.addEventListener('abort', () => void client.close());
    const onFailure = (error: unknown): void => {
      // What this consumer holds would overwrite the newer rows of the one that has taken its place.
      if (hasCode(error, 'JOURNAL_LOST') || hasCode(error, 'TAKEN_OVER')) this.disconnect(error);
      status.pause('deephaven', error);
    };
    try {
      const columns = await status.retryWhilePaused('schema', () => columnsOf(plan), signal);
      const serve = async (): Promise<never> => {
        for (;;) await this.serve(client, columns, signal);
      };
      await retry(serve, { onFailure, signal, clock: runtime.clock });
    } finally {
      await Promise.allSettled([client.close(), this.recovery?.close()]);
    }
  }

  /** Serves one epoch of the table, on one session. Resolves if it needs a new session, though there is no outage. */
  private async serve(client: DeephavenClient, columns: ColumnsOptions, outer: AbortSignal): Promise<void> {
    const { plan, status } = this.context;
    outer.throwIfAborted();
    await client.connect();
    const target = await openTarget(this.context, client, columns, outer);
    try {
      const guarantee = guaranteeOf(plan, target.mapping);
      if (guarantee !== status.guarantee) plan.log.info(`delivery is ${guarantee}`);
      status.guarantee = guarantee;
      await this.measure(target);
      await raceAndCancel(
        [(signal) => this.fill(target, signal), (signal) => this.monitor(target, signal)],
        outer,
      );
    } catch (error) {
      if (!hasCode(error, 'BATCH_SPLIT')) throw error;
    } finally {
      this.isReady = false;
      target.table.close();
    }
  }

  private async fill(target: Target, signal: AbortSignal): Promise<never> {
    await this.recovery?.restore(target.table, target.capacity, signal);
    this.isReady = true;
    this.context.status.resume('deephaven');
    this.becameReady.notify();
    for (;;) {
      await this.hasLoop.until(() => this.loop?.buffer.closed.aborted === false, signal);
      try {
        this.isWriting = true;
        await this.loop?.run(target, signal);
      } catch (error) {
        if (!(error instanceof Fenced)) throw error;
        // Replacing a table fences its writers too, and this throws for that. Otherwise it is taken over again.
        await target.table.check();
      } finally {
        this.isWriting = false;
      }
      this.becameReady.notify();
    }
  }

  /** Notices that Deephaven has lost the table, also while no messages arrive. */
  private async monitor(target: Target, signal: AbortSignal): Promise<never> {
    const { status, runtime } = this.context;
    let wake = new AbortController();
    target.table.onChange = (): void => wake.abort();
    signal.addEventListener('abort', () => wake.abort());
    for (;;) {
      await sleep(runtime.clock, TICK_MS, wake.signal).catch(() => {});
      signal.throwIfAborted();
      if (wake.signal.aborted) wake = new AbortController();
      const size = await this.measure(target);
      if (this.isReady) await this.recovery?.tick(target.table);
      const loop = this.loop?.buffer.closed.aborted ? undefined : this.loop;
      if (!loop?.buffer.backlog().waiting) status.noteProgress();
      await loop?.positions.tick?.(target, size);
      await loop?.buffer.acknowledge();
      await target.capacity.tick();
      signal.throwIfAborted();
    }
  }

  private async measure({ table, capacity }: Target): Promise<number> {
    const at = this.context.runtime.clock.now();
    const size = await capacity.measure();
    this.lastSeen = { server: table.server, at };
    return size;
  }
}
