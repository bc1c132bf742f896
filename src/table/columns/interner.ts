import { hashBytes } from '../../core/byte-view.ts';
import type { Cells } from '../../core/cells.ts';
import { grown, INITIAL_CAPACITY, trimmed } from './buffers.ts';
import type { BytePool } from './byte-pool.ts';

const MOST_BYTES: number = 255;
const TOO_LONG: number = MOST_BYTES + 1;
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

/** A table of under this size is kept nearly empty, so that a string is seldom anywhere but in its first slot. */
const SPARSE_WORDS: number = 2 ** 14;

/** For each size up to INLINE_BYTES, the bits of a slot's words that belong to the string. */
const MASKS: Int32Array = Int32Array.from({ length: SLOT_WORDS * (INLINE_BYTES + 1) }, (_, index) => {
  const bytesLeft = Math.floor(index / SLOT_WORDS) - 4 * ((index % SLOT_WORDS) - HEAD);
  return 2 ** (8 * Math.max(0, Math.min(bytesLeft, 4))) - 1;
});
const lastBytes: DataView = new DataView(new ArrayBuffer(INLINE_BYTES));

/** How many strings `guess` takes at once. */
export const MOST_GUESSED: number = 512;
/** For each string of the latest `guess`, its size and its slot's other words, its first slot, and the tag there. */
const prepared: Int32Array = new Int32Array(SLOT_WORDS * MOST_GUESSED);
const homes: Int32Array = new Int32Array(MOST_GUESSED);
const tags: Int32Array = new Int32Array(MOST_GUESSED);

function wordsFor(entries: number): number {
  return Math.max(2 * SLOT_WORDS * entries, Math.min(16 * SLOT_WORDS * entries, SPARSE_WORDS));
}

/** Takes the top bits of the hash, because only those depend on all of a string's bytes. */
function homeOf(head: number, middle: number, tail: number, mask: number): number {
  const mixed = Math.imul(head, 0x9e3779b1) ^ Math.imul(middle, 0x85ebca6b) ^ Math.imul(tail, 0xc2b2ae35);
  return (Math.imul(mixed ^ (mixed >>> 15), 0x9e3779b1) >>> Math.clz32(mask)) & -SLOT_WORDS;
}

/** Masks pad a short string with zeros, since a branch on its size would often be mispredicted. */
function prepareShort(at: number, view: DataView, start: number, size: number): void {
  prepared[at + HEAD] = view.getInt32(start, true) & MASKS[SLOT_WORDS * size + HEAD];
  prepared[at + MIDDLE] = view.getInt32(start + 4, true) & MASKS[SLOT_WORDS * size + MIDDLE];
  prepared[at + TAIL] = view.getInt32(start + 8, true) & MASKS[SLOT_WORDS * size + TAIL];
}

function prepare(at: number, view: DataView, start: number, size: number): void {
  if (size > INLINE_BYTES) {
    prepared[at + HEAD] = view.getInt32(start, true);
    prepared[at + MIDDLE] = hashBytes(view, start + 4, size - 8);
    prepared[at + TAIL] = view.getInt32(start + size - 4, true);
  } else if (start + INLINE_BYTES <= view.byteLength) {
    prepareShort(at, view, start, size);
  } else {
    for (let index = 0; index < size; index++) lastBytes.setUint8(index, view.getUint8(start + index));
    prepareShort(at, lastBytes, 0, size);
  }
}

function prepareAll(cells: Cells, texts: Int32Array, count: number, mask: number): void {
  let bufferId = -1;
  let view = lastBytes;
  let lastStart = 0;
  for (let index = 0, at = 0; index < count; index++, at += SLOT_WORDS) {
    const cell = texts[index];
    const size = cell < 0 ? TOO_LONG : cells.spanLength(cell);
    prepared[at + TAG] = size;
    if (size <= MOST_BYTES) {
      if (cells.bufferIdOf(cell) !== bufferId) {
        bufferId = cells.bufferIdOf(cell);
        view = cells.viewOf(bufferId);
        lastStart = cells.bufferOf(bufferId).length - INLINE_BYTES;
      }
      const start = cells.spanStart(cell);
      if (size <= INLINE_BYTES && start <= lastStart) prepareShort(at, view, start, size);
      else prepare(at, view, start, size);
    }
    homes[index] = homeOf(prepared[at + HEAD], prepared[at + MIDDLE], prepared[at + TAIL], mask);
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
    prepare(0, view, start, size);
    return this.internGuessed(0, view, start, size);
  }

  /** Writes the code of each short string that is in its first slot, and -1 for the others and for negative cells. */
  guess(cells: Cells, texts: Int32Array, count: number, codes: Int32Array, row: number): void {
    const { slots } = this;
    prepareAll(cells, texts, count, slots.length - 1);
    // In so short a loop the cache misses overlap, where those of whole lookups would come one after the other.
    for (let index = 0; index < count; index++) tags[index] = slots[homes[index] + TAG];
    for (let index = 0, at = 0; index < count; index++, at += SLOT_WORDS) {
      const slot = homes[index];
      const size = prepared[at + TAG];
      const differences =
        (slots[slot + HEAD] ^ prepared[at + HEAD]) |
        (slots[slot + MIDDLE] ^ prepared[at + MIDDLE]) |
        (slots[slot + TAIL] ^ prepared[at + TAIL]) |
        ((tags[index] & 0xff) ^ size);
      // All ones, which turns the code into -1, if the slot differs or the string is too long for a slot to hold.
      const doubt = (0 - Number(differences !== 0)) | ((INLINE_BYTES - size) >> 31);
      codes[row + index] = ((tags[index] >> 8) - 1) | doubt;
    }
  }

  /** As `intern`, for the string that had this index in the latest `guess`. */
  internGuessed(index: number, view: DataView, start: number, size: number): number {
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
    if (wordsFor(this.count) > slots.length) this.rehash();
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
    this.slots = trimmed(this.slots, wordsFor(used));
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
