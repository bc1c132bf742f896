import { type Bridge, loadBridge, runBridge } from '../app.ts';
import { tuneRuntime } from '../core/runtime.ts';
import type { Terminal } from './terminal.ts';

/** By then the first calls to Deephaven are on their way, and the process would only wait. */
const FIRST_CALLS_MS = 80;

export async function run(terminal: Terminal, file: string): Promise<boolean> {
  const stop = new AbortController();
  // A second signal finds no listener, and ends the process at once.
  for (const signal of ['SIGTERM', 'SIGINT']) process.once(signal, () => stop.abort());
  const bridge = await loadBridge(file, terminal.secrets);
  setTimeout(() => void finishLoading(bridge), FIRST_CALLS_MS);
  return runBridge(bridge, stop.signal);
}

async function finishLoading({ plans }: Bridge): Promise<void> {
  await Promise.allSettled(plans.map(async ({ source }) => source.preload?.()));
  // Last, because under other flags V8 refuses cached bytecode, the bundle's and Node's own.
  tuneRuntime();
}
