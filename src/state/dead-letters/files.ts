// Each file has one process that appends to it. Any process may replace a file, to take letters out, and
// the appender takes no lock against that. The replacer creates its draft before it reads, and the appender
// looks for a draft or a replacement after it writes. So the replacer saw the letters, or they are written again.
import type { Stats } from 'node:fs';
import { type FileHandle, open, readdir, rename, rm, stat } from 'node:fs/promises';
import { join } from 'node:path';
import type { Log } from '../../core/log.ts';
import { PRIVATE_FILE, syncDirectory, unless } from '../files.ts';
import { decodeRecords, FILE_HEADER, joinRecords, type LetterRecord } from './records.ts';

const FILE_NAME = /^(\d+)\.letters$/;

/** Changes whenever the file's content does. */
export function stampOf(stats: Stats): string {
  return `${stats.ino} ${stats.size} ${stats.mtimeMs}`;
}

function draftOf(path: string): string {
  return `${path}.draft`;
}

/** A directory's numbered files. */
export class LetterFiles {
  readonly directory: string;
  private readonly log: Log;

  constructor(directory: string, log: Log) {
    this.directory = directory;
    this.log = log;
  }

  /** Oldest first. */
  async numbers(): Promise<number[]> {
    const names = (await unless(['ENOENT'], readdir(this.directory))) ?? [];
    return names.flatMap((name) => FILE_NAME.exec(name)?.slice(1).map(Number) ?? []).sort((a, b) => a - b);
  }

  stat(file: number): Promise<Stats | undefined> {
    return unless(['ENOENT'], stat(this.pathOf(file)));
  }

  /** What this gives is on disk, even if its writer died before it could sync. */
  async read(file: number): Promise<LetterRecord[]> {
    const path = this.pathOf(file);
    const handle = await unless(['ENOENT'], open(path, 'r'));
    if (handle === undefined) return [];
    try {
      const { records, damaged } = decodeRecords(await handle.readFile(), path);
      // Windows syncs only what is open for writing, and a read-only disk has nothing to sync.
      await unless(['EPERM', 'EROFS', 'EINVAL'], handle.datasync());
      if (damaged > 0) this.log.warn('Damaged dead letters were passed over', { path, damaged });
      return records;
    } finally {
      await handle.close();
    }
  }

  async create(): Promise<Appender> {
    for (let file = ((await this.numbers()).at(-1) ?? 0) + 1; ; file++) {
      const path = this.pathOf(file);
      const handle = await unless(['EEXIST'], open(path, 'ax', PRIVATE_FILE));
      if (handle === undefined) continue;
      await syncDirectory(this.directory);
      return new Appender(file, path, handle);
    }
  }

  /** One process at a time may do this. */
  async filter(file: number, keep: (record: LetterRecord) => boolean): Promise<void> {
    const path = this.pathOf(file);
    const original = await this.stat(file);
    if (original === undefined) return;
    const draft = await open(draftOf(path), 'w', PRIVATE_FILE);
    try {
      const kept = (await this.read(file)).filter(keep);
      if (kept.length === 0) {
        await rm(path, { force: true });
      } else {
        // After `sudo`, the bridge's own user must still be able to read it.
        if (process.getuid?.() === 0) await draft.chown(original.uid, original.gid);
        await draft.writeFile(Buffer.concat([FILE_HEADER, joinRecords(kept)]));
        await draft.datasync();
        await rename(draftOf(path), path);
      }
    } finally {
      await draft.close();
      await rm(draftOf(path), { force: true });
    }
    await syncDirectory(this.directory);
  }

  private pathOf(file: number): string {
    return join(this.directory, `${String(file).padStart(8, '0')}.letters`);
  }
}

export class Appender {
  readonly file: number;
  size: number = 0;
  private readonly path: string;
  private readonly handle: FileHandle;

  constructor(file: number, path: string, handle: FileHandle) {
    this.file = file;
    this.path = path;
    this.handle = handle;
  }

  /** Gives the file's new stamp, or undefined if the file is being replaced, so that the records may be lost. */
  async append(records: readonly LetterRecord[]): Promise<string | undefined> {
    if (this.size === 0) await this.handle.writeFile(FILE_HEADER);
    await this.handle.writeFile(joinRecords(records));
    await this.handle.datasync();
    const draft = await unless(['ENOENT'], stat(draftOf(this.path)));
    const named = await unless(['ENOENT'], stat(this.path));
    const own = await this.handle.stat();
    this.size = own.size;
    return draft === undefined && named?.ino === own.ino ? stampOf(own) : undefined;
  }

  /** After a failed write, so that trying again on a full disk leaves no pile of files. */
  async removeIfUnused(): Promise<void> {
    if (this.size === 0) await rm(this.path, { force: true });
  }

  close(): Promise<void> {
    return this.handle.close();
  }
}
