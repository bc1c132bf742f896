// What rows take in the server's heap, by the layout of a 64-bit JVM with compressed references.
import { isAscii } from 'node:buffer';
import type { ColumnType } from '../core/types.ts';
import { sharesStrings } from './arrow/index.ts';
import type { BytePool } from './columns/byte-pool.ts';
import { NULL_CODE } from './columns/bytes.ts';
import type { BytesColumn, Column, ListColumn, MapColumn, UnionColumn } from './columns.ts';
import type { TableHeader } from './header.ts';
import type { Rows } from './rows.ts';

type TypeName = ColumnType['name'];

const REFERENCE_BYTES = 4;
/** An array's header, and the padding that follows it on average. */
const ARRAY_BYTES = 20;
const STRING_BYTES = 24 + ARRAY_BYTES;
/** A BigDecimal, and its BigInteger. */
const DECIMAL_BYTES = 40 + 40 + ARRAY_BYTES;
/** A boxed number, a date or a time. */
const BOX_BYTES = 24;
/** A LinkedHashMap with its smallest hash table, and then each entry. */
const MAP_BYTES = 56 + 80;
const MAP_ENTRY_BYTES = 44;
/** A key's part of the hash table that finds its row, which is between a quarter and half full. */
const KEY_ENTRY_BYTES = 40;
/** What an object is taken to need before any has been seen. */
const UNSEEN_OBJECT_BYTES = 56;
/** The types that a column stores in place. All others are references to objects. */
const WIDTHS: Partial<Record<TypeName, number>> = {
  boolean: 1,
  byte: 1,
  short: 2,
  char: 2,
  int: 4,
  float: 4,
  long: 8,
  double: 8,
  instant: 8,
};
const SAMPLED_STRINGS = 64;
/** Up to this size, seeing that all strings are ASCII is quicker than decoding a sample. */
const MOST_SCANNED_BYTES = 2 ** 18;
/** Steps of this fraction visit a range evenly, and never fall in with a pattern in the data. */
const GOLDEN_RATIO = (Math.sqrt(5) - 1) / 2;
const BEYOND_LATIN_1 = /[\u0100-\uffff]/;

/** What every row takes whatever its values. In a keyed table, that stays taken when the row is deleted. */
export function slotBytes({ kind, keys, columns }: TableHeader): number {
  const cells = sum(columns.map(({ type }) => WIDTHS[type.name] ?? REFERENCE_BYTES));
  if (kind !== 'keyed') return cells;
  // The hash table holds each key as an object: a tuple of several columns, or else a box or the value itself.
  const keyColumns = columns.filter(({ name }) => keys.includes(name));
  const isObject = keyColumns.length === 1 && !WIDTHS[keyColumns[0].type.name];
  return cells + KEY_ENTRY_BYTES + (isObject ? 0 : 16 + 8 * keyColumns.length);
}

/** A guess for the rows of a table that nobody has measured. */
export function typicalRowBytes(header: TableHeader): number {
  const objects = header.columns.filter(({ type }) => !WIDTHS[type.name]);
  return slotBytes(header) + objects.length * UNSEEN_OBJECT_BYTES;
}

/** What the objects that these rows refer to take, when they arrive as one upload. */
export function objectBytes(rows: Rows, acceptsDictionaries: boolean): number {
  return sum(
    rows.headers.map((header, index) => {
      const column = rows.columns[index];
      if (WIDTHS[header.type.name]) return 0;
      return valueBytes(header.type, column, acceptsDictionaries && sharesStrings(header, column));
    }),
  );
}

/** For a column whose every value is an object. */
function valueBytes(type: ColumnType, column: Column, isShared: boolean = false): number {
  switch (type.name) {
    case 'string':
    case 'json': {
      const strings = column as BytesColumn;
      const [count, bytes] = isShared ? [strings.pool.count, strings.pool.byteLength] : totalsOf(strings);
      return count * STRING_BYTES + bytes * storedPerUtf8Byte(strings.pool);
    }
    case 'bytes':
    case 'decimal': {
      const [count, bytes] = totalsOf(column as BytesColumn);
      return count * (type.name === 'bytes' ? ARRAY_BYTES : DECIMAL_BYTES) + bytes;
    }
    case 'array':
      return column.length * ARRAY_BYTES + elementBytes(type.element, (column as ListColumn).element);
    case 'map': {
      const { keys, values } = column as MapColumn;
      const entries = keys.length * MAP_ENTRY_BYTES + valueBytes({ name: 'string' }, keys);
      return column.length * MAP_BYTES + entries + valueBytes(type.value, values);
    }
    case 'union':
      return sum((column as UnionColumn).members.map((each, index) => valueBytes(type.members[index], each)));
    case 'boolean':
    case 'byte':
      // Java keeps one box for each of their values.
      return 0;
    default:
      return column.length * BOX_BYTES;
  }
}

/** An array holds booleans and instants as objects, unlike a column. */
function elementBytes(type: ColumnType, elements: Column): number {
  const width = type.name === 'boolean' || type.name === 'instant' ? undefined : WIDTHS[type.name];
  return width ? elements.length * width : elements.length * REFERENCE_BYTES + valueBytes(type, elements);
}

/** The number of values and their bytes, with a value that repeats counted each time. */
function totalsOf({ pool, codes, length }: BytesColumn): [count: number, bytes: number] {
  if (pool.count === length) return [length, pool.byteLength];
  let count = 0;
  let bytes = 0;
  for (let row = 0; row < length; row++) {
    if (codes[row] === NULL_CODE) continue;
    count++;
    bytes += pool.sizeOf(codes[row]);
  }
  return [count, bytes];
}

/** Java stores a byte for each character of a Latin-1 string, and two for each character of any other. */
function storedPerUtf8Byte(pool: BytePool): number {
  if (pool.byteLength <= MOST_SCANNED_BYTES && isAscii(pool.bytes.subarray(0, pool.byteLength))) return 1;
  const isSampled = pool.count > SAMPLED_STRINGS;
  let stored = 0;
  let utf8 = 0;
  for (let index = 0; index < Math.min(pool.count, SAMPLED_STRINGS); index++) {
    const bytes = pool.bytesOf(isSampled ? Math.floor(((index * GOLDEN_RATIO) % 1) * pool.count) : index);
    const text = bytes.toString();
    stored += BEYOND_LATIN_1.test(text) ? 2 * text.length : text.length;
    utf8 += bytes.length;
  }
  return utf8 > 0 ? stored / utf8 : 1;
}

function sum(numbers: readonly number[]): number {
  return numbers.reduce((total, each) => total + each, 0);
}
