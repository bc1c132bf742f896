import type { ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, openSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { isRunning, signalGroup, spawnOwned } from './process.ts';

const START_DEADLINE_MS = 180_000;
const STOP_DEADLINE_MS = 60_000;

export interface Launch {
  name: string;
  /** The scratch folder that holds its data and its log. */
  folder: string;
  command: string;
  args: string[];
  env?: Record<string, string>;
  /** What it prints once it serves, or a check of its own. */
  ready: RegExp | (() => Promise<boolean>);
}

/** A server process that can be stopped, frozen and started again on the same ports and data. */
export class Server {
  readonly folder: string;
  readonly #launch: Launch;
  #child?: ChildProcess;

  constructor(launch: Launch) {
    this.#launch = launch;
    this.folder = launch.folder;
  }

  get pid(): number {
    return this.#child.pid;
  }

  get running(): boolean {
    return isRunning(this.#child);
  }

  /** All that it has printed since its last start. */
  log(): string {
    return readFileSync(join(this.folder, 'output.log'), 'utf8');
  }

  /** Resolves once it serves. Does nothing if it is running. */
  async start(): Promise<this> {
    if (this.running) return this;
    const { name, command, args, env, ready } = this.#launch;
    const output = openSync(join(this.folder, 'output.log'), 'w');
    this.#child = spawnOwned(command, args, { cwd: this.folder, env, stdio: ['ignore', output, output] });
    closeSync(output);
    await once(this.#child, 'spawn');

    const deadline = Date.now() + START_DEADLINE_MS;
    while (!(ready instanceof RegExp ? ready.test(this.log()) : await ready())) {
      if (!this.running || Date.now() > deadline) {
        await this.stop('SIGKILL');
        throw new Error(`${name} did not start:\n${this.log().slice(-6000)}`);
      }
      await sleep(50);
    }
    return this;
  }

  /** Resolves once it is gone. SIGTERM is a graceful stop; SIGKILL is a crash, and the quick way to clean up. */
  async stop(signal: NodeJS.Signals = 'SIGTERM'): Promise<void> {
    if (!this.running) return;
    const child = this.#child;
    const exited = once(child, 'exit');
    if (signal === 'SIGKILL') signalGroup(child, signal);
    else child.kill(signal);
    this.resume();
    const lastResort = setTimeout(() => signalGroup(child, 'SIGKILL'), STOP_DEADLINE_MS);
    await exited;
    clearTimeout(lastResort);
  }

  async restart(signal?: NodeJS.Signals): Promise<void> {
    await this.stop(signal);
    await this.start();
  }

  /** Freezes it: connections stay open and nothing answers. */
  pause(): void {
    if (this.running) signalGroup(this.#child, 'SIGSTOP');
  }

  resume(): void {
    if (this.running) signalGroup(this.#child, 'SIGCONT');
  }
}
