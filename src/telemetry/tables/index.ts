import { setTimeout as sleep } from 'node:timers/promises';
import { describeError, isFatal } from '../../core/errors.ts';
import type { Log } from '../../core/log.ts';
import type { Rejection } from '../../core/status.ts';
import { Deephaven } from '../../deephaven/client.ts';
import type { DeephavenOptions } from '../../deephaven/options.ts';
import type { Reading } from '../trends.ts';
import { DeadLetterTable } from './dead-letter-table.ts';
import { StatusTable } from './status-table.ts';

const MAX_RETRY_TICKS = 5;
/** A person has to mend a fatal error, and may do so on the server. */
const FATAL_RETRY_TICKS = 60;
const FAILURES_BEFORE_WARNING = 3;
const FAREWELL_MS = 1000;

/** Publishes the bridge's own tables, on a client of their own. Nothing waits for it, and it never throws. */
export class LiveTables {
  private readonly client: Deephaven;
  private readonly status: StatusTable;
  private readonly deadLetters: DeadLetterTable;
  private readonly log: Log;
  private ticks: number = 0;
  private retryTick: number = 0;
  private failures: number = 0;
  private warned: boolean = false;
  private attached: boolean = false;
  private closed: boolean = false;
  private writing: Promise<void> | undefined;

  constructor(options: DeephavenOptions, secrets: ReadonlySet<string>, tickMs: number, log: Log) {
    this.client = new Deephaven(options, log);
    this.status = new StatusTable(this.client, secrets, tickMs);
    this.deadLetters = new DeadLetterTable(this.client, secrets);
    this.log = log;
  }

  note(rejections: readonly Rejection[]): void {
    this.deadLetters.note(rejections);
  }

  tick(readings: readonly Reading[]): void {
    if (++this.ticks < this.retryTick) return;
    this.writing ??= this.write(readings)
      .catch((error: unknown) => this.noteFailure(error, readings))
      .finally(() => {
        this.writing = undefined;
      });
  }

  async close(readings: readonly Reading[]): Promise<void> {
    this.closed = true;
    const farewell = this.attached ? this.farewell(readings) : Promise.resolve();
    const deadline = sleep(FAREWELL_MS, undefined, { ref: false });
    await Promise.race([farewell.catch(() => {}), deadline]);
    await Promise.race([this.client.close(), deadline]);
  }

  private async write(readings: readonly Reading[]): Promise<void> {
    if (!this.attached) {
      await this.client.connect();
      await this.status.attach();
      await this.deadLetters.attach();
      if (this.closed) return;
      this.attached = true;
    }
    await this.status.update(readings, this.ticks);
    await this.deadLetters.update();
    this.failures = 0;
    this.warned = false;
  }

  private async farewell(readings: readonly Reading[]): Promise<void> {
    await this.writing;
    await this.status.withdraw(readings);
    await this.deadLetters.update();
  }

  private noteFailure(error: unknown, readings: readonly Reading[]): void {
    this.attached = false;
    this.failures++;
    this.retryTick =
      this.ticks + (isFatal(error) ? FATAL_RETRY_TICKS : Math.min(this.failures, MAX_RETRY_TICKS));
    // An outage that the pipelines share is theirs to report.
    const isOursAlone = readings.some((reading) => reading.ready) && this.failures >= FAILURES_BEFORE_WARNING;
    const warns = !this.warned && !this.closed && (isFatal(error) || isOursAlone);
    this.warned ||= warns;
    this.log[warns ? 'warn' : 'debug'](
      `bridge_status and bridge_dead_letters are not being updated (status_tables: false turns them off): ${describeError(error)}`,
    );
  }
}
