// A file system in memory, as strict as POSIX allows: a file's content survives a power loss only once the file is
// synced, and its name only once its directory is.
import type { Clock } from '../../src/core/clock.ts';
import type { Disk } from '../../src/state/disk.ts';

export interface DiskProcess {
  readonly pid: number;
  readonly host: string;
  readonly clock: Clock;
  /** Runs one step when the scheduler chooses, or never. It must reject if the step throws. */
  schedule<T>(operation: () => T): Promise<T>;
}

const EMPTY = Buffer.alloc(0);

class FileNode {
  /** Replaced and never changed, so a sync copies nothing. */
  bytes: Buffer = EMPTY;
  synced: Buffer = EMPTY;
  mtimeMs = 0;
}

class DirectoryNode {
  entries = new Map<string, FileNode | DirectoryNode>();
  /** Undefined while it equals `entries`. */
  synced: Map<string, FileNode | DirectoryNode> | undefined = undefined;
  mtimeMs = 0;

  set(name: string, node: FileNode | DirectoryNode | undefined, now = this.mtimeMs) {
    this.synced ??= new Map(this.entries);
    if (node) this.entries.set(name, node);
    else this.entries.delete(name);
    this.mtimeMs = now;
  }
}

function fail(code: string, path: string): never {
  throw Object.assign(new Error(`${code}: ${path}`), { code });
}

const partsOf = (path: string) => path.split('/').filter((part) => part !== '');

function bytesIn(node: FileNode | DirectoryNode): number {
  if (node instanceof FileNode) return node.bytes.length;
  let bytes = 0;
  for (const child of node.entries.values()) bytes += bytesIn(child);
  return bytes;
}

function dropUnsynced(node: FileNode | DirectoryNode, random?: () => number) {
  if (node instanceof FileNode) {
    const torn = node.bytes.subarray(node.synced.length);
    if (random && torn.length > 0)
      node.synced = Buffer.concat([node.synced, torn.subarray(0, Math.floor(random() * (torn.length + 1)))]);
    node.bytes = node.synced;
    return;
  }
  node.entries = node.synced ?? node.entries;
  node.synced = undefined;
  for (const child of node.entries.values()) dropUnsynced(child, random);
}

export class SimulatedDisk {
  private readonly root = new DirectoryNode();
  private readonly running = new Map<number, Set<string>>();
  private capacity = Infinity;
  private isFull = false;

  /** The bytes in all files. Names and directories take no room. */
  get usedBytes() {
    return bytesIn(this.root);
  }

  /** A write that would pass it stores what fits, and fails with ENOSPC. Removing files makes room. */
  setCapacity(bytes: number) {
    this.capacity = bytes;
  }

  /** While it is full no file can grow, as if another program took all the room that is freed. */
  setFull(isFull: boolean) {
    this.isFull = isFull;
  }

  /** Changes what `isRunning` says. Stopping the process's steps is the scheduler's job. */
  markDead(pid: number) {
    this.running.delete(pid);
  }

  /** Drops what was not synced. Given `random`, a part of each unsynced append stays. Kill the processes too. */
  powerLoss(random?: () => number) {
    dropUnsynced(this.root, random);
  }

  /** As a user would, and for good. */
  remove(path: string) {
    if (!this.find(path)) return;
    const [parent, name] = this.parentOf(path);
    parent.entries.delete(name);
    parent.synced?.delete(name);
  }

  /** The files under a folder, sorted. */
  files(path: string): string[] {
    const node = this.find(path);
    if (!(node instanceof DirectoryNode)) return node ? [path] : [];
    return [...node.entries.keys()].sort().flatMap((name) => this.files(`${path}/${name}`));
  }

  /** Changes one byte, as a failing disk does. `where` is from 0 up to 1. */
  damage(path: string, where: number) {
    const file = this.file(path);
    const bytes = Buffer.from(file.bytes);
    bytes[Math.floor(where * bytes.length)] ^= 0x55;
    file.bytes = file.synced = bytes;
  }

  exists(path: string) {
    return this.find(path) !== undefined;
  }

