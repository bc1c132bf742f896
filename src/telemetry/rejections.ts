import type { Log } from '../core/log.ts';
import type { Rejection } from '../core/status.ts';
import { laterOrAtExit } from './exit.ts';
import { showable } from './safe-text.ts';

const WINDOW_MS = 10_000;

interface Window {
  held: number;
  last: Rejection;
  readonly end: { runNow(): void };
}

/** Logs a pipeline's first dead letter at once, and those after it as one line for each window. */
export class RejectionLog {
  private readonly windows: Map<string, Window> = new Map();
  private readonly log: Log;
  private readonly secrets: ReadonlySet<string>;

  constructor(log: Log, secrets: ReadonlySet<string>) {
    this.log = log;
    this.secrets = secrets;
  }

  add(rejections: readonly Rejection[]): void {
    for (const rejection of rejections) {
      const window = this.windows.get(rejection.pipeline);
      if (window === undefined) {
        this.report('dead letter', rejection, 1);
      } else {
        window.held++;
        window.last = rejection;
      }
    }
  }

  flush(): void {
    for (const { end } of [...this.windows.values()]) end.runNow();
  }

  private report(title: string, last: Rejection, count: number): void {
    const { pipeline, position, column, reason } = last;
    this.log.warn(`${title}: ${showable(reason, this.secrets)}`, { pipeline, position, column, count });
    const end = laterOrAtExit(WINDOW_MS, () => {
      const { held, last } = window;
      this.windows.delete(pipeline);
      if (held > 0)
        this.report(held === 1 ? 'dead letter' : `${held} more dead letters, the last`, last, held);
    });
    const window: Window = { held: 0, last, end };
    this.windows.set(pipeline, window);
  }
}
