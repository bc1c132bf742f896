import { grown, INITIAL_CAPACITY, mixHash, trimmed } from './buffers.ts';

const EMPTY: number = 0;
/** The fields of a record, which its string follows, four bytes to a word. */
const HASH: number = 0;
const CODE: number = 1;
const PREVIOUS: number = 2;
const SIZE: number = 3;
const TEXT: number = 4;

/** A hash table from short strings to codes. It keeps them as words, so a lookup reads its bytes only once. */
export class Interner {
  /** Where each record starts, by open addressing. */
  private slots: Int32Array = new Int32Array(INITIAL_CAPACITY);
  private records: Int32Array = new Int32Array(INITIAL_CAPACITY);
  private last: number = EMPTY;
  private free: number = 1;
  private count: number = 0;

  /** The string's code. An unknown string gets `newCode`, which is higher than all before. */
  intern(bytes: Buffer, start: number, end: number, newCode: number): number {
    const size = end - start;
    const record = this.free;
    if (record + TEXT + (size >>> 2) >= this.records.length)
      this.records = grown(this.records, record + TEXT + size + 1);
    const { records, slots } = this;

    // The string is laid down as if it were new, and becomes a record only if it is.
    let hash = size;
    let after = record + TEXT;
    let at = start;
    for (; at + 4 <= end; at += 4) {
      const word = bytes[at] | (bytes[at + 1] << 8) | (bytes[at + 2] << 16) | (bytes[at + 3] << 24);
      records[after++] = word;
      hash = mixHash(hash, word);
    }
    let tail = 0;
    for (; at < end; at++) tail = (tail << 8) | bytes[at];
    records[after++] = tail;
    records[record + SIZE] = size;
    hash = mixHash(hash, tail);

    const mask = slots.length - 1;
    let slot = hash & mask;
    for (let known = slots[slot]; known !== EMPTY; known = slots[slot]) {
      let field = SIZE;
      while (record + field < after && records[known + field] === records[record + field]) field++;
      if (record + field === after) return records[known + CODE];
      slot = (slot + 1) & mask;
    }
    this.keep(slot, hash, newCode, after);
    return newCode;
  }

  /** Forgets the codes from `code` on. Undoing the latest insertions leaves no gap in any probe sequence. */
  truncate(code: number): void {
    const { records, slots } = this;
    while (this.last !== EMPTY && records[this.last + CODE] >= code) {
      slots[this.slotHolding(this.last, records[this.last + HASH])] = EMPTY;
      this.free = this.last;
      this.last = records[this.last + PREVIOUS];
      this.count--;
    }
  }

  clear(): void {
    this.slots = trimmed(this.slots, 2 * this.count);
    this.records = trimmed(this.records, this.free);
    if (this.count > 0) this.slots.fill(EMPTY);
    this.last = EMPTY;
    this.free = 1;
    this.count = 0;
  }

  private keep(slot: number, hash: number, code: number, after: number): void {
    const record = this.free;
    this.records[record + HASH] = hash;
    this.records[record + CODE] = code;
    this.records[record + PREVIOUS] = this.last;
    this.slots[slot] = record;
    this.last = record;
    this.free = after;
    if (4 * ++this.count > this.slots.length) this.rehash();
  }

  private rehash(): void {
    const { records } = this;
    this.slots = new Int32Array(2 * this.slots.length);
    for (let record = 1; record < this.free; record += TEXT + (records[record + SIZE] >>> 2) + 1) {
      this.slots[this.slotHolding(EMPTY, records[record + HASH])] = record;
    }
  }

  private slotHolding(content: number, hash: number): number {
    const mask = this.slots.length - 1;
    let slot = hash & mask;
    while (this.slots[slot] !== content) slot = (slot + 1) & mask;
    return slot;
  }
}
