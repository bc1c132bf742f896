import { setTimeout as sleep } from 'node:timers/promises';
import { describeError, isFatal } from '../../core/errors.ts';
import type { Log } from '../../core/log.ts';
import { retry } from '../../core/retry.ts';
import type { Rejection } from '../../core/status.ts';
import { Deephaven } from '../../deephaven/client.ts';
import type { DeephavenOptions } from '../../deephaven/options.ts';
import type { Reading } from '../trends.ts';
import { DeadLetterTable } from './dead-letter-table.ts';
import { StatusTable } from './status-table.ts';

const MAX_RETRY_TICKS = 5;
/** A fatal error may be fixed on the server, so it is tried again too, but seldom. */
const FATAL_RETRY_TICKS = 60;
const FAILING_TICKS_BEFORE_WARNING = 3;
const CLOSE_TIMEOUT_MS = 1000;

/** Publishes the bridge's own tables, on a client of their own. Nothing waits for it, and it never throws. */
export class LiveTables {
  private readonly client: Deephaven;
  private readonly status: StatusTable;
  private readonly deadLetters: DeadLetterTable;
  private readonly closing: AbortController = new AbortController();
  private readings: readonly Reading[] = [];
  private ticks: number = 0;
  private failingSince: number | undefined;
  private warned: boolean = false;
  private attached: boolean = false;
  private writing: Promise<void> | undefined;

  constructor(
    options: DeephavenOptions,
    secrets: ReadonlySet<string>,
    private readonly tickMs: number,
    private readonly log: Log,
  ) {
    this.client = new Deephaven(options, log);
    this.status = new StatusTable(this.client, secrets, tickMs);
    this.deadLetters = new DeadLetterTable(this.client, secrets);
  }

  addDeadLetters(rejections: readonly Rejection[]): void {
    this.deadLetters.add(rejections);
  }

  tick(readings: readonly Reading[]): void {
    this.ticks++;
    this.readings = readings;
    const { signal } = this.closing;
    const onFailure = (error: unknown): void => this.reportFailure(error);
    this.writing ??= retry(() => this.write(), {
      signal,
      onFailure,
      maxDelayMs: MAX_RETRY_TICKS * this.tickMs,
    })
      .catch(async (error: unknown) => {
        if (signal.aborted) return;
        onFailure(error);
        await sleep(FATAL_RETRY_TICKS * this.tickMs, undefined, { ref: false });
      })
      .finally(() => {
        this.writing = undefined;
      });
  }

  async close(readings: readonly Reading[]): Promise<void> {
    this.closing.abort();
    const deadline = sleep(CLOSE_TIMEOUT_MS, undefined, { ref: false });
    if (this.attached) await Promise.race([this.writeLast(readings).catch(() => {}), deadline]);
    await Promise.race([this.client.close(), deadline]);
  }

  private async write(): Promise<void> {
    if (!this.attached) {
      await this.client.connect();
      await this.status.attach();
      await this.deadLetters.attach();
      if (this.closing.signal.aborted) return;
      this.attached = true;
    }
    await this.status.update(this.readings, this.ticks);
    await this.deadLetters.update();
    this.failingSince = undefined;
    this.warned = false;
  }

  private async writeLast(readings: readonly Reading[]): Promise<void> {
    await this.writing;
    await this.status.removeRows(readings);
    await this.deadLetters.update();
  }

  private reportFailure(error: unknown): void {
    this.attached = false;
    this.failingSince ??= this.ticks;
    const hasLasted = this.ticks - this.failingSince >= FAILING_TICKS_BEFORE_WARNING;
    // While no pipeline is ready, they report the outage themselves.
    const warns = !this.warned && (isFatal(error) || (hasLasted && this.readings.some(({ ready }) => ready)));
    this.warned ||= warns;
    this.log[warns ? 'warn' : 'debug'](
      `bridge_status and bridge_dead_letters are not being updated (status_tables: false turns them off): ${describeError(error)}`,
    );
  }
}
