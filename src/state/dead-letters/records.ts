// A file is a header and then records. A record is the length and CRC-32 of its body, and then the body.
import { crc32 } from '@node-rs/crc32';
import { BridgeError } from '../../core/errors.ts';
import { type DeadLetter, LetterWriter, readLetter, readPosition } from './letter.ts';

const MAGIC = Buffer.from('DHBRDEAD');
const FORMAT_VERSION = 1;
const PREFIX_BYTES = 8;

export const FILE_HEADER: Buffer = Buffer.concat([MAGIC, Buffer.of(FORMAT_VERSION, 0, 0, 0)]);

export interface LetterRecord {
  readonly position: string;
  readonly bytes: Buffer;
  readonly start: number;
  readonly end: number;
}

export function encodeRecords(letters: readonly DeadLetter[]): LetterRecord[] {
  const writer = new LetterWriter();
  const ends = letters.map((letter) => {
    writer.skip(PREFIX_BYTES);
    writer.write(letter);
    return writer.length;
  });
  const { bytes } = writer;
  return ends.map((end, index) => {
    const start = index === 0 ? 0 : ends[index - 1];
    const body = bytes.subarray(start + PREFIX_BYTES, end);
    bytes.writeUInt32LE(body.length, start);
    bytes.writeUInt32LE(crc32(body), start + 4);
    return { position: letters[index].position, bytes, start, end };
  });
}

/** A torn end is passed over in silence: it was never reported as stored, or is still being written. */
export function decodeRecords(bytes: Buffer, path: string): { records: LetterRecord[]; damaged: number } {
  const records: LetterRecord[] = [];
  let damaged = 0;
  if (bytes.length < FILE_HEADER.length) return { records, damaged };
  const version = bytes.readUInt32LE(MAGIC.length);
  if (MAGIC.compare(bytes, 0, MAGIC.length) === 0 && version !== FORMAT_VERSION) {
    const message = `${path} has dead-letter format ${version}, and this bridge reads format ${FORMAT_VERSION}; run the version that wrote it`;
    throw new BridgeError('DEAD_LETTERS_FORMAT', message, { retry: false });
  }
  for (let start = FILE_HEADER.length; start + PREFIX_BYTES < bytes.length; ) {
    const body = start + PREFIX_BYTES;
    const end = body + bytes.readUInt32LE(start);
    if (end === body || end > bytes.length) break;
    if (crc32(bytes.subarray(body, end)) === bytes.readUInt32LE(start + 4)) {
      records.push({ position: readPosition(bytes, body), bytes, start, end });
    } else if (end < bytes.length) {
      damaged++;
    }
    start = end;
  }
  return { records, damaged };
}

export function letterOf(record: LetterRecord): DeadLetter {
  return readLetter(record.bytes, record.start + PREFIX_BYTES);
}

export function sizeOf(records: readonly LetterRecord[]): number {
  return records.reduce((size, { start, end }) => size + end - start, 0);
}

/** The records must come from one buffer. Neighbours are copied together. */
export function joinRecords(records: readonly LetterRecord[]): Buffer {
  const runs: Buffer[] = [];
  let first = 0;
  records.forEach(({ bytes, end }, index) => {
    if (records[index + 1]?.start === end) return;
    runs.push(bytes.subarray(records[first].start, end));
    first = index + 1;
  });
  return runs.length === 1 ? runs[0] : Buffer.concat(runs);
}
