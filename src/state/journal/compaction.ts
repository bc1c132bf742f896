import { Rows } from '../../table/rows.ts';
import { LatestEntries } from './latest-entries.ts';
import type { Layout } from './layout.ts';
import type { Segment, SegmentWriter } from './segment.ts';
import type { Store } from './store.ts';
import { type DecodedEntry, walkEntries } from './walk.ts';

const ENTRY_BYTES: number = 4 * 2 ** 20;
const MAX_FRESH_SEGMENTS: number = 64;

/** True once as much was written as the last compaction kept, which bounds both the waste and the rewriting. */
export function isWorthCompacting({ manifest, options }: Store): boolean {
  const bytesOf = (segments: readonly Segment[]): number =>
    segments.reduce((sum, { bytes }) => sum + bytes, 0);
  const fresh = manifest.segments.filter((segment) => !segment.isCompacted);
  const keptBytes = bytesOf(manifest.segments) - bytesOf(fresh);
  return bytesOf(fresh) >= Math.max(keptBytes, options.segmentBytes) || fresh.length >= MAX_FRESH_SEGMENTS;
}

/** One step: the surviving rows of a run of segments, on their way into one new segment of the same layout. */
class Rewrite {
  readonly sources: Segment[] = [];
  private readonly adds: Rows;
  private readonly deletes: Rows;
  private writer: SegmentWriter | undefined = undefined;
  private last: { sequence: number; time: number } = { sequence: 0, time: 0 };

  constructor(
    private readonly store: Store,
    private readonly layout: Layout,
  ) {
    this.adds = new Rows(layout.columns);
    this.deletes = new Rows(layout.keyColumns);
  }

  /** Whether the next segment belongs in this step. Rows of different periods stay apart, to expire apart. */
  accepts(segment: Segment, layout: Layout | undefined): boolean {
    const bytes = (this.writer?.segment.bytes ?? 0) + this.adds.byteLength;
    const period = this.store.periodOf(this.sources[0].lastTime);
    return (
      layout === this.layout &&
      bytes < this.store.options.segmentBytes &&
      period === this.store.periodOf(segment.lastTime)
    );
  }

  async add(entry: DecodedEntry, addRows: Int32Array, deleteRows: Int32Array): Promise<void> {
    if (addRows.length + deleteRows.length === 0) return;
    if (this.store.periodOf(entry.time) !== this.store.periodOf(this.last.time)) await this.flush();
    this.adds.appendRows(entry.adds, addRows);
    this.deletes.appendRows(entry.deletes, deleteRows);
    this.last = { sequence: entry.sequence, time: entry.time };
    if (this.adds.byteLength + this.deletes.byteLength >= ENTRY_BYTES) await this.flush();
  }

  async commit(): Promise<void> {
    await this.flush();
    const { writer } = this;
    // From here on the manifest may name the file, so it must not be discarded.
    this.writer = undefined;
    await this.store.replace(this.sources, writer ? [{ ...writer.segment, isCompacted: true }] : []);
  }

  async abandon(): Promise<void> {
    if (this.writer) await this.store.discard(this.writer.segment);
  }

  private async flush(): Promise<void> {
    const { adds, deletes } = this;
    if (adds.length + deletes.length === 0) return;
    this.writer ??= await this.store.createSegment(this.last.sequence, this.layout);
    await this.writer.append({ ...this.last, payload: this.layout.encode({ adds, deletes }) });
    adds.clear();
    deletes.clear();
  }
}

/**
 * Drops the rows that later entries replaced or deleted. Each step is atomic and leaves a whole journal: steps go
 * from old to new, so a delete is dropped only when its key's rows are gone. Rows keep their own columns.
 */
export async function compact(store: Store, table: Layout, signal: AbortSignal): Promise<void> {
  const { segments } = store.manifest;
  const latest = new LatestEntries(table);
  for await (const entry of walkEntries(store, segments)) {
    signal.throwIfAborted();
    if (entry.layout.keys.length > 0) latest.record(entry);
  }
  // History from before the table had keys is left alone, so the deletes that apply to it must stay.
  let keepsDeletes = false;
  let step: Rewrite | undefined;
  try {
    for (const segment of segments) {
      const layout = await store.layoutOf(segment);
      if (step && !step.accepts(segment, layout)) {
        await step.commit();
        step = undefined;
      }
      if (!layout || layout.keys.length === 0) {
        keepsDeletes ||= layout !== undefined;
        await store.markCompacted(segment);
        continue;
      }
      step ??= new Rewrite(store, layout);
      step.sources.push(segment);
      for await (const entry of walkEntries(store, [segment])) {
        signal.throwIfAborted();
        const deleteRows = keepsDeletes ? latest.rowsHeldBy(entry.deletes, undefined) : new Int32Array(0);
        await step.add(entry, latest.rowsHeldBy(entry.adds, entry.sequence), deleteRows);
      }
    }
    await step?.commit();
  } finally {
    await step?.abandon();
  }
}
