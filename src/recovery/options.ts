import type { Log } from '../core/log.ts';
import type { StatusTracker } from '../core/status-tracker.ts';
import type { Host } from '../state/disk.ts';

export interface RecoveryOptions {
  readonly host: Host;
  readonly status: StatusTracker;
  readonly log: Log;
  /** The journal's folder. `progress.json` lies beside it. */
  readonly directory: string;
  /** 0 for `none`, and Infinity for `all`. */
  readonly restoreMs: number;
}
