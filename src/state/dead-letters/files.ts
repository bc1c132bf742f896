// Only the process that made a file appends to it, and only while the file's name ends in `.open.letters`.
// To take letters out, a process first seals the file by renaming it to `.letters`, and then reads it.
// The appender looks for the open name after each write. If it is there, the sealer will see those letters.
// If it is gone, the appender writes them again to a new file, so a letter can be in two files.
import { join } from 'node:path';
import { crc32 } from 'node:zlib';
import type { Log } from '../../core/log.ts';
import { type Host, unless, writeAtomically } from '../disk.ts';
import { checkVersion, newFileName, RecordFile, type StoredFormat } from '../records.ts';

export const LETTERS_FORMAT: StoredFormat = { name: 'dead-letter store', code: 'DEAD_LETTERS', version: 2 };

const FILE_NAME: RegExp = /^\d+(-[0-9a-f]+)?(\.open)?\.letters$/;
const V1_MAGIC: Buffer = Buffer.from('DHBRDEAD');

function sealedName(name: string): string {
  return name.replace('.open.', '.');
}

function frame(name: string, bodies: readonly Buffer[]): Buffer {
  const file = new RecordFile(LETTERS_FORMAT, sealedName(name));
  return Buffer.concat(bodies.flatMap((payload) => file.frame({ sequence: 0, time: 0, payload })));
}

/** Format 1 is the magic and the version, and then for each letter its length, its CRC-32 and its body. */
function scanVersion1(bytes: Buffer, path: string): { records: { payload: Buffer }[]; damaged: number } {
  const records: { payload: Buffer }[] = [];
  let damaged = 0;
  const version = bytes.readUInt32LE(V1_MAGIC.length);
  if (version !== 1) checkVersion({ ...LETTERS_FORMAT, version: 1 }, version, path);
  for (let start = V1_MAGIC.length + 4, end = 0; start + 8 < bytes.length; start = end) {
    end = start + 8 + bytes.readUInt32LE(start);
    if (end === start + 8 || end > bytes.length) break;
    const payload = bytes.subarray(start + 8, end);
    if (crc32(payload) === bytes.readUInt32LE(start + 4)) records.push({ payload });
    else if (end < bytes.length) damaged++;
  }
  return { records, damaged };
}

/** A directory's files of encoded letters, which are called bodies here. */
export class LetterFiles {
  constructor(
    private readonly host: Host,
    readonly directory: string,
    private readonly log: Log,
  ) {}

  /** Oldest first. */
  async names(): Promise<string[]> {
    const names = (await this.host.disk.list(this.directory)).filter((name) => FILE_NAME.test(name));
    return names.sort((left, right) => Number.parseInt(left, 10) - Number.parseInt(right, 10));
  }

  async size(name: string): Promise<number | undefined> {
    return (await this.host.disk.stat(this.pathOf(name)))?.size;
  }

  /** A torn end is passed over in silence: it was never reported as stored, or is still being written. */
  async read(name: string): Promise<Buffer[]> {
    const { disk } = this.host;
    const path = this.pathOf(name);
    const bytes = (await disk.read(path)) ?? (await disk.read(this.pathOf(sealedName(name))));
    if (!bytes || bytes.length < V1_MAGIC.length + 4) return [];
    const isVersion1 = V1_MAGIC.compare(bytes, 0, V1_MAGIC.length) === 0;
    const { records, damaged } = isVersion1
      ? scanVersion1(bytes, path)
      : new RecordFile(LETTERS_FORMAT, sealedName(name)).scan(bytes);
    if (damaged > 0) this.log.warn('Damaged dead letters were passed over', { path, damaged });
    return records.map(({ payload }) => payload);
  }

  async sync(name: string): Promise<void> {
    for (const each of new Set([name, sealedName(name)])) await this.host.disk.sync(this.pathOf(each));
  }

  /** Makes an empty, open file, and gives its name. */
  async create(): Promise<string> {
    const { disk, clock } = this.host;
    // Users may delete the directory to discard its letters.
    await disk.makeDirectory(this.directory);
    const order = Number.parseInt((await this.names()).at(-1) ?? '0', 10) + 1;
    const name = newFileName(clock, order, '.open.letters');
    await disk.create(this.pathOf(name), []);
    await disk.sync(this.directory);
    return name;
  }

  /** Gives the file's new size, or undefined if it was sealed or deleted, so that the letters may be lost. */
  async append(name: string, size: number, bodies: readonly Buffer[]): Promise<number | undefined> {
    await unless(['ENOENT'], this.host.disk.write(this.pathOf(name), size, [frame(name, bodies)]));
    return this.size(name);
  }

  /** Needs the lock. The draft is in the lock's folder, so a process that has lost the lock replaces nothing. */
  async filter(name: string, lockFolder: string, keep: (body: Buffer) => boolean): Promise<void> {
    const { disk } = this.host;
    const sealed = sealedName(name);
    if (sealed !== name) await unless(['ENOENT'], disk.rename(this.pathOf(name), this.pathOf(sealed)));
    const kept = (await this.read(sealed)).filter(keep);
    const draft = join(lockFolder, 'draft');
    await disk.remove(draft);
    if (kept.length > 0) return writeAtomically(this.host, this.pathOf(sealed), [frame(sealed, kept)], draft);
    await disk.remove(this.pathOf(sealed));
    await disk.sync(this.directory);
  }

  private pathOf(name: string): string {
    return join(this.directory, name);
  }
}
