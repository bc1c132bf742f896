/** Columns that can make their own values, and workloads of one such record for each message. */
import type { Column, Random, Row, Workload } from './workload.ts';

export interface Field extends Column {
  make(random: Random, seq: number, id: string): unknown;
}

export const below = (random: Random, bound: number) => Math.floor(random() * bound);

export function oneOf(name: string, words: string[]): Field {
  return { name, type: 'string', make: (random) => words[below(random, words.length)] };
}

export const words = (prefix: string, count: number) =>
  Array.from({ length: count }, (_, index) => `${prefix}${index}`);

export const price = (name: string): Field => ({
  name,
  type: 'double',
  make: (random) => below(random, 100_000) / 100,
});
export const quantity = (name: string): Field => ({
  name,
  type: 'int',
  make: (random) => below(random, 10_000),
});
export const flag = (name: string): Field => ({ name, type: 'boolean', make: (random) => random() < 0.5 });
export const micros = (name: string): Field => ({
  name,
  type: 'long',
  make: (random, seq) => 1_700_000_000_000_000 + seq * 1000 + below(random, 1000),
});

/** Every workload has these two. */
export const IDENTITY: Field[] = [
  { name: 'Id', type: 'string', make: (_, __, id) => id },
  { name: 'Seq', type: 'long', make: (_, seq) => seq },
];

/** Four strings, two longs, two doubles, an int and a boolean: about 170 bytes as JSON. */
export const TRADE: Field[] = [
  ...IDENTITY,
  oneOf('Symbol', words('SYM', 500)),
  oneOf('Exchange', ['NASDAQ', 'NYSE', 'ARCA', 'BATS', 'IEX', 'EDGX', 'MEMX', 'AMEX']),
  oneOf('Side', ['buy', 'sell']),
  micros('Timestamp'),
  price('Price'),
  price('Commission'),
  quantity('Quantity'),
  flag('Filled'),
];

/** `count` fields in all, the identity first and then each kind in turn. */
export function manyFields(count: number, kinds: ((name: string) => Field)[]): Field[] {
  const more = Array.from({ length: count - IDENTITY.length }, (_, index) =>
    kinds[index % kinds.length](`Field${index}`),
  );
  return [...IDENTITY, ...more];
}

/** Null in about this share of the rows. */
export function optional(field: Field, share: number): Field {
  if (IDENTITY.includes(field)) return field;
  return { ...field, make: (random, seq, id) => (random() < share ? null : field.make(random, seq, id)) };
}

export function makeRow(fields: Field[], random: Random, seq: number, id: string): Row {
  const row: Row = {};
  for (const field of fields) row[field.name] = field.make(random, seq, id);
  return row;
}

export type Encode = (row: Row, random: Random, schemaId: number) => string | Uint8Array;

export function records(fields: Field[], encode: Encode = (row) => JSON.stringify(row)): Workload {
  return {
    columns: fields,
    start: (random, schemaId) => (seq, id) => {
      const row = makeRow(fields, random, seq, id);
      return { value: encode(row, random, schemaId), rows: [row] };
    },
  };
}
