import { join } from 'node:path';
import type { Log } from '../../core/log.ts';
import { type Host, hasErrno, NO_ROOM, unless } from '../disk.ts';
import type { Lock } from '../lock.ts';
import { Mutex } from '../mutex.ts';
import type { StoredRecord } from '../records.ts';
import { Layout } from './layout.ts';
import {
  damageIn,
  isTombstone,
  type Manifest,
  tombstoneOf,
  withoutExpired,
  writeManifest,
} from './manifest.ts';
import { readLayoutText, readSegment, type Segment, SegmentWriter } from './segment.ts';

export interface StoreOptions {
  /** Infinity keeps everything. */
  readonly retentionMs: number;
  readonly segmentBytes: number;
  readonly log: Log;
  /** Throws if rows of a layout that is met do not fit the table. */
  checkLayout(layout: Layout): void;
}

export interface StoredEntries {
  readonly layout: Layout;
  readonly entries: readonly StoredRecord[];
}

/** Rows leave the disk in steps of this share of the retention. */
const RETENTION_STEPS: number = 16;

/** The segments of a locked journal. It knows nothing of rows. Its changes take place one at a time. */
export class Store {
  private readonly layouts: Map<string, Layout> = new Map();
  private readonly mutex: Mutex = new Mutex();
  private writer: SegmentWriter | undefined = undefined;

  constructor(
    readonly host: Host,
    private readonly lock: Lock,
    public manifest: Manifest,
    readonly options: StoreOptions,
  ) {}

  /** With the one being written, as far as it has got. */
  get segments(): readonly Segment[] {
    const { manifest, writer } = this;
    const hasEntries = writer?.firstTime !== undefined && manifest.unfinished.length > 0;
    return hasEntries ? [...manifest.segments, writer.segment] : manifest.segments;
  }

  get lastSequence(): number {
    return Math.max(this.manifest.lastSequence, this.writer?.segment.lastSequence ?? 0);
  }

  /** Entries from before this time are past the retention. */
  get oldestTime(): number {
    return this.host.clock.now() - this.options.retentionMs;
  }

  /** Entries of one period may leave the disk together. */
  periodOf(time: number): number {
    return Math.floor(time / (this.options.retentionMs / RETENTION_STEPS));
  }

  append(layout: Layout, payload: Buffer): Promise<number> {
    return this.mutex.run(async () => {
      const entry = this.nextEntry(payload);
      const writer = await this.writerFor(layout, entry);
      await writer.append(entry);
      await this.lock.check();
      return entry.sequence;
    });
  }

  /** Adds an entry from the inbox, and notes that in the same atomic step. */
  adopt(inboxName: string, layout: Layout, payload: Buffer): Promise<void> {
    return this.mutex.run(async () => {
      await this.finishWriter();
      const entry = this.nextEntry(payload);
      const writer = await this.createSegment(entry.sequence, layout);
      await this.discardingIfFull([writer], async () => {
        await writer.append(entry);
        const segments = [...this.manifest.segments, writer.segment];
        await this.commit({ segments, lastSequence: entry.sequence, adopted: inboxName });
      });
    });
  }

  /** Writes the entries to new segments, which then take the place of all others in one atomic step. */
  replaceAll(layout: Layout, payloads: AsyncIterable<Buffer>, notes: Partial<Manifest>): Promise<void> {
    return this.mutex.run(async () => {
      const writers: SegmentWriter[] = [];
      let { lastSequence } = this;
      try {
        for await (const payload of payloads) {
          const entry = { ...this.nextEntry(payload), sequence: ++lastSequence };
          if (!this.hasRoom(writers.at(-1), entry))
            writers.push(await this.createSegment(entry.sequence, layout));
          await writers[writers.length - 1].append(entry);
        }
      } catch (error) {
        for (const { segment } of writers) await this.discard(segment);
        throw error;
      }
      const old = [...this.manifest.segments, ...(this.writer ? [this.writer.segment] : [])];
      const segments = writers.map(({ segment }) => ({ ...segment, isCompacted: true }));
      await this.discardingIfFull(writers, () =>
        this.commit({ ...notes, segments, unfinished: [], lastSequence }),
      );
      this.writer = undefined;
      for (const segment of old) await this.discard(segment);
    });
  }

  /** The segment is not part of the journal until `replace` makes it so. */
  createSegment(firstSequence: number, layout: Layout): Promise<SegmentWriter> {
    return SegmentWriter.create(this.host, this.lock.folder, firstSequence, layout);
  }

  /** Swaps a run of finished segments for others in one atomic step. */
  async replace(old: readonly Segment[], fresh: readonly Segment[]): Promise<void> {
    await this.update(({ segments }) => ({
      segments: segments.toSpliced(segments.indexOf(old[0]), old.length, ...fresh),
    }));
    for (const segment of old) await this.discard(segment);
  }

  async markCompacted(segment: Segment): Promise<void> {
    if (segment.isCompacted) return;
    await this.update(({ segments }) => ({
      segments: segments.with(segments.indexOf(segment), { ...segment, isCompacted: true }),
    }));
  }

  discard({ name }: Pick<Segment, 'name'>): Promise<void> {
    return this.host.disk.remove(this.pathOf(name));
  }

