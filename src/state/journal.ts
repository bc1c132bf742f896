import { join } from 'node:path';
import { BridgeError, describeError } from '../core/errors.ts';
import type { Log } from '../core/log.ts';
import type { TableHeader } from '../table/header.ts';
import { Rows } from '../table/rows.ts';
import { type Host, hasErrno, NO_ROOM } from './disk.ts';
import { compact, isWorthCompacting } from './journal/compaction.ts';
import { Inbox } from './journal/inbox.ts';
import { Layout, type RowChanges } from './journal/layout.ts';
import { recoverManifest } from './journal/manifest.ts';
import { type JournalEntry, joinEntries } from './journal/restore.ts';
import { JOURNAL_FORMAT } from './journal/segment.ts';
import { Store } from './journal/store.ts';
import { walkEntries } from './journal/walk.ts';
import { Lock } from './lock.ts';
import { Mutex } from './mutex.ts';

export type { JournalEntry };

export interface JournalOptions {
  readonly header: TableHeader;
  /** Infinity keeps everything. */
  readonly retentionMs: number;
  readonly log: Log;
  readonly segmentBytes?: number;
}

const SEGMENT_BYTES: number = 16 * 2 ** 20;

function explained(error: unknown, directory: string): BridgeError {
  if (error instanceof BridgeError) return error;
  const message = `Cannot use the journal in ${directory}: ${describeError(error)}`;
  return new BridgeError('JOURNAL_IO', message, { retry: true, cause: error });
}

function isEmpty({ adds, deletes }: RowChanges): boolean {
  return adds.length + deletes.length === 0;
}

/** The rows that a table got from a broker that forgets them, kept to fill the table again. */
export class Journal {
  private readonly layout: Layout;
  private readonly inbox: Inbox;
  private readonly mutex: Mutex = new Mutex();
  private cleanup: { readonly stop: AbortController; readonly done: Promise<void> } | undefined = undefined;
  /** The last finished sequence number when expiry and compaction last ran. */
  private cleanedThrough: number = -1;
  private readers: number = 0;
  private isClosed: boolean = false;

  private constructor(
    private readonly directory: string,
    private readonly header: TableHeader,
    private readonly lock: Lock,
    private readonly store: Store,
  ) {
    this.layout = new Layout(header);
    this.inbox = new Inbox(store.host, directory);
  }

  /** Throws JOURNAL_LOCKED if a live process has it, and JOURNAL_MISMATCH if its rows do not fit the table. */
  static async open(host: Host, directory: string, options: JournalOptions): Promise<Journal> {
    const { header, retentionMs, log, segmentBytes = SEGMENT_BYTES } = options;
    let lock: Lock | undefined;
    try {
      lock = await Lock.take(host, join(directory, 'data'), JOURNAL_FORMAT);
      const { manifest, isSaved } = await recoverManifest(host, lock.folder, log);
      const checkLayout = (layout: Layout): void => layout.checkRestorable(new Layout(header), directory);
      const store = new Store(host, lock, manifest, { retentionMs, segmentBytes, log, checkLayout });
      const journal = new Journal(directory, header, lock, store);
      await journal.makingRoom(async () => {
        if (!isSaved) await store.save();
        await journal.inbox.moveInto(store);
        await store.inspect();
      });
      await store.expire();
      return journal;
    } catch (error) {
      await lock?.release();
      throw explained(error, directory);
    }
  }

  /** Hands rows to the journal's owner, which takes them in before its next `append` or `read`. */
  static async deliver(
    host: Host,
    directory: string,
    header: TableHeader,
    changes: RowChanges,
  ): Promise<void> {
    try {
      if (!isEmpty(changes)) await new Inbox(host, directory).deliver(new Layout(header), changes);
    } catch (error) {
      throw explained(error, directory);
    }
  }

  get id(): string {
    return this.store.manifest.id;
  }

  get lastSequence(): number {
    return this.store.lastSequence;
  }

  /** Why rows are known to be missing. Damage inside a file shows once it has been read. */
  get loss(): string | undefined {
    const { manifest, options, oldestTime } = this.store;
    const { hole, expiredThrough, expiredAfterMs = 0 } = manifest;
    // The time alone cannot tell a longer retention from a clock that is behind the one that expired the rows.
    const wantsExpired =
      expiredThrough !== undefined && expiredThrough >= oldestTime && options.retentionMs > expiredAfterMs;
    return (
      hole ??
      (wantsExpired ? 'an earlier, shorter restore setting has removed rows from the journal' : undefined)
    );
  }

  /** The journals of other replicas. */
  get siblings(): readonly string[] {
    return this.store.manifest.siblings;
  }

  /** A version vector, which `promote` sets. */
  get versions(): Readonly<Record<string, number>> {
    return this.store.manifest.versions ?? {};
  }

  /** Whether it has never had rows, with those in the inbox. */
  async isEmpty(): Promise<boolean> {
    await this.exclusively(() => this.makingRoom(() => this.inbox.moveInto(this.store)));
    return this.lastSequence === 0;
  }

  /** Throws JOURNAL_LOST if another process has taken the journal. */
  checkLock(): Promise<void> {
    return this.isClosed ? Promise.resolve() : this.lock.check();
  }

  /** Accepts that rows are missing here, and that these siblings will not come back. */
  forgetLosses(abandoned: readonly string[]): Promise<void> {
    const without = (siblings: readonly string[]): string[] =>
      siblings.filter((id) => !abandoned.includes(id));
    return this.exclusively(() =>
      this.store.update(({ siblings }) => ({ hole: undefined, siblings: without(siblings) })),
    );
  }

