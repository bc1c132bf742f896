import * as fs from 'node:fs/promises';
import { hostname } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { type Clock, randomId, systemClock } from '../core/clock.ts';
import { isRunning } from '../core/process.ts';

/** The file system as one process sees it, so that a simulation can replace it. Errors have Node's codes. */
export interface Disk {
  readonly pid: number;
  readonly host: string;
  /** Whether a process of this host exists. */
  isRunning(pid: number): boolean;
  /** Sorted, and empty if the directory is missing. */
  list(directory: string): Promise<string[]>;
  stat(path: string): Promise<{ readonly size: number; readonly mtimeMs: number } | undefined>;
  /** Undefined if the file is missing. */
  read(path: string, maxBytes?: number): Promise<Buffer | undefined>;
  /** Makes a private file, or fails if it exists. Its content is synced, and its directory is not. */
  create(path: string, pieces: readonly Buffer[]): Promise<void>;
  /** Writes into a file that exists, and syncs it. A failure may leave part of the bytes. */
  write(path: string, position: number, pieces: readonly Buffer[]): Promise<void>;
  /** Empties a file, which works on a full disk. */
  truncate(path: string): Promise<void>;
  /** Makes a file's content, or a directory's names, survive a power loss. Does nothing if it is missing. */
  sync(path: string): Promise<void>;
  /** Makes a private directory if it is missing. Always syncs it and its parents, as their maker may have died. */
  makeDirectory(path: string): Promise<void>;
  rename(from: string, to: string): Promise<void>;
  /** Also removes a whole directory. Does nothing if it is missing. */
  remove(path: string): Promise<void>;
  touch(path: string, mtimeMs: number): Promise<void>;
}

export interface Host {
  readonly disk: Disk;
  readonly clock: Clock;
}

export const DRAFT_SUFFIX: string = '.draft';

/** A younger draft may be that of a live process. One whose draft is removed all the same gets an error. */
const DRAFT_LIFE_MS: number = 60_000;

export const NO_ROOM: readonly string[] = ['ENOSPC', 'EDQUOT'];

export function hasErrno(error: unknown, codes: readonly string[]): boolean {
  return codes.includes((error as NodeJS.ErrnoException | undefined)?.code ?? '');
}

/** Undefined if the operation fails with one of these codes. */
export function unless<T>(codes: readonly string[], operation: Promise<T>): Promise<T | undefined> {
  return operation.catch((error: unknown) => (hasErrno(error, codes) ? undefined : Promise.reject(error)));
}

export function sizeOf(pieces: readonly Buffer[]): number {
  return pieces.reduce((sum, piece) => sum + piece.length, 0);
}

/** After a crash the file has all of the content, or is as it was. */
export async function writeAtomically(
  { disk, clock }: Host,
  path: string,
  pieces: readonly Buffer[],
  draft: string = `${path}.${randomId(clock)}${DRAFT_SUFFIX}`,
): Promise<void> {
  try {
    await disk.create(draft, pieces);
    await disk.rename(draft, path);
  } catch (error) {
    await disk.remove(draft);
    throw error;
  }
  await disk.sync(dirname(path));
}

/** Removes the drafts that killed processes have left among these files. Never rejects, since they only take room. */
export async function removeOldDrafts(
  { disk, clock }: Host,
  directory: string,
  names: readonly string[],
): Promise<void> {
  const remove = async (path: string): Promise<void> => {
    const found = await disk.stat(path);
    if (found && found.mtimeMs < clock.now() - DRAFT_LIFE_MS) await disk.remove(path);
  };
  const drafts = names.filter((name) => name.endsWith(DRAFT_SUFFIX));
  await Promise.allSettled(drafts.map((name) => remove(join(directory, name))));
}

async function withFile<T>(
  path: string,
  flags: string,
  use: (file: fs.FileHandle) => Promise<T>,
): Promise<T> {
  const file = await fs.open(path, flags, 0o600);
  return use(file).finally(() => file.close());
}

async function writeAndSync(file: fs.FileHandle, position: number, pieces: readonly Buffer[]): Promise<void> {
  const { bytesWritten } = await file.writev(pieces as Buffer[], position);
  if (bytesWritten < sizeOf(pieces)) throw Object.assign(new Error('the disk is full'), { code: 'ENOSPC' });
  await file.datasync();
}

/** What a command under `sudo` makes in the bridge's private directories must stay usable by the bridge. */
async function inheritOwner(path: string): Promise<void> {
  if (process.getuid?.() !== 0) return;
  const { uid, gid, mode } = await fs.stat(dirname(path));
  if (uid !== 0 && (mode & 0o077) === 0) await unless(['EPERM'], fs.lchown(path, uid, gid));
}

export const systemDisk: Disk = {
  pid: process.pid,
  host: hostname(),
  isRunning,
  list: async (directory) => (await unless(['ENOENT'], fs.readdir(directory)))?.sort() ?? [],
  stat: (path) => unless(['ENOENT'], fs.stat(path)),
  read(path: string, maxBytes?: number): Promise<Buffer | undefined> {
    const readStart = async (file: fs.FileHandle): Promise<Buffer> => {
      const { buffer, bytesRead } = await file.read(Buffer.alloc(maxBytes ?? 0), 0, maxBytes, 0);
      return buffer.subarray(0, bytesRead);
    };
    return unless(['ENOENT'], maxBytes === undefined ? fs.readFile(path) : withFile(path, 'r', readStart));
  },
  create: (path, pieces) =>
    withFile(path, 'wx', (file) => inheritOwner(path).then(() => writeAndSync(file, 0, pieces))),
  write: (path, position, pieces) => withFile(path, 'r+', (file) => writeAndSync(file, position, pieces)),
  truncate: (path) => fs.truncate(path),
  async sync(path: string): Promise<void> {
    const synced = withFile(path, 'r', (file) => file.sync());
    // Windows syncs only what is open for writing, and a parent may be unreadable or on a read-only disk.
    await unless(['ENOENT', 'EPERM', 'EISDIR', 'EACCES', 'EROFS', 'EINVAL'], synced);
  },
  async makeDirectory(path: string): Promise<void> {
    const chain = [resolve(path)];
    while (dirname(chain[0]) !== chain[0]) chain.unshift(dirname(chain[0]));
    const firstMade = await fs.mkdir(resolve(path), { recursive: true, mode: 0o700 });
    for (const directory of chain) {
      if (firstMade !== undefined && directory.length >= firstMade.length) await inheritOwner(directory);
      await systemDisk.sync(directory);
    }
  },
  rename: (from, to) => fs.rename(from, to),
  remove: (path) => fs.rm(path, { recursive: true, force: true }),
  touch: (path, mtimeMs) => fs.utimes(path, new Date(mtimeMs), new Date(mtimeMs)),
};

export const systemHost: Host = { disk: systemDisk, clock: systemClock };
