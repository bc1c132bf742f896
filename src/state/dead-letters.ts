import { join } from 'node:path';
import { BridgeError, hasCode } from '../core/errors.ts';
import type { Log } from '../core/log.ts';
import { retry } from '../core/retry.ts';
import { LETTERS_FORMAT, LetterFiles } from './dead-letters/files.ts';
import { type DeadLetter, encodeLetters, readLetter, readPosition } from './dead-letters/letter.ts';
import { PositionRanges } from './dead-letters/position-ranges.ts';
import { type Host, sizeOf } from './disk.ts';
import { Lock } from './lock.ts';
import { Mutex } from './mutex.ts';
import { HEAD_BYTES } from './records.ts';

export type { DeadLetter };

export interface DeadLettersOptions {
  readonly maxBytes: number;
  readonly log: Log;
}

interface IndexedFile {
  readonly name: string;
  size: number;
  readonly ranges: PositionRanges;
}

/** Encoded letters by their positions. */
type Bodies = Map<string, Buffer>;

/** A file is read and replaced whole, so it is kept small. */
const FILE_BYTES: number = 8 * 2 ** 20;
const LOCK_TIMEOUT_MS: number = 60_000;

/** Of several letters with one position, the first stays. */
function byPosition(encoded: readonly Buffer[], positionOf: (body: Buffer, index: number) => string): Bodies {
  const bodies: Bodies = new Map();
  for (const [index, body] of encoded.entries()) {
    const position = positionOf(body, index);
    if (!bodies.has(position)) bodies.set(position, body);
  }
  return bodies;
}

/** The messages that one pipeline has set aside. Several processes may have one directory open. */
export class DeadLetters {
  private readonly mutex: Mutex = new Mutex();
  private index: Map<string, IndexedFile> = new Map();
  /** The file that this process appends to. */
  private own: IndexedFile | undefined = undefined;

  private constructor(
    private readonly host: Host,
    private readonly files: LetterFiles,
    private readonly maxBytes: number,
  ) {}

  static async open(host: Host, directory: string, options: DeadLettersOptions): Promise<DeadLetters> {
    await host.disk.makeDirectory(directory);
    return new DeadLetters(host, new LetterFiles(host, directory, options.log), options.maxBytes);
  }

  /** Resolves once the letters are on disk. A position is stored only once. */
  async store(letters: readonly DeadLetter[]): Promise<void> {
    if (letters.length === 0) return;
    const bodies = byPosition(encodeLetters(letters), (_, index) => letters[index].position);
    const ranges = new PositionRanges(bodies.keys());
    await this.mutex.run(async () => {
      await this.refreshIndex();
      const overlapping = [...this.index.values()].filter((file) => ranges.overlaps(file.ranges));
      // A letter counts as stored only if no rewrite is dropping it, and if a writer that died has not left it unsynced.
      for (const { name } of overlapping)
        await this.withLock(() => this.dropStored(bodies, name).then(() => this.files.sync(name)));
      if (bodies.size > 0) await this.append([...bodies.values()], ranges);
    });
  }

  /** Oldest first. Letters that are stored meanwhile may be left out. */
  async *list(): AsyncIterable<DeadLetter> {
    const listed = new Map<string, PositionRanges>();
    for (const name of await this.files.names()) {
      const bodies = byPosition(await this.files.read(name), readPosition);
      const ranges = new PositionRanges(bodies.keys());
      // A write that raced with `retire`, or with another replica, can leave a letter in two files.
      for (const [earlier, earlierRanges] of listed)
        if (ranges.overlaps(earlierRanges)) await this.dropStored(bodies, earlier);
      listed.set(name, ranges);
      for (const body of bodies.values()) yield readLetter(body);
    }
  }

  /** Removes the letters that match, one file at a time. `matches` may be asked twice about a letter. */
  retire(matches: (letter: DeadLetter) => boolean): Promise<void> {
    const keep = (body: Buffer): boolean => !matches(readLetter(body));
    return this.mutex.run(async () => {
      for (const name of await this.files.names()) {
        if ((await this.files.read(name)).every(keep)) continue;
        await this.withLock((lock) => this.files.filter(name, lock.folder, keep));
      }
    });
  }

  /** Waits for the calls that are under way. */
  close(): Promise<void> {
    return this.mutex.run(async () => {});
  }

  private async dropStored(bodies: Bodies, name: string): Promise<void> {
    for (const body of await this.files.read(name)) bodies.delete(readPosition(body));
  }

  private async append(encoded: readonly Buffer[], ranges: PositionRanges): Promise<void> {
    const bytes = sizeOf(encoded) + encoded.length * HEAD_BYTES;
    this.requireRoom(bytes);
    if (this.own && this.own.size > 0 && this.own.size + bytes > FILE_BYTES) this.own = undefined;
    for (; ; this.own = undefined) {
      this.own ??= { name: await this.files.create(), size: 0, ranges: new PositionRanges() };
      this.index.set(this.own.name, this.own);
      const size = await this.files.append(this.own.name, this.own.size, encoded);
      if (size === undefined) continue;
      this.own.size = size;
      this.own.ranges.merge(ranges);
      return;
    }
  }

  private requireRoom(bytes: number): void {
    const used = [...this.index.values()].reduce((sum, { size }) => sum + size, 0);
    // An empty store takes any call, since nothing could be retired to make room for it.
    if (used === 0 || used + bytes <= this.maxBytes) return;
    const message = `The dead letters in ${this.files.directory} have reached dead_letters.max_bytes; deliver them with \`dh-bridge dead-letters replay\`, delete their files, or raise the limit`;
    throw new BridgeError('DEAD_LETTERS_FULL', message, { retry: true });
  }

  /** Catches up with what other processes, and earlier runs, have done. */
  private async refreshIndex(): Promise<void> {
    const names = await this.files.names();
    const sizes = await Promise.all(names.map((name) => this.files.size(name)));
    const index = new Map<string, IndexedFile>();
    for (const [at, name] of names.entries()) {
      const size = sizes[at] ?? 0;
      let file = this.index.get(name);
      if (file?.size !== size)
        file = {
          name,
          size,
          ranges: new PositionRanges((await this.files.read(name)).map(readPosition)),
        };
      index.set(name, file);
    }
    this.index = index;
    // It was sealed or deleted, or a failed write has left a torn record, which nothing may follow.
    if (this.own && index.get(this.own.name) !== this.own) this.own = undefined;
  }

  private async withLock(task: (lock: Lock) => Promise<void>): Promise<void> {
    const lock = await retry(() => Lock.take(this.host, join(this.files.directory, 'lock'), LETTERS_FORMAT), {
      clock: this.host.clock,
      timeoutMs: LOCK_TIMEOUT_MS,
      onFailure(error: unknown): void {
        if (!hasCode(error, 'DEAD_LETTERS_LOCKED')) throw error;
      },
    });
    // A lost lock shows as a missing file, and is the better explanation.
    await task(lock)
      .finally(() => lock.check())
      .finally(() => lock.release());
  }
}
