import type { Plan } from '../config/plan.ts';
import type { Observer } from '../core/status.ts';
import { DeadLetters } from '../state/dead-letters.ts';
import { systemHost } from '../state/disk.ts';
import type { Obstacle, Vitals } from './vitals.ts';
import { type Condition, persist } from './waiting.ts';

/** What all the parts of one pipeline share. */
export interface Context {
  readonly plan: Plan;
  readonly vitals: Vitals;
  readonly observer: Observer;
  /** Notified of every change that another part may be waiting for. */
  readonly changed: Condition;
}

export function openDeadLetters({ deadLetters, log }: Plan): Promise<DeadLetters> {
  return DeadLetters.open(systemHost, deadLetters.directory, { maxBytes: deadLetters.maxBytes, log });
}

/** Retries `attempt`, and shows the pipeline as paused meanwhile. */
export async function overcome<Result>(
  { vitals }: Pick<Context, 'vitals'>,
  obstacle: Obstacle,
  attempt: () => Promise<Result>,
  signal: AbortSignal,
): Promise<Result> {
  let blocked = false;
  const onFailure = (error: unknown): void => {
    blocked = true;
    vitals.block(obstacle, error);
  };
  try {
    return await persist(attempt, onFailure, signal);
  } finally {
    if (blocked) vitals.unblock(obstacle);
  }
}
