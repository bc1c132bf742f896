// Tells what objects and arrays in the samples stand for.
import { Numeral } from '../../core/types.ts';
import { type Fields, isNested } from './records.ts';

/** What holds for this share of the samples is the rule, and the rest are bad messages. */
export const MOST = 0.5;

const LONGEST_TUPLE = 32;
const MANY_NAMES = 20;
/** A name in fewer than this share of the samples is rare. */
const RARE = 0.25;
/** Numbers, dates, IP and MAC addresses, and UUIDs. */
const DATA_NAME = /^([\d.:-]+|[\da-f:-]{16,})$/i;

function kindsOf(values: readonly unknown[]): Set<string> {
  const present = values.filter((value) => value !== null);
  return new Set(present.map((value) => (value instanceof Numeral ? 'bigint' : typeof value)));
}

/** Arrays such as `[1709640000, "BTC", 1.5]`, in which each place is a field. */
export function isTuples(lists: readonly unknown[][]): boolean {
  const length = lists[0]?.length ?? 0;
  if (length > LONGEST_TUPLE || lists.some((list) => list.length !== length)) return false;
  const places = Array.from({ length }, (_, index) => lists.map((list) => list[index]));
  return (
    !places.flat().every(isNested) &&
    kindsOf(places.flat()).size > 1 &&
    places.every((values) => kindsOf(values).size <= 1)
  );
}

/** Objects whose names are data: a column for each name would miss those that come later. */
export function isLookup(records: readonly Fields[], options: { isWholeMessage: boolean }): boolean {
  const names = [...new Set(records.flatMap((record) => [...record.keys()]))];
  const values = records.flatMap((record) => [...record.values()]);
  if (kindsOf(values).size !== 1) return false;
  if (names.every((name) => DATA_NAME.test(name))) return true;
  // Devices often send a few of their many fields at a time.
  if (options.isWholeMessage) return false;
  return names.length >= MANY_NAMES && values.length < RARE * names.length * records.length;
}
