import { hashBytes } from '../../core/byte-view.ts';
import { grown, INITIAL_CAPACITY, trimmed } from './buffers.ts';
import type { BytePool } from './byte-pool.ts';

const MOST_BYTES: number = 255;
export const MAX_INTERNED_BYTES: number = MOST_BYTES;
export const MAX_INTERNED_CODE: number = 2 ** 23 - 2;

/** A slot's words. The tag is the code plus one, then a byte for the size. An empty slot's tag is 0. */
const TAG: number = 0;
const HEAD: number = 1;
const MIDDLE: number = 2;
const TAIL: number = 3;
const SLOT_WORDS: number = 4;
/** Up to this size a slot holds the whole string, so a lookup has no loop and one cache miss. */
const INLINE_BYTES: number = 12;

/** A table of up to this size stays in the cache. */
const CACHED_WORDS: number = 2 ** 13;

/** By size plus eight: the bits of a word that belong to a string with that many bytes left. */
const MASKS: Int32Array = Int32Array.from({ length: 9 + INLINE_BYTES }, (_, index) =>
  index >= 12 ? -1 : 2 ** (8 * Math.max(index - 8, 0)) - 1,
);
const lastBytes: DataView = new DataView(new ArrayBuffer(INLINE_BYTES));

/** How many strings `prepare` takes at once. */
export const MOST_PREPARED: number = 512;
/** For each prepared string, the words that its slot has. */
const prepared: Int32Array = new Int32Array(SLOT_WORDS * MOST_PREPARED);

/** Takes the top bits of the hash, because only those depend on all of a string's bytes. */
function homeOf(head: number, middle: number, tail: number, mask: number): number {
  const mixed = Math.imul(head, 0x9e3779b1) ^ Math.imul(middle, 0x85ebca6b) ^ Math.imul(tail, 0xc2b2ae35);
  return (Math.imul(mixed ^ (mixed >>> 15), 0x9e3779b1) >>> Math.clz32(mask)) & -SLOT_WORDS;
}

/** Masks pad a short string with zeros, since a branch on its size would often be mispredicted. */
function prepareShort(at: number, view: DataView, start: number, size: number): void {
  prepared[at + HEAD] = view.getInt32(start, true) & MASKS[size + 8];
  prepared[at + MIDDLE] = view.getInt32(start + 4, true) & MASKS[size + 4];
  prepared[at + TAIL] = view.getInt32(start + 8, true) & MASKS[size];
}

function prepareWords(at: number, view: DataView, viewBytes: number, start: number, size: number): void {
  if (size > INLINE_BYTES) {
    prepared[at + HEAD] = view.getInt32(start, true);
    prepared[at + MIDDLE] = hashBytes(view, start + 4, size - 8);
    prepared[at + TAIL] = view.getInt32(start + size - 4, true);
  } else if (start + INLINE_BYTES <= viewBytes) {
    prepareShort(at, view, start, size);
  } else {
    for (let index = 0; index < size; index++) lastBytes.setUint8(index, view.getUint8(start + index));
    prepareShort(at, lastBytes, 0, size);
  }
}

/** A hash table over the short entries of a pool, with open addressing. */
export class Interner {
  private slots: Int32Array = new Int32Array(SLOT_WORDS * INITIAL_CAPACITY);
  /** The slots in the order that they were taken. */
  private taken: Int32Array = new Int32Array(INITIAL_CAPACITY);
  private count: number = 0;

  constructor(private readonly pool: BytePool) {}

  /** The string's entry. If that is the pool's `count`, the caller must add it. */
  intern(view: DataView, start: number, size: number): number {
    prepareWords(0, view, view.byteLength, start, size);
    return this.internPrepared(0, view, start, size);
  }

  /**
   * Hashes strings for `internPrepared`, and reads the slot of each. Those reads wait for nothing, so their
   * cache misses overlap, where those of whole lookups would come one after the other. Negative sizes are passed.
   */
  prepare(view: DataView, starts: Int32Array, sizes: Int32Array, count: number): void {
    const { slots } = this;
    const mask = slots.length - 1;
    const { byteLength } = view;
    for (let index = 0, at = 0; index < count; index++, at += SLOT_WORDS) {
      if (sizes[index] >>> 0 <= MOST_BYTES) prepareWords(at, view, byteLength, starts[index], sizes[index]);
    }
    if (slots.length <= CACHED_WORDS) return;
    for (let at = 0; at < SLOT_WORDS * count; at += SLOT_WORDS)
      prepared[at + TAG] =
        slots[homeOf(prepared[at + HEAD], prepared[at + MIDDLE], prepared[at + TAIL], mask)];
  }

  /** As `intern`, for the string that had this index in the latest `prepare`. */
  internPrepared(index: number, view: DataView, start: number, size: number): number {
    const head = prepared[SLOT_WORDS * index + HEAD];
    const middle = prepared[SLOT_WORDS * index + MIDDLE];
    const tail = prepared[SLOT_WORDS * index + TAIL];
    const { slots } = this;
    const mask = slots.length - 1;
    let slot = homeOf(head, middle, tail, mask);
    for (let tag = slots[slot + TAG]; tag !== 0; tag = slots[slot + TAG]) {
      const differences =
        (slots[slot + HEAD] ^ head) | (slots[slot + MIDDLE] ^ middle) | (slots[slot + TAIL] ^ tail);
      const code = (tag >> 8) - 1;
      if (differences === 0 && (tag & 0xff) === size) {
        if (size <= INLINE_BYTES || this.pool.matches(code, view, start, size)) return code;
      }
      slot = (slot + SLOT_WORDS) & mask;
    }
    this.take(slot, ((this.pool.count + 1) << 8) | size, head, middle, tail);
    if (2 * SLOT_WORDS * this.count > slots.length) this.rehash();
    return this.pool.count;
  }

  /** Forgets the entries from `code` on. Undoing the latest insertions leaves no gap in any probe sequence. */
  truncate(code: number): void {
    const { slots, taken } = this;
    while (this.count > 0 && slots[taken[this.count - 1] + TAG] >> 8 > code)
      slots[taken[--this.count] + TAG] = 0;
  }

  clear(): void {
    const used = this.count;
    // Wiping a well-filled table in one sweep is quicker than visiting its entries.
    if (8 * SLOT_WORDS * used > this.slots.length) this.slots.fill(0);
    else this.truncate(0);
    this.count = 0;
    this.slots = trimmed(this.slots, 2 * SLOT_WORDS * used);
    this.taken = trimmed(this.taken, used);
  }

  private take(slot: number, tag: number, head: number, middle: number, tail: number): void {
    const { slots } = this;
    slots[slot + TAG] = tag;
    slots[slot + HEAD] = head;
    slots[slot + MIDDLE] = middle;
    slots[slot + TAIL] = tail;
    if (this.count === this.taken.length) this.taken = grown(this.taken, 0);
    this.taken[this.count++] = slot;
  }

  private rehash(): void {
    const { slots: old, count } = this;
    const slots = new Int32Array(2 * old.length);
    const mask = slots.length - 1;
    this.slots = slots;
    this.count = 0;
    while (this.count < count) {
      const from = this.taken[this.count];
      let slot = homeOf(old[from + HEAD], old[from + MIDDLE], old[from + TAIL], mask);
      while (slots[slot + TAG] !== 0) slot = (slot + SLOT_WORDS) & mask;
      this.take(slot, old[from + TAG], old[from + HEAD], old[from + MIDDLE], old[from + TAIL]);
    }
  }
}
