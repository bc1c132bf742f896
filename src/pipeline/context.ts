import type { Plan } from '../config/plan.ts';
import type { Observer } from '../core/status.ts';
import type { StatusTracker } from '../core/status-tracker.ts';
import type { DeephavenClient } from '../deephaven/api.ts';
import { Deephaven } from '../deephaven/client.ts';
import { DeadLetters } from '../state/dead-letters.ts';
import { type Host, systemHost } from '../state/disk.ts';

/** All of the outside world but the broker. A simulation hands in its own. */
export interface Runtime extends Host {
  readonly observer: Observer;
  createClient(): DeephavenClient;
}

/** What the parts of one pipeline share. */
export interface PipelineContext {
  readonly plan: Plan;
  readonly runtime: Runtime;
  readonly status: StatusTracker;
}

const NO_OBSERVER: Observer = { acknowledged: () => {}, rejected: () => {} };

/** The real clock, disk and server. */
export function systemRuntime({ deephaven, log }: Plan, observer: Observer = NO_OBSERVER): Runtime {
  return { ...systemHost, observer, createClient: () => new Deephaven(deephaven, log) };
}

export function openDeadLetters(host: Host, { deadLetters, log }: Plan): Promise<DeadLetters> {
  return DeadLetters.open(host, deadLetters.directory, { maxBytes: deadLetters.maxBytes, log });
}
