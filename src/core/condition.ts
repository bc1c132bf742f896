/** Lets tasks wait until something holds. Its owner calls `notify` after changing what they look at. */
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
