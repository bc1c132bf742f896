import { randomInt } from 'node:crypto';
import { copyBytes, hashBytes, mixHash, sameBytes, viewOf } from '../../core/byte-view.ts';

const NONE = -1;
const FIRST_BUCKETS = 64;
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
  private names: Buffer = Buffer.alloc(256);
  private namesView: DataView = viewOf(this.names);

  /** The name's number, or a negative one. */
  find(view: DataView, start: number, end: number): number {
    return this.findHashed(hashOf(view, start, end), view, start, end);
  }

  /** The name's number. A new name gets the next one. */
  intern(view: DataView, start: number, end: number): number {
    const hash = hashOf(view, start, end);
    const known = this.findHashed(hash, view, start, end);
    if (known !== NONE) return known;
    const entry = this.size++;
    const offset = this.offsets[entry];
    this.offsets[entry + 1] = offset + end - start;
    if (offset + end - start > this.names.length) {
      this.names = Buffer.concat([this.names], 2 * (offset + end - start));
      this.namesView = viewOf(this.names);
    }
    copyBytes(view, start, end - start, this.namesView, offset);
    this.hashes[entry] = hash;
    if (2 * this.size > this.buckets.length) {
      this.buckets = new Int32Array(4 * this.buckets.length).fill(NONE);
      for (let earlier = 0; earlier < entry; earlier++)
        this.buckets[this.bucketWith(NONE, earlier)] = earlier;
    }
    this.buckets[this.bucketWith(NONE, entry)] = entry;
    return entry;
  }

  /** Takes time in step with the names, however large the table once grew. */
  clear(): void {
    for (let entry = 0; entry < this.size; entry++) this.buckets[this.bucketWith(entry, entry)] = NONE;
    this.size = 0;
  }

  private findHashed(hash: number, view: DataView, start: number, end: number): number {
    const { buckets, offsets } = this;
    const mask = buckets.length - 1;
    for (let bucket = hash & mask; ; bucket = (bucket + 1) & mask) {
      const entry = buckets[bucket];
      if (entry === NONE) return NONE;
      if (this.hashes[entry] !== hash || offsets[entry + 1] - offsets[entry] !== end - start) continue;
      if (sameBytes(view, start, end - start, this.namesView, offsets[entry])) return entry;
    }
  }

  private bucketWith(content: number, entry: number): number {
    const mask = this.buckets.length - 1;
    let bucket = this.hashes[entry] & mask;
    while (this.buckets[bucket] !== content) bucket = (bucket + 1) & mask;
    return bucket;
  }
}

/** Mixes once more, because buckets are chosen by the low bits. */
function hashOf(view: DataView, start: number, end: number): number {
  return mixHash(hashBytes(view, start, end - start, SEED), SEED);
}
