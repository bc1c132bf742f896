import { type Plan, readsLog } from '../config/plan.ts';
import type { Observer } from '../core/status.ts';
import { StatusTracker } from '../core/status-tracker.ts';
import type { DeephavenClient } from '../deephaven/api.ts';
import { Deephaven } from '../deephaven/client.ts';
import { DeadLetters } from '../state/dead-letters.ts';
import { type Host, systemHost } from '../state/disk.ts';
import { type MemoryAccount, MemoryPool } from './memory-pool.ts';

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
  /** A queue's held messages leave only through batches, so they have an account apart and cannot crowd those out. */
  readonly memory: { readonly batches: MemoryAccount; readonly held: MemoryAccount | undefined };
}

/** Without a pool, the pipeline is the only one that runs in its process. */
export function createContext(
  plan: Plan,
  runtime: Runtime,
  pool: MemoryPool = new MemoryPool(plan.memory.poolBytes),
): PipelineContext {
  const { reserveBytes } = plan.memory;
  const memory = {
    batches: pool.open(reserveBytes),
    held: readsLog(plan) ? undefined : pool.open(reserveBytes),
  };
  return { plan, runtime, status: new StatusTracker(plan.log, runtime.clock), memory };
}

const NO_OBSERVER: Observer = { acknowledged: () => {}, rejected: () => {} };

/** The real clock, disk and server. */
export function systemRuntime({ deephaven, log }: Plan, observer: Observer = NO_OBSERVER): Runtime {
  return { ...systemHost, observer, createClient: () => new Deephaven(deephaven, log) };
}

export function openDeadLetters(host: Host, { deadLetters, log }: Plan): Promise<DeadLetters> {
  return DeadLetters.open(host, deadLetters.directory, { maxBytes: deadLetters.maxBytes, log });
}
