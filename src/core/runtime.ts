// Some of V8's defaults suit a browser better than a process that moves millions of messages.
import { getHeapStatistics, setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';

const COLLECT_AFTER_BYTES = 8 * 2 ** 20;
/** V8 lets old buffers grow by 64 MiB before it looks for dead ones, and the process never gives that memory back. */
const MOST_GROWTH_BYTES = 24 * 2 ** 20;

let collect: ((options?: { type: 'minor' }) => void) | undefined;
let garbageBytes = 0;
/** The least that buffers have taken since the last full collection. */
let leastBufferBytes = Number.POSITIVE_INFINITY;

/** For a process that runs pipelines. */
export function tuneRuntime(): void {
  // A message passes through many small functions. Inlining more of them pays, until compiling takes too long.
  setFlagsFromString('--max-inlined-bytecode-size-cumulative=2000');
  // Code that V8 swaps into a running loop folds no constants, and a function that is called often can get stuck with it.
  setFlagsFromString('--no-use-osr');
  // New buffers count as growth of the heap, which is small, so V8 would otherwise mark it after every few megabytes.
  setFlagsFromString('--heap-growing-percent=200');
  setFlagsFromString('--expose-gc');
  collect = runInNewContext('gc');
}

/**
 * Notes a large buffer that a library has made and that will soon be garbage. So few objects are allocated that V8
 * seldom collects the young ones, and the buffers would pile up until it marks the whole heap, five times a second.
 */
export function noteGarbage(bytes: number): void {
  garbageBytes += bytes;
  if (garbageBytes < COLLECT_AFTER_BYTES) return;
  garbageBytes = 0;
  const bufferBytes = getHeapStatistics().external_memory;
  leastBufferBytes = Math.min(leastBufferBytes, bufferBytes);
  if (bufferBytes - leastBufferBytes < MOST_GROWTH_BYTES) {
    collect?.({ type: 'minor' });
  } else {
    leastBufferBytes = Number.POSITIVE_INFINITY;
    collect?.();
  }
}
