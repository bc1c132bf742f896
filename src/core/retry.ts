import { type Clock, sleep, systemClock } from './clock.ts';
import { isFatal } from './errors.ts';

export interface RetryOptions {
  readonly signal?: AbortSignal;
  /** Called before each wait. It may throw, which ends the retries. */
  readonly onFailure?: (error: unknown) => void;
  /** After this long, the next failure is thrown. By default the retries go on for ever. */
  readonly timeoutMs?: number;
  readonly maxDelayMs?: number;
  readonly clock?: Clock;
}

const FIRST_DELAY_MS = 25;

/** Calls `attempt`, with exponential back-off, until it resolves, fails fatally or is aborted. */
export async function retry<Result>(attempt: () => Promise<Result>, options: RetryOptions): Promise<Result> {
  const { signal, onFailure, timeoutMs, maxDelayMs = 2000, clock = systemClock } = options;
  const deadline = clock.monotonic() + (timeoutMs ?? Number.POSITIVE_INFINITY);
  for (let delay = FIRST_DELAY_MS; ; delay = Math.min(delay * 2, maxDelayMs)) {
    const began = clock.monotonic();
    try {
      return await attempt();
    } catch (error) {
      if (isFatal(error)) throw error;
      signal?.throwIfAborted();
      if (clock.monotonic() >= deadline) throw error;
      onFailure?.(error);
    }
    // An attempt that lasted was a working connection, so this is a new outage.
    if (clock.monotonic() - began > maxDelayMs) delay = FIRST_DELAY_MS;
    await sleep(clock, delay * (0.75 + clock.random() / 2), signal);
  }
}
