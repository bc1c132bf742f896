import { crc32 } from 'node:zlib';
import { checkFormat, FORMAT_VERSION } from './format.ts';

export interface JournalRecord {
  readonly sequence: number;
  /** When it was written, in epoch milliseconds. */
  readonly time: number;
  readonly payload: Buffer;
}

export interface Scan {
  readonly records: readonly JournalRecord[];
  /** Where the last good record ends. */
  readonly end: number;
  /** Whether there is damage before `end`, which a torn write cannot explain. */
  readonly hasGap: boolean;
}

const MAGIC: Buffer = Buffer.from('DHBJ');
/** Where each field of a record's head is. All are little-endian. */
const At = { version: 4, size: 8, sequence: 12, time: 20, payloadSum: 32, headSum: 36, payload: 40 } as const;
export const HEAD_BYTES: number = At.payload;

/** The file's name is part of the sum, so that neither users' bytes nor another file's can pass for a head. */
function headSum(bytes: Buffer, start: number, fileName: string): number {
  return crc32(bytes.subarray(start, start + At.headSum), crc32(fileName));
}

export function frameRecord(fileName: string, { sequence, time, payload }: JournalRecord): Buffer[] {
  const head = Buffer.alloc(HEAD_BYTES);
  MAGIC.copy(head);
  head.writeUInt32LE(FORMAT_VERSION, At.version);
  head.writeUInt32LE(payload.length, At.size);
  head.writeDoubleLE(sequence, At.sequence);
  head.writeDoubleLE(time, At.time);
  head.writeUInt32LE(crc32(payload), At.payloadSum);
  head.writeUInt32LE(headSum(head, 0, fileName), At.headSum);
  return [head, payload];
}

/** Where the record that starts here claims to end, or undefined if its head is not sound. */
export function recordEnd(bytes: Buffer, start: number, fileName: string): number | undefined {
  if (start + HEAD_BYTES > bytes.length) return undefined;
  if (bytes.readUInt32LE(start + At.headSum) !== headSum(bytes, start, fileName)) return undefined;
  checkFormat(bytes.readUInt32LE(start + At.version), fileName);
  return start + HEAD_BYTES + bytes.readUInt32LE(start + At.size);
}

/** Finds every sound record, also beyond damage. */
export function scanRecords(bytes: Buffer, fileName: string): Scan {
  const records: JournalRecord[] = [];
  let end = 0;
  let hasGap = false;
  for (let start = 0; start >= 0 && start < bytes.length; ) {
    const after = recordEnd(bytes, start, fileName);
    const payload = bytes.subarray(start + HEAD_BYTES, after);
    if (
      after === undefined ||
      after > bytes.length ||
      crc32(payload) !== bytes.readUInt32LE(start + At.payloadSum)
    ) {
      start = bytes.indexOf(MAGIC, start + 1);
      continue;
    }
    const sequence = bytes.readDoubleLE(start + At.sequence);
    records.push({ sequence, time: bytes.readDoubleLE(start + At.time), payload });
    hasGap ||= start > end;
    end = after;
    start = after;
  }
  return { records, end, hasGap };
}
