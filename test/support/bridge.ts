/**
 * Runs the built command as a process, so `npm run build` comes first:
 *
 *     const bridge = startBridge({ deephaven: deephaven.config, pipelines: { ... } });
 *     onTestFinished(() => bridge.stop('SIGKILL'));
 *     await bridge.waitForLog(/live/);
 *     expect(await bridge.stop()).toBe(0);
 *     const again = startBridge(bridge.file); // the same config and state_dir
 */
import { once } from 'node:events';
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { stringify } from 'yaml';
import { isRunning, scratchFolder, spawnOwned } from '../services/process.ts';

export const MAIN = fileURLToPath(new URL('../../dist/src/cli/main.js', import.meta.url));

export interface CommandOptions {
  cwd?: string;
  env?: Record<string, string>;
  nodeArgs?: string[];
  input?: string;
  /** The script of another build of the command. */
  main?: string;
}

export type LogLine = { level: string; message: string } & Record<string, unknown>;
export type Bridge = ReturnType<typeof startBridge>;

/** Writes a config (an object, or YAML text) and the files beside it to a new folder, and gives its path. */
export function writeConfig(config: object | string, files: Record<string, string | Uint8Array> = {}) {
  const folder = scratchFolder('bridge');
  const text = typeof config === 'string' ? config : stringify(config, { aliasDuplicateObjects: false });
  for (const [name, content] of Object.entries({ ...files, 'connector.yaml': text })) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
  return join(folder, 'connector.yaml');
}

/** `dh-bridge run` on a config object, or on the path of a file. */
export function startBridge(config: object | string, options: CommandOptions = {}) {
  const file = typeof config === 'string' ? config : writeConfig(config);
  return Object.assign(startCommand(['run', file], options), { file, folder: dirname(file) });
}

/** Runs any command to its end. */
export async function runCommand(args: string[], options: CommandOptions = {}) {
  const command = startCommand(args, options);
  const code = await command.exited;
  return { code, stdout: command.stdout, stderr: command.stderr, logs: command.logs };
}

export function startCommand(
  args: string[],
  { cwd, env, nodeArgs = [], input, main = MAIN }: CommandOptions = {},
) {
  const child = spawnOwned(process.execPath, [...nodeArgs, main, ...args], { cwd, env });
  child.stdin.on('error', () => {}).end(input);
  const command = {
    pid: child.pid,
    stdout: '',
    stderr: '',
    /** The JSON log lines so far, from either stream. */
    logs: [] as LogLine[],
    /** The exit code, or the name of the signal that killed it. */
    exited: once(child, 'close').then(([code, signal]): number | string => code ?? signal),
    get running() {
      return isRunning(child);
    },
    signal: (name: NodeJS.Signals) => child.kill(name),
    pause: () => child.kill('SIGSTOP'),
    resume: () => child.kill('SIGCONT'),
    stop(signal: NodeJS.Signals = 'SIGTERM') {
      child.kill(signal);
      child.kill('SIGCONT');
      return command.exited;
    },
    /** The first log line, past or future, that passes a test or whose JSON matches a pattern. */
    async waitForLog(wanted: RegExp | ((line: LogLine) => boolean), timeout = 60_000): Promise<LogLine> {
      const matches =
        wanted instanceof RegExp ? (line: LogLine) => wanted.test(JSON.stringify(line)) : wanted;
      const deadline = Date.now() + timeout;
      for (let ended = false; !command.logs.some(matches); ) {
        if (ended || Date.now() > deadline) {
          throw new Error(
            `No log line matched ${wanted}:\n${(command.stdout + command.stderr).slice(-6000)}`,
          );
        }
        ended = await Promise.race([command.exited.then(() => true), sleep(20, false)]);
      }
      return command.logs.find(matches);
    },
  };
  for (const stream of ['stdout', 'stderr'] as const) {
    child[stream].setEncoding('utf8').on('data', (text) => {
      command[stream] += text;
    });
    createInterface({ input: child[stream] }).on('line', (text) => {
      try {
        const line = JSON.parse(text);
        if (line.level && line.message !== undefined) command.logs.push(line);
      } catch {
        // Commands also print plain text.
      }
    });
  }
  return command;
}
