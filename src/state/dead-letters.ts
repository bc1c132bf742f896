import { mkdir } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { BridgeError } from '../core/errors.ts';
import type { Log } from '../core/log.ts';
import { type Appender, LetterFiles, stampOf } from './dead-letters/files.ts';
import type { DeadLetter } from './dead-letters/letter.ts';
import { PositionIndex } from './dead-letters/position-index.ts';
import { encodeRecords, type LetterRecord, letterOf, sizeOf } from './dead-letters/records.ts';
import { PRIVATE_DIRECTORY, syncDirectory } from './files.ts';

export type { DeadLetter };

/** A file is read and replaced whole, so it is kept small. */
const FILE_BYTES = 8 * 2 ** 20;
const LOCK_OPTIONS = { stale: 10_000, retries: { retries: 300, minTimeout: 20, maxTimeout: 200 } };

/** The messages that one pipeline has set aside. Several processes may have one directory open. */
export class DeadLetters {
  private readonly files: LetterFiles;
  private readonly maxBytes: number;
  private readonly log: Log;
  private readonly index: PositionIndex = new PositionIndex();
  /** The files in `index`, as they were when they were read. */
  private readonly indexed: Map<number, { stamp: string; bytes: number }> = new Map();
  private appender: Appender | undefined;
  private lastTurn: Promise<unknown> = Promise.resolve();

  private constructor(directory: string, options: { maxBytes: number; log: Log }) {
    this.files = new LetterFiles(directory, options.log);
    this.maxBytes = options.maxBytes;
    this.log = options.log;
  }

  static async open(directory: string, options: { maxBytes: number; log: Log }): Promise<DeadLetters> {
    await makeDirectory(directory);
    return new DeadLetters(directory, options);
  }

  /** Stores all of the letters or none, and resolves once they are on disk. A position is stored only once. */
  async store(letters: readonly DeadLetter[]): Promise<void> {
    if (letters.length === 0) return;
    const records = encodeRecords(letters);
    await this.inTurn(async () => {
      await this.refreshIndex();
      const inCall = new PositionIndex();
      const fresh = records.filter(
        ({ position }) => this.index.filesWith(position).length === 0 && inCall.add(position, 0),
      );
      if (fresh.length === 0) return;
      this.requireRoom(sizeOf(fresh));
      while (!(await this.append(fresh))) await this.closeAppender();
    });
  }

  /** Oldest first. Letters that are stored meanwhile may be left out. */
  async *list(): AsyncIterable<DeadLetter> {
    // A write that raced with `retire`, or with another replica, can leave a letter in two files.
    const listed = new PositionIndex();
    for (const file of await this.files.numbers()) {
      for (const record of await this.files.read(file)) {
        if (listed.add(record.position, 0)) yield letterOf(record);
      }
    }
  }

  /** Takes letters off the disk. Each call rewrites the files that hold them, so pass many at a time. */
  async retire(positions: Iterable<string>): Promise<void> {
    const retired = new Set(positions);
    if (retired.size === 0) return;
    const { lock } = await import('proper-lockfile');
    await this.inTurn(async () => {
      const release = await lock(this.files.directory, {
        ...LOCK_OPTIONS,
        lockfilePath: join(this.files.directory, 'retire.lock'),
        onCompromised: (error) => this.log.warn(`The lock on the dead letters was lost: ${error.message}`),
      });
      try {
        await this.refreshIndex();
        const files = new Set([...retired].flatMap((position) => this.index.filesWith(position)));
        for (const file of files) await this.files.filter(file, (record) => !retired.has(record.position));
      } finally {
        await release();
      }
    });
  }

  close(): Promise<void> {
    return this.inTurn(() => this.closeAppender());
  }

  /** False if another process replaced the file meanwhile. */
  private async append(records: readonly LetterRecord[]): Promise<boolean> {
    const size = sizeOf(records);
    const appender = await this.appenderFor(size);
    const stamp = await appender.append(records).catch(async (error: unknown) => {
      // Nothing may follow a torn record.
      await this.closeAppender();
      await appender.removeIfUnused();
      throw error;
    });
    if (stamp === undefined) return false;
    const { file } = appender;
    this.indexed.set(file, { stamp, bytes: (this.indexed.get(file)?.bytes ?? 0) + size });
    for (const { position } of records) this.index.add(position, file);
    return true;
  }

  private requireRoom(size: number): void {
    const used = [...this.indexed.values()].reduce((sum, { bytes }) => sum + bytes, 0);
    // An empty store takes any call, since nothing could be retired to make room for it.
    if (used === 0 || used + size <= this.maxBytes) return;
    const message = `The dead letters in ${this.files.directory} have reached dead_letters.max_bytes; deliver them with \`dh-bridge dead-letters replay\`, delete their files, or raise the limit`;
    throw new BridgeError('DEAD_LETTERS_FULL', message, { retry: true });
  }

  private async appenderFor(size: number): Promise<Appender> {
    if (this.appender && this.appender.size + size > FILE_BYTES) await this.closeAppender();
    if (this.appender === undefined) {
      // Deleting the directory is a fair way to discard its letters.
      await makeDirectory(this.files.directory);
      this.appender = await this.files.create();
    }
    return this.appender;
  }

  private async closeAppender(): Promise<void> {
    const { appender } = this;
    this.appender = undefined;
    await appender?.close();
  }

  /** Catches up with what other processes, and earlier runs, have done. */
  private async refreshIndex(): Promise<void> {
    const stamps = new Map<number, string>();
    const numbers = await this.files.numbers();
    for (const [at, stats] of (await Promise.all(numbers.map((file) => this.files.stat(file)))).entries()) {
      if (stats) stamps.set(numbers[at], stampOf(stats));
    }
    const changed = [...this.indexed]
      .filter(([file, { stamp }]) => stamps.get(file) !== stamp)
      .map(([file]) => file);
    if (changed.length > 0) this.index.forget(new Set(changed));
    for (const file of changed) this.indexed.delete(file);
    if (this.appender && changed.includes(this.appender.file)) await this.closeAppender();
    for (const [file, stamp] of stamps) {
      if (this.indexed.has(file)) continue;
      const records = await this.files.read(file);
      for (const { position } of records) this.index.add(position, file);
      this.indexed.set(file, { stamp, bytes: sizeOf(records) });
    }
  }

  private inTurn(work: () => Promise<void>): Promise<void> {
    const turn = this.lastTurn.then(work);
    this.lastTurn = turn.catch(() => {});
    return turn;
  }
}

async function makeDirectory(directory: string): Promise<void> {
  const firstMade = await mkdir(directory, { recursive: true, mode: PRIVATE_DIRECTORY });
  if (firstMade === undefined) return;
  for (let made = directory; made.length >= firstMade.length; made = dirname(made))
    await syncDirectory(dirname(made));
}
