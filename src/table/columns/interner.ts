import { hashBytes, mixHash, shortWord } from '../../core/byte-view.ts';
import { grown, INITIAL_CAPACITY, trimmed } from './buffers.ts';
import type { BytePool } from './byte-pool.ts';

export const MAX_INTERNED_BYTES: number = 255;
export const MAX_INTERNED_CODE: number = 2 ** 23 - 2;

/** A slot's words. The tag is the code plus one, then a byte for the size. An empty slot's tag is 0. */
const TAG: number = 0;
const HEAD: number = 1;
const MIDDLE: number = 2;
const TAIL: number = 3;
const SLOT_WORDS: number = 4;
/** Up to this size a slot holds the whole string, so a lookup has no loop and one cache miss. */
const INLINE_BYTES: number = 12;

/** Takes the top bits of the hash, because only those depend on a string's last bytes. */
function homeOf(head: number, middle: number, tail: number, mask: number): number {
  return (mixHash(mixHash(mixHash(0, head), middle), tail) >>> Math.clz32(mask)) & -SLOT_WORDS;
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
    const head = size < 4 ? shortWord(view, start, size) : view.getInt32(start, true);
    const tail = size < 4 ? 0 : view.getInt32(start + size - 4, true);
    let middle = 0;
    if (size > INLINE_BYTES) middle = hashBytes(view, start + 4, size - 8);
    else if (size > 8) middle = view.getInt32(start + 4, true);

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
    this.truncate(0);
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
