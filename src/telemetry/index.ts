import type { Log } from '../core/log.ts';
import type { Observer, PipelineStatus, Rejection } from '../core/status.ts';
import type { DeephavenOptions } from '../deephaven/options.ts';
import { Display } from './display.ts';
import type { ListenAddress } from './http.ts';
import { showable } from './safe-text.ts';
import { type Output, Screen } from './screen.ts';
import { LiveTables } from './tables/index.ts';
import { Throttle } from './throttle.ts';
import { type Reading, Trends } from './trends.ts';

export { createLog } from './log.ts';

const REJECTION_WINDOW_MS = 10_000;

export interface TelemetryOptions {
  readonly statuses: () => PipelineStatus[];
  readonly deephaven: DeephavenOptions;
  readonly http?: ListenAddress;
  readonly tables: boolean;
  readonly secrets: ReadonlySet<string>;
  readonly log: Log;
  /** The log's stream, which gets the display if it is a terminal. By default stderr. */
  readonly stream?: Output;
  /** How often the statuses are read. The tables' other intervals are multiples of it. */
  readonly tickMs?: number;
}

export interface Telemetry {
  readonly observer: Observer;
  readonly httpPort: number | undefined;
  close(): Promise<void>;
}

/** Rejects only if it cannot listen for HTTP. The tables connect at the first tick, after the pipelines have. */
export async function startTelemetry(options: TelemetryOptions): Promise<Telemetry> {
  const { statuses, secrets, log, stream = process.stderr, tickMs = 1000 } = options;
  const endpoints = options.http && (await (await import('./http.ts')).serve(options.http, statuses, log));
  const screen = Screen.of(stream);
  const display = screen.canRedraw ? new Display(screen, secrets) : undefined;
  const tables = options.tables ? new LiveTables(options.deephaven, secrets, tickMs, log) : undefined;
  const logRejection = ({ pipeline, position, column, reason }: Rejection, count: number): void => {
    const title = count === 1 ? 'dead letter' : `${count} more dead letters, the last`;
    log.warn(`${title}: ${showable(reason, secrets)}`, { pipeline, position, column, count });
  };
  const rejectionThrottle = new Throttle(REJECTION_WINDOW_MS, logRejection);
  const trends = new Trends();

  const read = (): Reading[] => statuses().map((status) => trends.read(status, performance.now()));
  const timer = setInterval(() => {
    const readings = read();
    display?.show(readings);
    tables?.tick(readings);
  }, tickMs).unref();

  return {
    observer: {
      acknowledged: (pipeline, seconds) => endpoints?.metrics.acknowledged(pipeline, seconds),
      rejected(rejections): void {
        for (const each of rejections)
          if (rejectionThrottle.admit(each, each.pipeline)) logRejection(each, 1);
        tables?.addDeadLetters(rejections);
      },
    },
    httpPort: endpoints?.port,
    async close(): Promise<void> {
      clearInterval(timer);
      rejectionThrottle.flush();
      const readings = read();
      display?.close(readings);
      await Promise.all([endpoints?.close(), tables?.close(readings)]);
    },
  };
}
