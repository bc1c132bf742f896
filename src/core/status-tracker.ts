import type { Clock } from './clock.ts';
import { describeError } from './errors.ts';
import type { Log } from './log.ts';
import { retry } from './retry.ts';
import type { PipelineState, PipelineStatus } from './status.ts';

/** What holds a pipeline up. `outage` is a part of the source, such as a partition with no leader. */
export type PauseReason = 'deephaven' | 'source' | 'outage' | 'schema' | 'storage' | 'replica' | 'capacity';

export interface Backlog {
  readonly lag: number;
  /** Of the lag, what this process is expected to move. */
  readonly waiting: number;
  /** From 0 to 1, while a log is read again. */
  readonly restoreProgress?: number;
  /** It is not yet known where the table stands in its logs. */
  readonly isResuming?: boolean;
}

/** Longer than any call's timeout, since a call that times out pauses the pipeline. */
const STALL_MS = 120_000;
const NOT_READY: readonly PauseReason[] = ['deephaven', 'source', 'outage', 'capacity'];

/** Counts and logs what happens to one pipeline, and says what state that leaves it in. */
export class StatusTracker {
  readonly counts = {
    messages: 0,
    rows: 0,
    deletes: 0,
    skipped: 0,
    deadLetters: 0,
    missingValues: 0,
    restores: 0,
  };
  guarantee: string = '';
  heap: Pick<PipelineStatus, 'heapBytes' | 'budgetShare'> = { heapBytes: 0, budgetShare: 0 };
  /** From 0 to 1, while the journal or a snapshot is read. */
  restoreProgress: number | undefined = undefined;
  /** When the oldest message that is not yet acknowledged arrived. */
  waitingSince: number | undefined = undefined;
  private failure: string | undefined = undefined;
  private progressAt: number;
  private readonly pauses: Map<PauseReason, string> = new Map([
    ['deephaven', 'connecting to Deephaven'],
    ['source', 'connecting to the broker'],
  ]);
  private readonly losses: Map<string, string> = new Map();

  constructor(
    private readonly log: Log,
    private readonly clock: Clock,
  ) {
    this.progressAt = clock.monotonic();
  }

  pause(reason: PauseReason, cause: unknown): void {
    const text = describeError(cause);
    if (this.pauses.get(reason) !== text) this.log.warn(`paused: ${text}`, { waitingFor: reason });
    this.pauses.set(reason, text);
  }

  resume(reason: PauseReason): void {
    if (!this.pauses.delete(reason)) return;
    this.noteProgress();
    if (this.pauses.size === 0) this.log.info('running');
  }

  /** Gives a function that pauses with a cause, and resumes with none. */
  pauser(reason: PauseReason): (cause: string | undefined) => void {
    return (cause) => (cause === undefined ? this.resume(reason) : this.pause(reason, cause));
  }

  /** Retries `attempt`, and shows the pipeline as paused meanwhile. */
  async retryWhilePaused<Result>(
    reason: PauseReason,
    attempt: () => Promise<Result>,
    signal: AbortSignal,
  ): Promise<Result> {
    let hasFailed = false;
    const onFailure = (error: unknown): void => {
      hasFailed = true;
      this.pause(reason, error);
    };
    try {
      return await retry(attempt, { onFailure, signal, clock: this.clock });
    } finally {
      if (hasFailed) this.resume(reason);
    }
  }

  /** Notes why the table lacks rows or, with no reason, that this reporter no longer says so. */
  setLoss(reporter: 'table' | 'source', reason: string | undefined): void {
    if (reason === undefined) {
      this.losses.delete(reporter);
    } else if (this.losses.get(reporter) !== reason) {
      this.losses.set(reporter, reason);
      this.log.warn(`the table is incomplete: ${reason}`);
    }
  }

  beginRestore(from: string): void {
    this.counts.restores++;
    this.resume('deephaven');
    this.log.info(`Deephaven has lost the table's rows; restoring them from ${from}`);
  }

  /** Something was written, or there was nothing to write. */
  noteProgress(): void {
    this.progressAt = this.clock.monotonic();
  }

  fail(error: unknown): void {
    this.failure = describeError(error);
    this.log.error(`stopped: ${this.failure}`, { code: (error as { code?: unknown }).code });
  }

  snapshot(pipeline: string, table: string, backlog: Backlog): PipelineStatus {
    const progress = this.restoreProgress ?? backlog.restoreProgress;
    const [state, reason] = this.state(progress, backlog.isResuming ?? false);
    const shouldMove = backlog.waiting > 0 && state !== 'paused' && state !== 'failed';
    return {
      pipeline,
      table,
      state,
      reason,
      guarantee: this.guarantee,
      ready: state !== 'failed' && !NOT_READY.some((each) => this.pauses.has(each)),
      stalled: shouldMove && this.clock.monotonic() - this.progressAt > STALL_MS,
      ...this.counts,
      lag: backlog.lag,
      oldestUnacknowledgedMs: this.waitingSince === undefined ? 0 : this.clock.now() - this.waitingSince,
      progress,
      ...this.heap,
    };
  }

  private state(progress: number | undefined, isResuming: boolean): [PipelineState, string] {
    if (this.failure !== undefined) return ['failed', this.failure];
    // The source connects last, so any other reason explains more, and so does a journal's restore.
    const other = [...this.pauses].findLast(([reason]) => reason !== 'source')?.[1];
    const pause = other ?? (this.restoreProgress === undefined ? this.pauses.get('source') : undefined);
    if (pause !== undefined) return ['paused', pause];
    if (isResuming && this.restoreProgress === undefined) return ['paused', "finding the table's position"];
    if (progress !== undefined) return ['restoring', 'bringing back the rows that Deephaven lost'];
    const [loss] = this.losses.values();
    return loss === undefined ? ['live', ''] : ['incomplete', loss];
  }
}
