import { copyBytes, grown, INITIAL_CAPACITY, mixHash, trimmed } from './buffers.ts';

const NATIVE_COMPARE_BYTES: number = 64;

export function hashBytes(bytes: Buffer, start: number, end: number): number {
  let hash = end - start;
  let at = start;
  for (; at + 4 <= end; at += 4) {
    hash = mixHash(hash, bytes[at] | (bytes[at + 1] << 8) | (bytes[at + 2] << 16) | (bytes[at + 3] << 24));
  }
  let tail = 0;
  for (; at < end; at++) tail = (tail << 8) | bytes[at];
  return mixHash(hash, tail);
}

/** Byte strings stored end to end and numbered from 0, laid out as an Arrow binary array. */
export class BytePool {
  count: number = 0;
  bytes: Buffer = Buffer.allocUnsafeSlow(4 * INITIAL_CAPACITY);
  offsets: Int32Array = new Int32Array(INITIAL_CAPACITY);

  get byteLength(): number {
    return this.offsets[this.count];
  }

  add(source: Buffer, start: number, end: number): number {
    const at = this.offsets[this.count];
    const after = at + end - start;
    if (after > this.bytes.length) this.bytes = grown(this.bytes, after);
    if (this.count + 1 === this.offsets.length) this.offsets = grown(this.offsets, 0);
    copyBytes(source, start, end, this.bytes, at);
    this.offsets[this.count + 1] = after;
    return this.count++;
  }

  sizeOf(entry: number): number {
    return this.offsets[entry + 1] - this.offsets[entry];
  }

  matches(entry: number, source: Buffer, start: number, end: number): boolean {
    const at = this.offsets[entry];
    const size = end - start;
    if (this.offsets[entry + 1] - at !== size) return false;
    const bytes = this.bytes;
    if (size > NATIVE_COMPARE_BYTES) return bytes.compare(source, start, end, at, at + size) === 0;
    for (let index = 0; index < size; index++) if (bytes[at + index] !== source[start + index]) return false;
    return true;
  }

  view(entry: number): Buffer {
    return this.bytes.subarray(this.offsets[entry], this.offsets[entry + 1]);
  }

  clear(): void {
    this.bytes = trimmed(this.bytes, this.byteLength);
    this.offsets = trimmed(this.offsets, this.count);
    this.count = 0;
  }
}
