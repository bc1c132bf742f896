import { loadBridge, runBridge } from '../app.ts';
import { tuneRuntime } from '../core/runtime.ts';
import type { Terminal } from './terminal.ts';

export async function run(terminal: Terminal, file: string): Promise<boolean> {
  const stop = new AbortController();
  // A second signal finds no listener, and ends the process at once.
  for (const signal of ['SIGTERM', 'SIGINT']) process.once(signal, () => stop.abort());
  const bridge = await loadBridge(file, terminal.secrets);
  tuneRuntime();
  return runBridge(bridge, stop.signal);
}
