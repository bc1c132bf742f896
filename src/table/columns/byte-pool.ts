import { copyBytes, sameBytes, viewOf } from '../../core/byte-view.ts';
import { grown, INITIAL_CAPACITY, trimmed } from './buffers.ts';

/** Byte strings stored end to end and numbered from 0, laid out as an Arrow binary array. */
export class BytePool {
  count: number = 0;
  bytes: Buffer = Buffer.allocUnsafeSlow(4 * INITIAL_CAPACITY);
  view: DataView = viewOf(this.bytes);
  offsets: Int32Array = new Int32Array(INITIAL_CAPACITY);

  get byteLength(): number {
    return this.offsets[this.count];
  }

  add(source: DataView, start: number, size: number): number {
    const at = this.offsets[this.count];
    if (at + size > this.bytes.length) this.use(grown(this.bytes, at + size));
    if (this.count + 1 === this.offsets.length) this.offsets = grown(this.offsets, 0);
    copyBytes(source, start, size, this.view, at);
    this.offsets[this.count + 1] = at + size;
    return this.count++;
  }

  sizeOf(entry: number): number {
    return this.offsets[entry + 1] - this.offsets[entry];
  }

  matches(entry: number, source: DataView, start: number, size: number): boolean {
    return this.sizeOf(entry) === size && sameBytes(this.view, this.offsets[entry], size, source, start);
  }

  /** Not a copy. */
  bytesOf(entry: number): Buffer {
    return this.bytes.subarray(this.offsets[entry], this.offsets[entry + 1]);
  }

  clear(): void {
    this.use(trimmed(this.bytes, this.byteLength));
    this.offsets = trimmed(this.offsets, this.count);
    this.count = 0;
  }

  private use(bytes: Buffer): void {
    if (bytes === this.bytes) return;
    this.bytes = bytes;
    this.view = viewOf(bytes);
  }
}