  /** Records that rows are missing. A later reason does not replace the first. */
  markLoss(reason: string): Promise<void> {
    return this.exclusively(() => this.store.markLoss(reason));
  }

  noteSiblings(ids: Iterable<string>): Promise<void> {
    const noted = [...ids].filter((id) => id !== this.id);
    return this.exclusively(async () => {
      const siblings = [...new Set([...this.siblings, ...noted])];
      if (siblings.length > this.siblings.length) await this.store.update(() => ({ siblings }));
    });
  }

  /** Stores the versions and clears the siblings, in one atomic step. */
  promote(versions: Readonly<Record<string, number>>): Promise<void> {
    return this.exclusively(() => this.store.update(() => ({ versions: { ...versions }, siblings: [] })));
  }

  /** On disk when it resolves. After JOURNAL_LOST, close the journal and open it again. */
  async append(changes: RowChanges): Promise<number> {
    const payload = isEmpty(changes) ? undefined : this.layout.encode(changes);
    return this.exclusively(async () => {
      if (!payload) return this.lastSequence;
      const sequence = await this.makingRoom(async () => {
        await this.inbox.moveInto(this.store);
        return this.store.append(this.layout, payload);
      });
      this.startCleanup();
      return sequence;
    });
  }

  /**
   * Replaces all rows, those in the inbox too, and clears `loss`. Until one atomic step at the end, the old rows
   * stay. Other changes wait meanwhile, so `rows` must not use the journal. An error from `rows` is thrown as it is.
   */
  async replaceAll(rows: AsyncIterable<Rows>): Promise<void> {
    const { layout } = this;
    let rowsFailure: { error: unknown } | undefined;
    async function* payloads(): AsyncGenerator<Buffer> {
      try {
        for await (const adds of rows)
          if (adds.length > 0) yield layout.encode({ adds, deletes: new Rows([]) });
      } catch (error) {
        rowsFailure = { error };
        throw error;
      }
    }
    await this.exclusively(async () => {
      await this.stopCleanup();
      const discarded = await this.inbox.waiting();
      await this.store.replaceAll(layout, payloads(), {
        discarded,
        hole: undefined,
        expiredThrough: undefined,
      });
      await this.inbox.remove(discarded);
    }).catch((error: unknown) => Promise.reject(rowsFailure ? rowsFailure.error : error));
  }

  /** Removes the rows that are past the retention, which also frees a full disk. Cheap when there are none. */
  expire(): Promise<void> {
    return this.exclusively(() => this.expireIfIdle());
  }

  /**
   * Gives the entries in order and in the table's present columns, each valid until the next is asked for.
   * Finish an interrupted read before appending.
   */
  async *read(afterSequence: number): AsyncGenerator<JournalEntry> {
    this.readers++;
    try {
      await this.stopCleanup();
      await this.exclusively(() => this.inbox.moveInto(this.store));
      yield* joinEntries(walkEntries(this.store, this.store.segments, afterSequence), this.header);
    } catch (error) {
      throw explained(error, this.directory);
    } finally {
      this.readers--;
    }
  }

  /** Resolves when no compaction or expiry is under way. */
  async cleanupDone(): Promise<void> {
    await this.cleanup?.done;
  }

  /** Never rejects, since everything that was appended is on disk already. */
  async close(): Promise<void> {
    if (this.isClosed) return;
    this.isClosed = true;
    await this.mutex.run(async () => {});
    await this.stopCleanup();
    const warn = (error: unknown): void => this.warn('Could not close the journal cleanly', error);
    await this.store.finish().catch(warn);
    await this.lock.release().catch(warn);
  }

  /** A read or a compaction needs its segments to stay. */
  private async expireIfIdle(): Promise<void> {
    if (this.readers === 0 && !this.cleanup) await this.store.expire();
  }

  /** On a full disk, removes expired rows and tries once more. */
  private makingRoom<T>(task: () => Promise<T>): Promise<T> {
    return task().catch((error: unknown) =>
      hasErrno(error, NO_ROOM) ? this.expireIfIdle().then(task) : Promise.reject(error),
    );
  }

  /** Only appends start this, because compaction drops deletes that a half-restored table would still need. */
  private startCleanup(): void {
    const { store } = this;
    if (this.cleanup || this.readers > 0 || this.cleanedThrough === store.manifest.lastSequence) return;
    this.cleanedThrough = store.manifest.lastSequence;
    const stop = new AbortController();
    const clean = async (): Promise<void> => {
      try {
        await store.expire();
        if (this.header.kind === 'keyed' && isWorthCompacting(store))
          await compact(store, this.layout, stop.signal);
      } catch (error) {
        if (!stop.signal.aborted) this.warn('Could not remove old rows from the journal', error);
      }
      this.cleanup = undefined;
    };
    this.cleanup = { stop, done: clean() };
  }

  private stopCleanup(): Promise<void> {
    this.cleanup?.stop.abort();
    return this.cleanupDone();
  }

  private warn(message: string, error: unknown): void {
    this.store.options.log.warn(message, { reason: describeError(error) });
  }

  private exclusively<T>(task: () => Promise<T>): Promise<T> {
    if (this.isClosed) return Promise.reject(explained(new Error('it is closed'), this.directory));
    return this.mutex.run(task).catch(async (error) => {
      // A lost lock shows as a missing file, and is the better explanation.
      await this.lock.check();
      throw explained(error, this.directory);
    });
  }
}
