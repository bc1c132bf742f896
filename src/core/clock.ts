/** Time and chance. The runtime is handed them, so that a simulation can replay a run from its seed. */
export interface Clock {
  /** Epoch milliseconds. */
  now(): number;
  /** Milliseconds that never go back. */
  monotonic(): number;
  /** Calls back once, and returns a function that cancels. With no delay it waits for the next turn. */
  schedule(delayMs: number, callback: () => void): () => void;
  /** From 0 up to 1. Not for secrets. */
  random(): number;
}

export const systemClock: Clock = {
  now: () => Date.now(),
  monotonic: () => performance.now(),
  schedule(delayMs: number, callback: () => void): () => void {
    if (delayMs <= 0) {
      const immediate = setImmediate(callback);
      return () => clearImmediate(immediate);
    }
    const timer = setTimeout(callback, delayMs);
    return () => clearTimeout(timer);
  },
  random: () => Math.random(),
};

/** Rejects with the signal's own reason, where Node's timer would wrap it. */
export async function sleep(clock: Clock, delayMs: number, signal?: AbortSignal): Promise<void> {
  signal?.throwIfAborted();
  await new Promise<void>((resolve) => {
    const wake = (): void => {
      cancel();
      signal?.removeEventListener('abort', wake);
      resolve();
    };
    const cancel = clock.schedule(delayMs, wake);
    signal?.addEventListener('abort', wake);
  });
  signal?.throwIfAborted();
}

/** Twelve hexadecimal digits. */
export function randomId(clock: Clock): string {
  return Math.floor(clock.random() * 2 ** 48)
    .toString(16)
    .padStart(12, '0');
}
