import { mixHash } from '../../core/byte-view.ts';
import { grown, INITIAL_CAPACITY, trimmed } from '../columns/buffers.ts';
import type { KeyColumn } from './key-columns.ts';

export const NO_KEY: number = -1;

export function hashKey(columns: readonly KeyColumn[], row: number): number {
  let hash = 0;
  for (let index = 0; index < columns.length; index++) hash = mixHash(hash, columns[index].hash(row));
  return hash;
}

/** The top bits of a hash are the best mixed. */
function homeOf(hash: number, mask: number): number {
  return (hash >>> Math.clz32(mask)) & mask;
}

/** Numbers the distinct keys in some columns from 0, in the order that they are added. */
export class KeyIndex {
  count: number = 0;
  /** For each key, the row that added it. */
  rows: Int32Array = new Int32Array(INITIAL_CAPACITY);
  /** Open addressing, in pairs: a key's hash, and its number plus one. */
  private slots: Int32Array = new Int32Array(INITIAL_CAPACITY);

  constructor(private readonly columns: readonly KeyColumn[]) {}

  /** The number of this row's key, which is `count` if the key is new. */
  add(row: number): number {
    const hash = hashKey(this.columns, row);
    const slot = this.slotOf(this.columns, row, hash);
    if (this.slots[slot + 1] !== 0) return this.slots[slot + 1] - 1;
    const key = this.count++;
    if (key === this.rows.length) this.rows = grown(this.rows, 0);
    this.rows[key] = row;
    this.slots[slot] = hash;
    this.slots[slot + 1] = key + 1;
    if (4 * this.count > this.slots.length) this.rehash();
    return key;
  }

  /** Looks up a row of other columns of the same types. */
  find(columns: readonly KeyColumn[], row: number): number {
    return this.slots[this.slotOf(columns, row, hashKey(columns, row)) + 1] - 1;
  }

  clear(): void {
    this.rows = trimmed(this.rows, this.count);
    this.slots = trimmed(this.slots, 4 * this.count).fill(0);
    this.count = 0;
  }

  private slotOf(columns: readonly KeyColumn[], row: number, hash: number): number {
    const { slots } = this;
    const mask = slots.length - 2;
    let slot = homeOf(hash, mask);
    while (slots[slot + 1] !== 0) {
      if (slots[slot] === hash && this.matches(this.rows[slots[slot + 1] - 1], columns, row)) break;
      slot = (slot + 2) & mask;
    }
    return slot;
  }

  private matches(ownRow: number, columns: readonly KeyColumn[], row: number): boolean {
    for (let index = 0; index < columns.length; index++) {
      if (!this.columns[index].equals(ownRow, columns[index], row)) return false;
    }
    return true;
  }

  private rehash(): void {
    const old = this.slots;
    const slots = new Int32Array(2 * old.length);
    const mask = slots.length - 2;
    for (let from = 0; from < old.length; from += 2) {
      if (old[from + 1] === 0) continue;
      let slot = homeOf(old[from], mask);
      while (slots[slot + 1] !== 0) slot = (slot + 2) & mask;
      slots[slot] = old[from];
      slots[slot + 1] = old[from + 1];
    }
    this.slots = slots;
  }
}
