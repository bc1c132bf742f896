type Task<Result> = (signal: AbortSignal) => Promise<Result>;

/** Runs a task under a signal that aborts with any of these. `AbortSignal.any` leaks on long-lived signals. */
export async function withAnySignal<Result>(
  signals: readonly AbortSignal[],
  task: Task<Result>,
): Promise<Result> {
  const joined = new AbortController();
  const abort = (): void => joined.abort(signals.find(({ aborted }) => aborted)?.reason);
  for (const signal of signals) signal.throwIfAborted();
  for (const signal of signals) signal.addEventListener('abort', abort);
  try {
    return await task(joined.signal);
  } finally {
    for (const signal of signals) signal.removeEventListener('abort', abort);
  }
}

/** Runs tasks until one ends. Then it aborts the others, waits for them, and ends as the first did. */
export function raceAndCancel(tasks: readonly Task<unknown>[], outer?: AbortSignal): Promise<void> {
  const finished = new AbortController();
  return withAnySignal(outer ? [outer, finished.signal] : [finished.signal], async (signal) => {
    const running = tasks.map((task) => task(signal));
    try {
      await Promise.race(running);
    } finally {
      finished.abort();
      await Promise.allSettled(running);
    }
  });
}
