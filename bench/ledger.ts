/**
 * What a table must hold, worked out from the generated rows. The checksum is a sum of Java hash codes of
 * whole rows, so the server can compute it too, and the order of partitions does not matter.
 */
import type { Column, Message } from './workloads/workload.ts';

export interface Totals {
  rows: number;
  seqSum: number;
  checksum: number;
}

/** A formula takes only so many columns. */
const COLUMNS_PER_HASH = 50;
/** Keeps sums exact in a double, and makes them depend on which values share a row. */
const MODULUS = 1_000_003;
/** Deephaven's null int, and the hash of its null long. */
const NULL_INTEGER_HASH = -(2 ** 31);

const doubleBits = new Float64Array(1);
const doubleHalves = new Int32Array(doubleBits.buffer);

function stringHash(text: string): number {
  let hash = 0;
  for (let index = 0; index < text.length; index++) hash = (Math.imul(hash, 31) + text.charCodeAt(index)) | 0;
  return hash;
}

const longHash = (value: number) => value ^ Math.floor(value / 2 ** 32);

const HASHES: Record<Column['type'], (value) => number> = {
  string: (value) => stringHash(value ?? ''),
  boolean: (value) => (value == null ? 0 : value ? 1231 : 1237),
  int: (value) => value ?? NULL_INTEGER_HASH,
  long: (value) => (value == null ? NULL_INTEGER_HASH : longHash(value)),
  double(value) {
    doubleBits[0] = value ?? -Number.MAX_VALUE;
    return doubleHalves[0] ^ doubleHalves[1];
  },
  instant: (iso) => longHash(Date.parse(iso) * 1000 + Number(iso.slice(23, 26))),
  decimal: (digits) => stringHash(digits.replace(/\.?0+$/, '')),
  'map<string, int>': (map: Record<string, number>) =>
    Object.entries(map).reduce((sum, [key, value]) => (sum + (stringHash(key) ^ value)) | 0, 0),
};

function hashedOnServer({ name, type }: Column): string {
  if (type === 'instant') return `epochMicros(${name})`;
  return type === 'decimal' ? `${name}.stripTrailingZeros().toPlainString()` : name;
}

function inGroups<T>(items: T[]): T[][] {
  return Array.from({ length: Math.ceil(items.length / COLUMNS_PER_HASH) }, (_, index) =>
    items.slice(index * COLUMNS_PER_HASH, (index + 1) * COLUMNS_PER_HASH),
  );
}

/** Deephaven formulas. The sum of their values over all rows is the checksum. */
export function checksumFormulas(columns: Column[]): string[] {
  return inGroups(columns.map(hashedOnServer)).map(
    (group, index) =>
      `Hash${index} = Math.abs(java.util.Arrays.hashCode(new Object[]{${group}}) % ${MODULUS})`,
  );
}

export class Ledger {
  readonly #groups: { name: string; hash: (value) => number }[][];
  readonly #all: Totals = { rows: 0, seqSum: 0, checksum: 0 };
  readonly #latest = new Map<string, { seq: number; checksum: number }>();

  constructor(columns: Column[]) {
    this.#groups = inGroups(columns.map(({ name, type }) => ({ name, hash: HASHES[type] })));
  }

  record(id: string, seq: number, { rows, deletes }: Message): void {
    for (const row of rows) {
      let checksum = 0;
      for (const group of this.#groups) {
        let rowHash = 1;
        for (const { name, hash } of group) rowHash = (Math.imul(rowHash, 31) + hash(row[name])) | 0;
        checksum += Math.abs(rowHash % MODULUS);
      }
      this.#all.rows++;
      this.#all.seqSum += seq;
      this.#all.checksum += checksum;
      this.#latest.set(id, { seq, checksum });
    }
    if (deletes) this.#latest.delete(id);
  }

  /** For an append or blink table, after the messages were sent this many times over. */
  everyRow(times = 1): Totals {
    const { rows, seqSum, checksum } = this.#all;
    return { rows: rows * times, seqSum: seqSum * times, checksum: checksum * times };
  }

  /** For a keyed table. */
  latestRows(): Totals {
    const totals = { rows: this.#latest.size, seqSum: 0, checksum: 0 };
    for (const { seq, checksum } of this.#latest.values()) {
      totals.seqSum += seq;
      totals.checksum += checksum;
    }
    return totals;
  }
}