  forProcess({ pid, host, clock, schedule }: DiskProcess): Disk {
    this.running.set(pid, (this.running.get(pid) ?? new Set<string>()).add(host));
    // Opening, writing and syncing are separate steps, and an open file outlives its name.
    const writeAndSync = async (
      file: FileNode,
      path: string,
      position: number,
      pieces: readonly Buffer[],
    ) => {
      await schedule(() => this.write(file, path, position, pieces, clock.now()));
      await schedule(() => sync(file));
    };
    const sync = (node: FileNode | DirectoryNode | undefined) => {
      if (node instanceof FileNode) node.synced = node.bytes;
      else if (node) node.synced = undefined;
    };
    return {
      pid,
      host,
      isRunning: (other) => this.running.get(other)?.has(host) ?? false,
      list: (path) =>
        schedule(() => {
          const node = this.find(path);
          return node instanceof FileNode ? fail('ENOTDIR', path) : [...(node?.entries.keys() ?? [])].sort();
        }),
      stat: (path) =>
        schedule(() => {
          const node = this.find(path);
          return node && { size: node instanceof FileNode ? node.bytes.length : 0, mtimeMs: node.mtimeMs };
        }),
      read: (path, maxBytes) =>
        schedule(() => this.find(path) && Buffer.from(this.file(path).bytes.subarray(0, maxBytes))),
      create: async (path, pieces) => {
        const file = new FileNode();
        await schedule(() => {
          const [parent, name] = this.parentOf(path);
          if (parent.entries.has(name)) fail('EEXIST', path);
          parent.set(name, file, clock.now());
        });
        await writeAndSync(file, path, 0, pieces);
      },
      write: async (path, position, pieces) =>
        writeAndSync(await schedule(() => this.file(path)), path, position, pieces),
      truncate: (path) =>
        schedule(() => {
          this.file(path).bytes = EMPTY;
        }),
      sync: (path) => schedule(() => sync(this.find(path))),
      makeDirectory: async (path) => {
        const chain = await schedule(() => this.makeDirectories(path, clock.now()));
        await schedule(() => chain.forEach(sync));
      },
      rename: (from, to) => schedule(() => this.rename(from, to, clock.now())),
      remove: (path) =>
        schedule(() => {
          if (!this.find(path)) return;
          const [parent, name] = this.parentOf(path);
          parent.set(name, undefined, clock.now());
        }),
      touch: (path, mtimeMs) =>
        schedule(() => {
          (this.find(path) ?? fail('ENOENT', path)).mtimeMs = mtimeMs;
        }),
    };
  }

  private find(path: string) {
    let node: FileNode | DirectoryNode | undefined = this.root;
    for (const part of partsOf(path))
      node = node instanceof FileNode ? fail('ENOTDIR', path) : node?.entries.get(part);
    return node;
  }

  private file(path: string) {
    const node = this.find(path) ?? fail('ENOENT', path);
    return node instanceof FileNode ? node : fail('EISDIR', path);
  }

  private parentOf(path: string): [DirectoryNode, string] {
    const cut = path.lastIndexOf('/') + 1;
    const parent = this.find(path.slice(0, cut)) ?? fail('ENOENT', path);
    return parent instanceof FileNode ? fail('ENOTDIR', path) : [parent, path.slice(cut)];
  }

  private makeDirectories(path: string, now: number) {
    const chain = [this.root];
    for (const part of partsOf(path)) {
      const parent = chain[chain.length - 1];
      if (!parent.entries.has(part)) parent.set(part, new DirectoryNode(), now);
      const node = parent.entries.get(part);
      chain.push(node instanceof DirectoryNode ? node : fail('ENOTDIR', path));
    }
    return chain;
  }

  private rename(from: string, to: string, now: number) {
    const node = this.find(from) ?? fail('ENOENT', from);
    const [source, oldName] = this.parentOf(from);
    const [target, newName] = this.parentOf(to);
    const replaced = target.entries.get(newName);
    if (replaced instanceof DirectoryNode && replaced.entries.size > 0) fail('ENOTEMPTY', to);
    source.set(oldName, undefined, now);
    target.set(newName, node, now);
  }

  private write(file: FileNode, path: string, position: number, pieces: readonly Buffer[], now: number) {
    const old = file.bytes;
    const end = pieces.reduce((sum, piece) => sum + piece.length, position);
    const room = this.isFull ? 0 : this.capacity === Infinity ? Infinity : this.capacity - this.usedBytes;
    const limit = old.length + Math.max(room, 0);
    const gap = position > old.length ? Buffer.alloc(position - old.length) : EMPTY;
    file.bytes = Buffer.concat([old.subarray(0, position), gap, ...pieces, old.subarray(end)]).subarray(
      0,
      limit,
    );
    file.mtimeMs = now;
    if (end > limit) fail('ENOSPC', path);
  }
}
