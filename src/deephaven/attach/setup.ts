import { BridgeError } from '../../core/errors.ts';
import { NO_TIME_LIMIT } from '../caller.ts';
import type { Deephaven } from '../client.ts';

export async function runSetup(
  client: Deephaven,
  table: string,
  script: string,
  signal: AbortSignal,
): Promise<void> {
  const language = await client.console.language();
  if (!language) {
    const cause = `table.setup of ${table} needs the server's console: ${client.console.whyAbsent}`;
    throw new BridgeError('NO_CONSOLE', `${cause}. Enable the console, or remove table.setup`, {
      retry: false,
    });
  }
  const failure = await client.console.run(language, script, { timeout: NO_TIME_LIMIT, signal });
  if (failure === undefined) return;
  const message = `table.setup of ${table} failed in ${language}: ${failure}`;
  throw new BridgeError('SETUP_FAILED', message, { retry: false });
}
