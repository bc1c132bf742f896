import { randomUUID } from 'node:crypto';
import { type FileHandle, open, readFile } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { PRIVATE_FILE, unless } from '../files.ts';
import type { Layout } from './layout.ts';
import { frameRecord, HEAD_BYTES, type JournalRecord, recordEnd, scanRecords } from './records.ts';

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
  readonly entries: readonly JournalRecord[];
  readonly soundBytes: number;
  readonly fileBytes: number;
  readonly hasGap: boolean;
}

export const SEGMENT_SUFFIX: string = '.segment';
const LAYOUT_SEQUENCE: number = -1;

/** Names sort by the number, and are never used twice. */
export function segmentName(order: number): string {
  return `${String(order).padStart(16, '0')}-${randomUUID().slice(0, 8)}${SEGMENT_SUFFIX}`;
}

export function frameLayout(fileName: string, layout: Layout): Buffer[] {
  // The padding keeps the Arrow buffers after it aligned.
  const payload = Buffer.alloc(8 * Math.ceil(Buffer.byteLength(layout.text) / 8), ' ');
  payload.write(layout.text);
  return frameRecord(fileName, { sequence: LAYOUT_SEQUENCE, time: 0, payload });
}

function parseSegment(bytes: Buffer, name: string): SegmentContent {
  const { records, end, hasGap } = scanRecords(bytes, name);
  const hasLayout = records[0]?.sequence === LAYOUT_SEQUENCE;
  return {
    layoutText: hasLayout ? records[0].payload.toString().trimEnd() : undefined,
    entries: hasLayout ? records.slice(1) : records,
    soundBytes: end,
    fileBytes: bytes.length,
    hasGap,
  };
}

export async function readSegment(path: string, length?: number): Promise<SegmentContent> {
  const bytes = (await unless(['ENOENT'], readFile(path))) ?? Buffer.alloc(0);
  return parseSegment(bytes.subarray(0, length), basename(path));
}

/** Reads only the first record. The layout is undefined if that is damaged. */
export async function peekSegment(path: string): Promise<Pick<SegmentContent, 'layoutText' | 'fileBytes'>> {
  const file = await unless(['ENOENT'], open(path, 'r'));
  if (!file) return { layoutText: undefined, fileBytes: 0 };
  const readStart = async (length: number): Promise<Buffer> =>
    (await file.read(Buffer.alloc(length), 0, length, 0)).buffer;
  try {
    const name = basename(path);
    const end = recordEnd(await readStart(HEAD_BYTES), 0, name) ?? 0;
    return {
      layoutText: parseSegment(await readStart(end), name).layoutText,
      fileBytes: (await file.stat()).size,
    };
  } finally {
    await file.close();
  }
}

export class SegmentWriter {
  readonly layout: Layout;
  /** What has been written so far. */
  segment: Segment;
  firstTime: number | undefined = undefined;
  private readonly file: FileHandle;

  private constructor(file: FileHandle, name: string, layout: Layout) {
    this.file = file;
    this.layout = layout;
    this.segment = { name, bytes: 0, lastSequence: 0, lastTime: 0 };
  }

  static async create(folder: string, firstSequence: number, layout: Layout): Promise<SegmentWriter> {
    const name = segmentName(firstSequence);
    const writer = new SegmentWriter(await open(join(folder, name), 'wx', PRIVATE_FILE), name, layout);
    try {
      writer.segment = { ...writer.segment, bytes: await writer.write(frameLayout(name, layout)) };
      return writer;
    } catch (error) {
      await writer.close();
      throw error;
    }
  }

  /** Synced on return. After a failure, the next entry takes the place of this one. */
  async append(entry: JournalRecord): Promise<void> {
    const { name } = this.segment;
    const bytes = await this.write(frameRecord(name, entry));
    this.segment = { name, bytes, lastSequence: entry.sequence, lastTime: entry.time };
    this.firstTime ??= entry.time;
  }

  close(): Promise<void> {
    return this.file.close();
  }

  private async write(pieces: Buffer[]): Promise<number> {
    const size = pieces.reduce((sum, piece) => sum + piece.length, 0);
    const { bytesWritten } = await this.file.writev(pieces, this.segment.bytes);
    if (bytesWritten < size) throw new Error('the disk is full');
    await this.file.datasync();
    return this.segment.bytes + size;
  }
}
