import { describeError } from '../core/errors.ts';
import type { Log } from '../core/log.ts';
import type { PipelineState, PipelineStatus } from '../core/status.ts';

/** What can hold a pipeline up. */
export type Obstacle = 'deephaven' | 'source' | 'schema' | 'storage' | 'replica' | 'capacity';

/** The work that waits. */
export interface Backlog {
  readonly lag: number;
  /** Of the lag, what this process is expected to move. */
  readonly waiting: number;
  /** From 0 to 1, while a log is read again. */
  readonly restoreProgress?: number;
  /** It is not yet known where the table stands in its logs. */
  readonly isResuming?: boolean;
}

/** Longer than any call's timeout, since a call that times out becomes an obstacle. */
const STALL_MS = 120_000;

/** Counts and logs what happens to one pipeline, and says what state that leaves it in. */
export class Vitals {
  messages: number = 0;
  rows: number = 0;
  deletes: number = 0;
  skipped: number = 0;
  deadLetters: number = 0;
  guarantee: string = '';
  /** From 0 to 1, while the journal is read. */
  restoreProgress: number | undefined = undefined;
  /** When the oldest message that is not yet acknowledged arrived. */
  waitingSince: number | undefined = undefined;
  private restores: number = 0;
  private failure: string | undefined = undefined;
  private movedAt: number = performance.now();
  private readonly obstacles: Map<Obstacle, string> = new Map([
    ['deephaven', 'connecting to Deephaven'],
    ['source', 'connecting to the broker'],
  ]);
  private readonly holes: Map<string, string> = new Map();
  private readonly log: Log;

  constructor(log: Log) {
    this.log = log;
  }

  isBlockedBy(obstacle: Obstacle): boolean {
    return this.obstacles.has(obstacle);
  }

  block(obstacle: Obstacle, cause: unknown): void {
    const reason = describeError(cause);
    if (this.obstacles.get(obstacle) !== reason) this.log.warn(`paused: ${reason}`, { obstacle });
    this.obstacles.set(obstacle, reason);
  }

  unblock(obstacle: Obstacle): void {
    const reason = this.obstacles.get(obstacle);
    if (reason === undefined) return;
    this.obstacles.delete(obstacle);
    this.moved();
    if (this.obstacles.size === 0) this.log.info('running');
  }

  /** Notes why the table lacks messages or, with no reason, that `origin` no longer says so. */
  setHole(origin: string, reason: string | undefined): void {
    if (reason === undefined) {
      this.holes.delete(origin);
    } else if (this.holes.get(origin) !== reason) {
      this.holes.set(origin, reason);
      this.log.warn(`the table is incomplete: ${reason}`);
    }
  }

  beginRestore(from: string): void {
    this.restores++;
    this.unblock('deephaven');
    this.log.info(`Deephaven has lost the table's rows; restoring them from ${from}`);
  }

  moved(): void {
    this.movedAt = performance.now();
  }

  fail(error: unknown): void {
    this.failure = describeError(error);
    this.log.error(`stopped: ${this.failure}`, { code: (error as { code?: unknown }).code });
  }

  status(pipeline: string, table: string, backlog: Backlog): PipelineStatus {
    const progress = this.restoreProgress ?? backlog.restoreProgress;
    const [state, reason] = this.state(progress, backlog.isResuming ?? false);
    if (backlog.waiting === 0 || state === 'paused' || state === 'failed') this.moved();
    return {
      pipeline,
      table,
      state,
      reason,
      guarantee: this.guarantee,
      ready: state !== 'failed' && !this.isBlockedBy('deephaven') && !this.isBlockedBy('source'),
      stalled: performance.now() - this.movedAt > STALL_MS,
      messages: this.messages,
      rows: this.rows,
      deletes: this.deletes,
      skipped: this.skipped,
      deadLetters: this.deadLetters,
      restores: this.restores,
      lag: backlog.lag,
      oldestUnacknowledgedMs: this.waitingSince === undefined ? 0 : Date.now() - this.waitingSince,
      progress,
    };
  }

  private state(progress: number | undefined, isResuming: boolean): [PipelineState, string] {
    if (this.failure !== undefined) return ['failed', this.failure];
    // The journal is restored before the broker is asked, and the latest obstacle is the telling one.
    const obstacles = [...this.obstacles].filter(
      ([obstacle]) => obstacle !== 'source' || this.restoreProgress === undefined,
    );
    const obstacle = obstacles.findLast(([obstacle]) => obstacle !== 'source') ?? obstacles[0];
    if (obstacle) return ['paused', obstacle[1]];
    if (isResuming) return ['paused', "finding the table's position"];
    if (progress !== undefined) return ['restoring', 'bringing back the rows that Deephaven lost'];
    const [hole] = this.holes.values();
    return hole === undefined ? ['live', ''] : ['incomplete', hole];
  }
}