  update(change: (manifest: Manifest) => Partial<Manifest>): Promise<void> {
    return this.mutex.run(() => this.commit(change(this.manifest)));
  }

  async markLoss(reason: string): Promise<void> {
    if (this.manifest.hole === undefined) await this.update(({ hole }) => ({ hole: hole ?? reason }));
  }

  /** The intact entries of a segment. Any damage is marked as a loss. */
  async read(segment: Segment): Promise<StoredEntries | undefined> {
    const path = this.pathOf(segment.name);
    const { layoutText, entries, end, isDamaged } = await readSegment(this.host.disk, path, segment.bytes);
    if (isDamaged || end < segment.bytes) await this.reportDamage(segment);
    return layoutText === undefined ? undefined : { layout: this.parseLayout(layoutText), entries };
  }

  /** Cheap, and notices a file that is missing or cut short. */
  async layoutOf(segment: Segment): Promise<Layout | undefined> {
    const layoutText = await readLayoutText(this.host.disk, this.pathOf(segment.name));
    const fileBytes = (await this.host.disk.stat(this.pathOf(segment.name)))?.size ?? 0;
    if (layoutText === undefined || fileBytes < segment.bytes) await this.reportDamage(segment);
    return layoutText === undefined ? undefined : this.parseLayout(layoutText);
  }

  /** Checks the length and the layout of each segment, without reading its rows. */
  async inspect(): Promise<void> {
    for (const segment of this.segments)
      if (segment.lastTime >= this.oldestTime) await this.layoutOf(segment);
  }

  /** Removes the oldest segments that are wholly past the retention, even when the disk is full. */
  expire(): Promise<void> {
    return this.mutex.run(async () => {
      const { disk } = this.host;
      const before = this.manifest;
      for (const segment of this.segments) {
        if (segment.lastTime >= this.oldestTime) break;
        const tombstone = tombstoneOf(segment);
        await unless(['ENOENT'], disk.rename(this.pathOf(segment.name), this.pathOf(tombstone)));
        this.manifest = withoutExpired(this.manifest, tombstone, this.options.retentionMs);
        if (segment === this.writer?.segment) this.writer = undefined;
        await disk.sync(this.lock.folder);
        await unless(['ENOENT'], disk.truncate(this.pathOf(tombstone)));
      }
      if (this.manifest !== before) await unless(NO_ROOM, this.save());
    });
  }

  /** Writes a manifest that was changed only in memory, and removes the tombstones that stood in for it. */
  async save(): Promise<void> {
    await this.commit({});
    for (const name of await this.host.disk.list(this.lock.folder))
      if (isTombstone(name)) await this.discard({ name });
  }

  finish(): Promise<void> {
    return this.mutex.run(() => this.finishWriter());
  }

  private async reportDamage({ name }: Segment): Promise<void> {
    // Every file seems to be missing once the lock is lost.
    await this.lock.check();
    if (!this.segments.some((segment) => segment.name === name))
      throw new Error('its rows were replaced while they were being read');
    this.options.log.error('A file of the journal is missing or damaged, so some rows cannot be restored', {
      file: name,
    });
    await this.markLoss(damageIn(name));
  }

  private parseLayout(text: string): Layout {
    const known = this.layouts.get(text);
    if (known) return known;
    const layout = Layout.parse(text);
    this.options.checkLayout(layout);
    this.layouts.set(text, layout);
    return layout;
  }

  private nextEntry(payload: Buffer): StoredRecord {
    // Times never fall, so that entries expire in order even if the clock is set back.
    const lastTime = Math.max(
      this.writer?.segment.lastTime ?? 0,
      this.manifest.segments.at(-1)?.lastTime ?? 0,
    );
    return { sequence: this.lastSequence + 1, time: Math.max(this.host.clock.now(), lastTime), payload };
  }

  private hasRoom(writer: SegmentWriter | undefined, { time }: StoredRecord): boolean {
    if (!writer || writer.segment.bytes >= this.options.segmentBytes) return false;
    return this.periodOf(writer.firstTime ?? time) === this.periodOf(time);
  }

  /** Retries on a full disk must not pile up files. After any other failure, the manifest may name them. */
  private async discardingIfFull(
    writers: readonly SegmentWriter[],
    task: () => Promise<void>,
  ): Promise<void> {
    try {
      await task();
    } catch (error) {
      if (hasErrno(error, NO_ROOM)) for (const { segment } of writers) await this.discard(segment);
      throw error;
    }
  }

  private async writerFor(layout: Layout, entry: StoredRecord): Promise<SegmentWriter> {
    if (this.writer && this.hasRoom(this.writer, entry)) return this.writer;
    await this.finishWriter();
    const writer = await this.createSegment(entry.sequence, layout);
    await this.discardingIfFull([writer], () => this.commit({ unfinished: [writer.segment.name] }));
    this.writer = writer;
    return writer;
  }

  private async finishWriter(): Promise<void> {
    if (!this.writer) return;
    await this.commit({ segments: this.segments, unfinished: [], lastSequence: this.lastSequence });
    this.writer = undefined;
  }

  private async commit(change: Partial<Manifest>): Promise<void> {
    const manifest = { ...this.manifest, ...change };
    await writeManifest(this.host, this.lock.folder, manifest);
    this.manifest = manifest;
  }

  private pathOf(name: string): string {
    return join(this.lock.folder, name);
  }
}
