// Only the process that made a file appends to it, and only while the file's name ends in `.open.letters`.
// To take letters out, a process first seals the file by renaming it to `.letters`, and then reads it.
// The appender looks for the open name after each write. If it is there, the sealer will see those letters.
// If it is gone, the appender writes them again to a new file, so a letter can be in two files.
import { join } from 'node:path';
import { crc32 } from 'node:zlib';
import type { Log } from '../../core/log.ts';
import { type Host, unless, writeAtomically } from '../disk.ts';
import { newFileName, RecordFile, type StoredFormat } from '../records.ts';

export const LETTERS_FORMAT: StoredFormat = { name: 'dead-letter store', code: 'DEAD_LETTERS', version: 2 };

const FILE_NAME: RegExp = /^\d+(-[0-9a-f]+)?(\.open)?\.letters$/;
const VERSION_1_NAME: RegExp = /^\d+\.letters$/;
const VERSION_1_HEADER_BYTES: number = 12;

function sealedName(name: string): string {
  return name.replace('.open.', '.');
}

function recordFile(name: string): RecordFile {
  return new RecordFile(LETTERS_FORMAT, sealedName(name));
}

/** Format 1 is a header, and then for each letter its length, its CRC-32 and its body. */
function scanVersion1(bytes: Buffer): { records: { payload: Buffer }[]; damaged: number } {
  const records: { payload: Buffer }[] = [];
  let damaged = 0;
  for (let start = VERSION_1_HEADER_BYTES, end = 0; start + 8 < bytes.length; start = end) {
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
    if (!bytes) return [];
    const scan = recordFile(name).scan(bytes);
    // A file of format 1 keeps its name when it is rewritten in the present format.
    const { records, damaged } = scan.end === 0 && VERSION_1_NAME.test(name) ? scanVersion1(bytes) : scan;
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
    await unless(
      ['ENOENT'],
      this.host.disk.write(this.pathOf(name), size, [recordFile(name).frameAll(bodies)]),
    );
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
    if (kept.length > 0)
      return writeAtomically(this.host, this.pathOf(sealed), [recordFile(sealed).frameAll(kept)], draft);
    await disk.remove(this.pathOf(sealed));
    await disk.sync(this.directory);
  }

  private pathOf(name: string): string {
    return join(this.directory, name);
  }
}
