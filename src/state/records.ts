// The journal's segments and the dead letters are both files of checksummed records: a head, then a payload.
import { crc32 } from '@node-rs/crc32';
import { type Clock, randomId } from '../core/clock.ts';
import { BridgeError } from '../core/errors.ts';
import { sizeOf } from './disk.ts';

export interface StoredFormat {
  /** For messages. */
  readonly name: string;
  /** The start of its error codes. */
  readonly code: string;
  readonly version: number;
}

export interface StoredRecord {
  readonly sequence: number;
  /** Epoch milliseconds. */
  readonly time: number;
  readonly payload: Buffer;
}

export interface RecordScan {
  readonly records: readonly StoredRecord[];
  /** Where the last good record ends. */
  readonly end: number;
  /** The number of damaged places before `end`, which a torn write cannot explain. */
  readonly damaged: number;
}

const MAGIC: Buffer = Buffer.from('DHBJ');
/** Where each field of a record's head is. All are little-endian. */
const At = { version: 4, size: 8, sequence: 12, time: 20, payloadSum: 32, headSum: 36, payload: 40 } as const;
export const HEAD_BYTES: number = At.payload;

const head: Buffer = Buffer.concat([MAGIC], HEAD_BYTES);
const summedHead: Buffer = head.subarray(0, At.headSum);

export function checkVersion({ name, code, version }: StoredFormat, found: number, path: string): void {
  if (found === version) return;
  const message = `${path} has ${name} format ${found}, and this bridge reads format ${version}; run the version that wrote it`;
  throw new BridgeError(`${code}_FORMAT`, message, { retry: false });
}

/** Names sort by the number, and are never used twice. */
export function newFileName(clock: Clock, order: number, suffix: string): string {
  return `${String(order).padStart(16, '0')}-${randomId(clock)}${suffix}`;
}

/** The framing of one file's records. */
export class RecordFile {
  /** The file's name is part of each head's sum, so that neither users' bytes nor another file's pass for a head. */
  private readonly nameSum: number;

  constructor(
    private readonly format: StoredFormat,
    readonly name: string,
  ) {
    this.nameSum = crc32(name);
  }

  /** The payload is not copied, which suits a large one. */
  frame(record: StoredRecord): Buffer[] {
    return [Buffer.from(this.headOf(record)), record.payload];
  }

  /** Many small records in one buffer, without sequence numbers or times. */
  frameAll(payloads: readonly Buffer[]): Buffer {
    const bytes = Buffer.allocUnsafe(sizeOf(payloads) + payloads.length * HEAD_BYTES);
    let at = 0;
    for (const payload of payloads) {
      bytes.set(this.headOf({ sequence: 0, time: 0, payload }), at);
      bytes.set(payload, at + HEAD_BYTES);
      at += HEAD_BYTES + payload.length;
    }
    return bytes;
  }

  /** Where the record that starts here claims to end, or undefined if its head is damaged. */
  recordEnd(bytes: Buffer, start: number): number | undefined {
    if (start + HEAD_BYTES > bytes.length) return undefined;
    if (
      bytes.readUInt32LE(start + At.headSum) !==
      crc32(bytes.subarray(start, start + At.headSum), this.nameSum)
    )
      return undefined;
    checkVersion(this.format, bytes.readUInt32LE(start + At.version), this.name);
    return start + HEAD_BYTES + bytes.readUInt32LE(start + At.size);
  }

  /** Finds every intact record, also beyond damage. */
  scan(bytes: Buffer): RecordScan {
    const records: StoredRecord[] = [];
    let end = 0;
    let damaged = 0;
    for (let start = 0; start >= 0 && start < bytes.length; ) {
      const after = this.recordEnd(bytes, start) ?? Number.POSITIVE_INFINITY;
      const payload = bytes.subarray(start + HEAD_BYTES, after);
      if (after > bytes.length || crc32(payload) !== bytes.readUInt32LE(start + At.payloadSum)) {
        start = bytes.indexOf(MAGIC, start + 1);
        continue;
      }
      const sequence = bytes.readDoubleLE(start + At.sequence);
      records.push({ sequence, time: bytes.readDoubleLE(start + At.time), payload });
      if (start > end) damaged++;
      end = after;
      start = after;
    }
    return { records, end, damaged };
  }

  /** Valid until the next call. */
  private headOf({ sequence, time, payload }: StoredRecord): Buffer {
    head.writeUInt32LE(this.format.version, At.version);
    head.writeUInt32LE(payload.length, At.size);
    head.writeDoubleLE(sequence, At.sequence);
    head.writeDoubleLE(time, At.time);
    head.writeUInt32LE(crc32(payload), At.payloadSum);
    head.writeUInt32LE(crc32(summedHead, this.nameSum), At.headSum);
    return head;
  }
}
