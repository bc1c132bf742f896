import { basename, join } from 'node:path';
import { type Disk, type Host, sizeOf } from '../disk.ts';
import { HEAD_BYTES, newFileName, RecordFile, type StoredFormat, type StoredRecord } from '../records.ts';
import type { Layout } from './layout.ts';

/** A file of records: first its layout, then entries. */
export interface Segment {
  readonly name: string;
  /** What follows these is not part of the journal. */
  readonly bytes: number;
  readonly lastSequence: number;
  readonly lastTime: number;
  readonly isCompacted?: boolean;
}

export interface SegmentContent {
  /** Undefined if the file is missing, or too damaged to say. */
  readonly layoutText: string | undefined;
  readonly entries: readonly StoredRecord[];
  /** Where the last intact record ends. */
  readonly end: number;
  readonly fileBytes: number;
  /** Whether there is damage before `end`. */
  readonly isDamaged: boolean;
}

export const JOURNAL_FORMAT: StoredFormat = { name: 'journal', code: 'JOURNAL', version: 1 };
export const SEGMENT_SUFFIX: string = '.segment';
const LAYOUT_SEQUENCE: number = -1;

export function newSegmentFile({ clock }: Host, order: number): RecordFile {
  return new RecordFile(JOURNAL_FORMAT, newFileName(clock, order, SEGMENT_SUFFIX));
}

export function frameLayout(file: RecordFile, layout: Layout): Buffer[] {
  // The padding keeps the Arrow buffers after it aligned.
  const payload = Buffer.alloc(8 * Math.ceil(Buffer.byteLength(layout.text) / 8), ' ');
  payload.write(layout.text);
  return file.frame({ sequence: LAYOUT_SEQUENCE, time: 0, payload });
}

export async function readSegment(disk: Disk, path: string, maxBytes?: number): Promise<SegmentContent> {
  const bytes = (await disk.read(path, maxBytes)) ?? Buffer.alloc(0);
  const { records, end, damaged } = new RecordFile(JOURNAL_FORMAT, basename(path)).scan(bytes);
  const hasLayout = records[0]?.sequence === LAYOUT_SEQUENCE;
  return {
    layoutText: hasLayout ? records[0].payload.toString().trimEnd() : undefined,
    entries: hasLayout ? records.slice(1) : records,
    end,
    fileBytes: bytes.length,
    isDamaged: damaged > 0 || !hasLayout,
  };
}

/** Reads only the first record. Undefined if that is damaged. */
export async function readLayoutText(disk: Disk, path: string): Promise<string | undefined> {
  const head = await disk.read(path, HEAD_BYTES);
  const end = head && new RecordFile(JOURNAL_FORMAT, basename(path)).recordEnd(head, 0);
  return end ? (await readSegment(disk, path, end)).layoutText : undefined;
}

export class SegmentWriter {
  firstTime: number | undefined = undefined;

  private constructor(
    private readonly disk: Disk,
    private readonly path: string,
    private readonly file: RecordFile,
    /** What has been written so far. */
    public segment: Segment,
  ) {}

  static async create(host: Host, folder: string, sequence: number, layout: Layout): Promise<SegmentWriter> {
    const file = newSegmentFile(host, sequence);
    const path = join(folder, file.name);
    const pieces = frameLayout(file, layout);
    await host.disk.create(path, pieces).catch(async (error: unknown) => {
      await host.disk.remove(path);
      throw error;
    });
    const segment = { name: file.name, bytes: sizeOf(pieces), lastSequence: 0, lastTime: 0 };
    return new SegmentWriter(host.disk, path, file, segment);
  }

  /** Synced on return. After a failure, the next entry takes the place of this one. */
  async append(entry: StoredRecord): Promise<void> {
    const { name, bytes } = this.segment;
    const pieces = this.file.frame(entry);
    await this.disk.write(this.path, bytes, pieces);
    this.segment = {
      name,
      bytes: bytes + sizeOf(pieces),
      lastSequence: entry.sequence,
      lastTime: entry.time,
    };
    this.firstTime ??= entry.time;
  }
}
