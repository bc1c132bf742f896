/** Child processes and scratch folders that never outlive this process, however it ends. */
import { type ChildProcess, type SpawnOptions, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync } from 'node:fs';
import type { Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';

/**
 * Runs a shell command when this process is gone. Exit handlers miss SIGKILL, but the kernel always closes
 * our end of a pipe. Returns a function that calls the command off.
 */
function afterOurDeath(command: string, argument: string): () => void {
  const watchdog = spawn('sh', ['-c', `read -r _ || { ${command}; }`, argument], {
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  watchdog.unref();
  (watchdog.stdin as Socket).unref().on('error', () => {});
  return () => watchdog.stdin.end('\n');
}

let scratchRoot: string | undefined;

/** A new, empty folder, removed when this process ends. */
export function scratchFolder(name = 'scratch'): string {
  if (!scratchRoot) {
    scratchRoot = mkdtempSync(join(tmpdir(), 'dh-bridge-'));
    // The second's grace lets the servers that write there die first.
    afterOurDeath('sleep 1; rm -rf "$0"', scratchRoot);
  }
  return mkdtempSync(join(scratchRoot, `${name}-`));
}

export function isRunning(child?: ChildProcess): boolean {
  return child?.pid !== undefined && child.exitCode === null && child.signalCode === null;
}

/** Signals a child of `spawnOwned` and all that it started. */
export function signalGroup(child: ChildProcess, signal: NodeJS.Signals): void {
  try {
    process.kill(-child.pid, signal);
  } catch (error) {
    if (error.code !== 'ESRCH') throw error;
  }
}

/** Like `spawn`, in a process group of its own that is killed when the child or this process ends. */
export function spawnOwned(command: string, args: string[], options: SpawnOptions = {}): ChildProcess {
  const child = spawn(command, args, { ...options, detached: true, env: { ...process.env, ...options.env } });
  if (child.pid === undefined) return child;
  const callOff = afterOurDeath('kill -s KILL -- "-$0"', String(child.pid));
  child.once('exit', () => {
    signalGroup(child, 'SIGKILL');
    callOff();
  });
  return child;
}

/** Runs a command to its end and gives its standard output. A failure throws with all that it printed. */
export async function run(
  command: string,
  args: string[],
  { input, ...options }: SpawnOptions & { input?: string | Uint8Array } = {},
): Promise<string> {
  const child = spawnOwned(command, args, options);
  let stdout = '';
  let stderr = '';
  child.stdout.setEncoding('utf8').on('data', (text) => {
    stdout += text;
  });
  child.stderr.setEncoding('utf8').on('data', (text) => {
    stderr += text;
  });
  child.stdin.on('error', () => {}).end(input);
  const [code, signal] = await once(child, 'close');
  if (code === 0) return stdout;
  const output = `${stdout.slice(-4000)}${stderr.slice(-4000)}`;
  throw new Error(`${basename(command)} ${args.join(' ')} ended with ${code ?? signal}:\n${output}`);
}
