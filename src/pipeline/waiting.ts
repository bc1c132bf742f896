import { setTimeout as sleep } from 'node:timers/promises';
import { isFatal } from '../core/errors.ts';

/** Lets tasks wait until something holds. Whoever changes the state calls `notify`. */
export class Condition {
  private readonly waiters: Set<() => void> = new Set();

  notify(): void {
    for (const check of this.waiters) check();
  }

  /** Rejects with the signal's reason once it is aborted. */
  async until(holds: () => boolean, signal?: AbortSignal): Promise<void> {
    signal?.throwIfAborted();
    if (holds()) return;
    await new Promise<void>((resolve) => {
      const check = (): void => {
        if (!signal?.aborted && !holds()) return;
        this.waiters.delete(check);
        signal?.removeEventListener('abort', check);
        resolve();
      };
      this.waiters.add(check);
      signal?.addEventListener('abort', check);
    });
    signal?.throwIfAborted();
  }
}

/** Rejects with the signal's own reason, where Node's timer would wrap it. */
export async function pause(milliseconds: number, signal: AbortSignal): Promise<void> {
  await sleep(milliseconds, undefined, { signal }).catch(() => signal.throwIfAborted());
}

const FIRST_DELAY_MS = 25;
const LONGEST_DELAY_MS = 2000;

/** Calls `attempt` until it resolves, fails fatally or is aborted. It backs off unless `onFailure` says `at once`. */
export async function persist<Result>(
  attempt: () => Promise<Result>,
  onFailure: (error: unknown) => unknown,
  signal: AbortSignal,
): Promise<Result> {
  let delay = FIRST_DELAY_MS;
  for (;;) {
    const began = performance.now();
    try {
      return await attempt();
    } catch (error) {
      if (isFatal(error)) throw error;
      signal.throwIfAborted();
      if (onFailure(error) === 'at once') continue;
    }
    // An attempt that lasted was a working connection, so this is a new outage.
    if (performance.now() - began > LONGEST_DELAY_MS) delay = FIRST_DELAY_MS;
    await pause(delay * (0.75 + Math.random() / 2), signal);
    delay = Math.min(delay * 2, LONGEST_DELAY_MS);
  }
}

type Task = (signal: AbortSignal) => Promise<unknown>;

/** Runs two tasks until one ends. Then it aborts the other, waits for it, and ends as the first did. */
export async function together(first: Task, second: Task, outer?: AbortSignal): Promise<void> {
  const ending = new AbortController();
  const abort = (): void => ending.abort(outer?.reason);
  outer?.throwIfAborted();
  outer?.addEventListener('abort', abort);
  const tasks = [first(ending.signal), second(ending.signal)];
  try {
    await Promise.race(tasks);
  } finally {
    outer?.removeEventListener('abort', abort);
    ending.abort();
    await Promise.allSettled(tasks);
  }
}
