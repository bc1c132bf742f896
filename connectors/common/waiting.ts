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

const FAREWELL_MS = 2000;

/** Gives a polite goodbye a moment. Whether it succeeds changes nothing: the socket is destroyed next. */
export async function farewell(goodbye: () => Promise<unknown>): Promise<void> {
  try {
    await unlessAborted(goodbye(), AbortSignal.timeout(FAREWELL_MS));
  } catch {
    // The broker is gone or slow, and will deliver again what it has not heard about.
  }
}
