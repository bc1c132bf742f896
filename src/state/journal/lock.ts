import { randomUUID } from 'node:crypto';
import { mkdir, readdir, rename, rm, stat, utimes } from 'node:fs/promises';
import { hostname } from 'node:os';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { BridgeError } from '../../core/errors.ts';
import { isRunning } from '../../core/process.ts';
import { PRIVATE_DIRECTORY, syncDirectory, unless } from '../files.ts';

const FREE: string = 'free';
const OWNED: RegExp = /^(\d+)@([^@]*)@[^@]+$/;
const HOST: string = encodeURIComponent(hostname());
const HEARTBEAT_MS: number = 1000;
const SILENCE_MS: number = 4000;
const POLL_MS: number = 100;

async function lastBeat(path: string): Promise<number | undefined> {
  return (await unless(['ENOENT'], stat(path)))?.mtimeMs;
}

/** Watches for a heartbeat instead of judging its age, since the owner's clock may differ from ours. */
async function showsLife(path: string): Promise<boolean> {
  const first = await lastBeat(path);
  for (let waited = 0; first !== undefined && waited < SILENCE_MS; waited += POLL_MS) {
    await sleep(POLL_MS);
    const latest = await lastBeat(path);
    if (latest !== first) return latest !== undefined;
  }
  return false;
}

/** Creates `data` with a free folder inside in one step, which only one of several racers can do. */
async function createData(data: string): Promise<void> {
  const draft = `${data}-${randomUUID()}`;
  await mkdir(join(draft, FREE), { recursive: true, mode: PRIVATE_DIRECTORY });
  await unless(['ENOTEMPTY', 'EEXIST', 'EPERM'], rename(draft, data));
  await rm(draft, { recursive: true, force: true });
  for (const path of [data, dirname(data), dirname(dirname(data))]) await syncDirectory(path);
}

async function currentFolder(data: string): Promise<string | undefined> {
  const names = await unless(['ENOENT'], readdir(data));
  return names?.find((name) => name === FREE || OWNED.test(name));
}

/**
 * A journal's files are in a folder that is named after its owner, and taking the lock is renaming that folder.
 * So a paused owner that wakes finds none of its paths, and cannot create, replace or delete a file.
 */
export class Lock {
  readonly folder: string;
  private readonly heartbeat: NodeJS.Timeout;

  private constructor(folder: string) {
    this.folder = folder;
    // A lock that was lost shows in the next `check`.
    const beat = (): unknown => utimes(folder, new Date(), new Date()).catch(() => {});
    this.heartbeat = setInterval(beat, HEARTBEAT_MS).unref();
  }

  static async take(directory: string): Promise<Lock> {
    const data = join(directory, 'data');
    const own = join(data, `${process.pid}@${HOST}@${randomUUID().slice(0, 8)}`);
    for (let attempt = 0; attempt < 10; attempt++) {
      const name = await currentFolder(data);
      if (name === undefined) {
        await createData(data);
        continue;
      }
      const [, pid, host] = OWNED.exec(name) ?? [];
      const mayBeAlive = name !== FREE && (host !== HOST || isRunning(Number(pid)));
      if (mayBeAlive && (await showsLife(join(data, name)))) {
        const message = `The journal in ${directory} is in use by process ${pid} on ${host}; give each replica its own state_dir`;
        throw new BridgeError('JOURNAL_LOCKED', message, { retry: true });
      }
      const renamed = rename(join(data, name), own).then(() => true);
      if (await unless(['ENOENT'], renamed)) return new Lock(own);
    }
    const message = `${data} holds files that are not a journal's; move them away`;
    throw new BridgeError('JOURNAL_FOREIGN', message, { retry: true });
  }

  /** What was written before this passes is seen by any later owner. */
  async check(): Promise<void> {
    if ((await lastBeat(this.folder)) !== undefined) return;
    const message = `The journal in ${dirname(dirname(this.folder))} was deleted, or another process took it while this one was paused`;
    throw new BridgeError('JOURNAL_LOST', message, { retry: true });
  }

  async release(): Promise<void> {
    clearInterval(this.heartbeat);
    await unless(['ENOENT'], rename(this.folder, join(dirname(this.folder), FREE)));
  }
}
