import { join } from 'node:path';
import type { Log } from '../../core/log.ts';
import type { Host } from '../disk.ts';
import type { Lock } from '../lock.ts';
import { Mutex } from '../mutex.ts';
import type { StoredRecord } from '../records.ts';
import { Layout } from './layout.ts';
import { damageIn, type Manifest, writeManifest } from './manifest.ts';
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
    const { segments, unfinished } = this.manifest;
    return this.writer && unfinished.length > 0 ? [...segments, this.writer.segment] : segments;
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
      await writer.append(entry);
      const segments = [...this.manifest.segments, writer.segment];
      await this.commit({ segments, lastSequence: entry.sequence, adopted: inboxName });
    });
  }

  /** The segment is not part of the journal until `replace` makes it so. */
  createSegment(firstSequence: number, layout: Layout): Promise<SegmentWriter> {
    return SegmentWriter.create(this.host, this.lock.folder, firstSequence, layout);
  }

  /** Swaps a run of finished segments for others in one atomic step. */
  async replace(
    old: readonly Segment[],
    fresh: readonly Segment[],
    notes: Partial<Manifest> = {},
  ): Promise<void> {
    await this.update(({ segments }) => ({
      ...notes,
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

  discard({ name }: Segment): Promise<void> {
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

  /** Removes the oldest segments that are wholly past the retention. */
  async expire(): Promise<void> {
    const { segments } = this.manifest;
    const firstKept = segments.findIndex(({ lastTime }) => lastTime >= this.oldestTime);
    const expired = firstKept < 0 ? segments : segments.slice(0, firstKept);
    const newest = expired.at(-1);
    if (newest) await this.replace(expired, [], { expiredThrough: newest.lastTime });
  }

  finish(): Promise<void> {
    return this.mutex.run(() => this.finishWriter());
  }

  private async reportDamage({ name }: Segment): Promise<void> {
    // Every file seems to be missing once the lock is lost.
    await this.lock.check();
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

  private async writerFor(layout: Layout, { sequence, time }: StoredRecord): Promise<SegmentWriter> {
    if (this.writer) {
      const { segment, firstTime = time } = this.writer;
      const hasRoom =
        segment.bytes < this.options.segmentBytes && this.periodOf(firstTime) === this.periodOf(time);
      if (hasRoom) return this.writer;
    }
    await this.finishWriter();
    const writer = await this.createSegment(sequence, layout);
    await this.commit({ unfinished: [writer.segment.name] });
    this.writer = writer;
    return writer;
  }

  private async finishWriter(): Promise<void> {
    const { writer, lastSequence, manifest } = this;
    if (!writer) return;
    const isEmpty = writer.firstTime === undefined;
    await this.commit({
      segments: isEmpty ? manifest.segments : this.segments,
      unfinished: [],
      lastSequence,
    });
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
