import { dirname, join } from 'node:path';
import { randomId, sleep } from '../core/clock.ts';
import { BridgeError } from '../core/errors.ts';
import { type Host, unless } from './disk.ts';
import type { StoredFormat } from './records.ts';

const FREE: string = 'free';
const OWNED: RegExp = /^(\d+)@([^@]*)@[^@]+$/;
const HEARTBEAT_MS: number = 1000;
const SILENCE_MS: number = 4000;
const POLL_MS: number = 100;
const MAX_CREATIONS: number = 10;

/** Watches for a heartbeat instead of judging its age, since the owner's clock may differ from ours. */
async function hasHeartbeat({ disk, clock }: Host, folder: string): Promise<boolean> {
  const first = await disk.stat(folder);
  for (let waited = 0; first && waited < SILENCE_MS; waited += POLL_MS) {
    await sleep(clock, POLL_MS);
    const latest = await disk.stat(folder);
    if (latest?.mtimeMs !== first.mtimeMs) return latest !== undefined;
  }
  return false;
}

/** Creates the root with a free folder inside in one step, which only one of several processes can do. */
async function createRoot({ disk, clock }: Host, root: string): Promise<void> {
  const draft = `${root}-${randomId(clock)}`;
  await disk.makeDirectory(join(draft, FREE));
  await unless(['ENOTEMPTY', 'EEXIST', 'EPERM'], disk.rename(draft, root));
  await disk.remove(draft);
}

/**
 * A folder that is named after its owner. Taking the lock is renaming that folder, which also fences the former
 * owner: if it was only paused, it finds none of its paths, and cannot create, replace or delete a file there.
 */
export class Lock {
  private cancelHeartbeat: () => void = () => {};

  private constructor(
    private readonly host: Host,
    readonly folder: string,
    private readonly format: StoredFormat,
  ) {
    this.scheduleHeartbeat();
  }

  /** `root` holds nothing but the folder. Throws if a live process has the lock. */
  static async take(host: Host, root: string, format: StoredFormat): Promise<Lock> {
    const { disk, clock } = host;
    const ownHost = encodeURIComponent(disk.host);
    const own = join(root, `${disk.pid}@${ownHost}@${randomId(clock)}`);
    for (let creations = 0; creations < MAX_CREATIONS; ) {
      const name = (await disk.list(root)).find((name) => name === FREE || OWNED.test(name));
      if (name === undefined) {
        await createRoot(host, root);
        creations++;
        continue;
      }
      const [, pid, ownerHost] = OWNED.exec(name) ?? [];
      const mayBeAlive = name !== FREE && (ownerHost !== ownHost || disk.isRunning(Number(pid)));
      if (mayBeAlive && (await hasHeartbeat(host, join(root, name)))) {
        const message = `The ${format.name} in ${dirname(root)} is in use by process ${pid} on ${ownerHost}; give each replica its own state_dir`;
        throw new BridgeError(`${format.code}_LOCKED`, message, { retry: true });
      }
      const renamed = disk.rename(join(root, name), own).then(() => true);
      if (await unless(['ENOENT'], renamed)) return new Lock(host, own, format);
    }
    const message = `${root} holds files that are not a ${format.name}'s; move them away`;
    throw new BridgeError(`${format.code}_FOREIGN`, message, { retry: true });
  }

  /** Throws if the lock is lost. Otherwise any later owner sees what was written before this call. */
  async check(): Promise<void> {
    if (await this.host.disk.stat(this.folder)) return;
    const message = `The ${this.format.name} in ${dirname(dirname(this.folder))} was deleted, or another process took it while this one was paused`;
    throw new BridgeError(`${this.format.code}_LOST`, message, { retry: true });
  }

  async release(): Promise<void> {
    this.cancelHeartbeat();
    await unless(['ENOENT'], this.host.disk.rename(this.folder, join(dirname(this.folder), FREE)));
  }

  private scheduleHeartbeat(): void {
    const { disk, clock } = this.host;
    this.cancelHeartbeat = clock.schedule(HEARTBEAT_MS, () => {
      // A lock that was lost shows in the next `check`.
      disk.touch(this.folder, clock.now()).catch(() => {});
      this.scheduleHeartbeat();
    });
  }
}
