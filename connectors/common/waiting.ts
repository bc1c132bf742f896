import { addAbortListener } from 'node:events';

/** Settles as `work` does, or rejects with the signal's reason if that comes first. */
export function unlessAborted<Result>(work: Promise<Result>, signal: AbortSignal): Promise<Result> {
  return new Promise((resolve, reject) => {
    const listener = addAbortListener(signal, () => reject(signal.reason));
    work.then(resolve, reject).finally(() => listener[Symbol.dispose]());
  });
}

export function whenAborted(signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => addAbortListener(signal, () => resolve()));
}

/** Aborts `follower` when `signal` aborts, until the returned function is called. */
export function follow(signal: AbortSignal, follower: AbortController): () => void {
  const listener = addAbortListener(signal, () => follower.abort(signal.reason));
  return () => listener[Symbol.dispose]();
}

const GRACEFUL_CLOSE_MS = 2000;

/** Waits briefly for the protocol's own close. Its failure is ignored, as the socket is destroyed next. */
export async function closeGracefully(close: () => Promise<unknown>): Promise<void> {
  try {
    await unlessAborted(close(), AbortSignal.timeout(GRACEFUL_CLOSE_MS));
  } catch {
    // The broker is gone or slow, and will deliver again what it has not heard about.
  }
}
