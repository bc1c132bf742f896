import { randomInt } from 'node:crypto';

const NONE = -1;
const FIRST_BUCKETS = 16;
/** Unknown to producers, so that none can choose names that collide. */
const SEED = randomInt(2 ** 31);

/** Numbers names in the order of their arrival, and finds them by their bytes without making strings. */
export class NameIndex {
  size: number = 0;
  /** Holds entry numbers, with linear probing. At most half are taken. */
  private buckets: Int32Array = new Int32Array(FIRST_BUCKETS).fill(NONE);
  private readonly hashes: number[] = [];
  /** Entry `n` is `names` from `offsets[n]` to `offsets[n + 1]`. */
  private readonly offsets: number[] = [0];
  private names: DataView = new DataView(new ArrayBuffer(256));

  /** The name's number, or a negative one. */
  find(view: DataView, start: number, end: number): number {
    const { buckets, offsets } = this;
    const mask = buckets.length - 1;
    const hash = hashOf(view, start, end);
    for (let bucket = hash & mask; ; bucket = (bucket + 1) & mask) {
      const entry = buckets[bucket];
      if (entry === NONE) return NONE;
      if (this.hashes[entry] !== hash || offsets[entry + 1] - offsets[entry] !== end - start) continue;
      if (sameBytes(view, start, this.names, offsets[entry], end - start)) return entry;
    }
  }

  /** The name must be new. */
  add(view: DataView, start: number, end: number): void {
    const entry = this.size++;
    let offset = this.offsets[entry];
    if (offset + end - start > this.names.byteLength) {
      const larger = new Uint8Array(2 * (offset + end - start));
      larger.set(new Uint8Array(this.names.buffer));
      this.names = new DataView(larger.buffer);
    }
    for (let at = start; at < end; at++) this.names.setUint8(offset++, view.getUint8(at));
    this.offsets[entry + 1] = offset;
    this.hashes[entry] = hashOf(view, start, end);
    if (2 * this.size > this.buckets.length) {
      this.buckets = new Int32Array(4 * this.buckets.length).fill(NONE);
      for (let earlier = 0; earlier < entry; earlier++)
        this.buckets[this.bucketWith(NONE, earlier)] = earlier;
    }
    this.buckets[this.bucketWith(NONE, entry)] = entry;
  }

  /** Takes time in step with the names, however large the table once grew. */
  clear(): void {
    for (let entry = 0; entry < this.size; entry++) this.buckets[this.bucketWith(entry, entry)] = NONE;
    this.size = 0;
  }

  private bucketWith(content: number, entry: number): number {
    const mask = this.buckets.length - 1;
    let bucket = this.hashes[entry] & mask;
    while (this.buckets[bucket] !== content) bucket = (bucket + 1) & mask;
    return bucket;
  }
}

function hashOf(view: DataView, start: number, end: number): number {
  let hash = SEED + end - start;
  if (end - start < 4) {
    for (let at = start; at < end; at++) hash = mix(hash, view.getUint8(at));
    return hash;
  }
  for (let at = start; at < end - 4; at += 4) hash = mix(hash, view.getInt32(at, true));
  return mix(mix(hash, view.getInt32(end - 4, true)), SEED);
}

function mix(hash: number, word: number): number {
  const product = Math.imul(hash ^ word, 0x9e3779b1 | 0);
  return product ^ (product >>> 15);
}

function sameBytes(a: DataView, aStart: number, b: DataView, bStart: number, length: number): boolean {
  let index = 0;
  for (; index + 4 <= length; index += 4) {
    if (a.getInt32(aStart + index, true) !== b.getInt32(bStart + index, true)) return false;
  }
  for (; index < length; index++) if (a.getUint8(aStart + index) !== b.getUint8(bStart + index)) return false;
  return true;
}
