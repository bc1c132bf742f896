import { mixHash } from '../../core/byte-view.ts';
import type { ScalarColumn } from '../columns.ts';
import type { Rows } from '../rows.ts';
import { hashKey } from './key-index.ts';

const INDEX_BITS = 9;
const REGISTERS = 2 ** INDEX_BITS;
const BIAS = 0.7213 / (1 + 1.079 / REGISTERS);

/**
 * Counts distinct keys to within about 5% in constant memory, as a HyperLogLog. Merging two counters gives the count
 * of their union, so replicas and later runs can share one, and a key that comes and goes counts once.
 */
export class KeyCounter {
  /** For the hashes that begin with each index, the longest run of zeros that has followed, plus one. */
  private readonly registers: Uint8Array = new Uint8Array(REGISTERS);
  count: number = 0;

  /** Takes the key columns only. */
  add(keys: Rows): void {
    const { registers } = this;
    const { length } = keys;
    const columns = keys.columns as readonly ScalarColumn[];
    let hasChanged = false;
    for (let row = 0; row < length; row++) {
      // The hashes of consecutive numbers are too evenly spread to pass for random ones.
      const hash = mixHash(mixHash(hashKey(columns, row), 0), 0);
      const index = hash >>> (32 - INDEX_BITS);
      const rank = Math.clz32((hash << INDEX_BITS) | (REGISTERS >> 1)) + 1;
      if (rank <= registers[index]) continue;
      registers[index] = rank;
      hasChanged = true;
    }
    if (hasChanged) this.recount();
  }

  /** Takes what `serialize` has given. */
  merge(serialized: string): void {
    for (const [index, rank] of Buffer.from(serialized, 'base64').subarray(0, REGISTERS).entries())
      this.registers[index] = Math.max(this.registers[index], rank);
    this.recount();
  }

  serialize(): string {
    return this.count > 0 ? Buffer.from(this.registers).toString('base64') : '';
  }

  private recount(): void {
    const empty = this.registers.reduce((count, rank) => count + Number(rank === 0), 0);
    const estimate = (BIAS * REGISTERS ** 2) / this.registers.reduce((sum, rank) => sum + 1 / (1 << rank), 0);
    // While many registers are empty, their number tells more.
    const isSparse = empty > 0 && estimate < 2.5 * REGISTERS;
    this.count = isSparse ? REGISTERS * Math.log(REGISTERS / empty) : estimate;
  }
}
