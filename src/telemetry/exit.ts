const tasks = new Set<() => void>();

process.on('exit', () => {
  // A task may log, and so add another, which this loop reaches too.
  for (const task of tasks) task();
});

/** Runs a task after a delay, or as the process exits if that comes first. It does not keep the process alive. */
export function laterOrAtExit(delayMs: number, task: () => void): { runNow(): void } {
  function runNow(): void {
    clearTimeout(timer);
    if (tasks.delete(runNow)) task();
  }
  const timer = setTimeout(runNow, delayMs).unref();
  tasks.add(runNow);
  return { runNow };
}
