// Reads the properties and headers of a delivery as exact text, where they lie.
import { type Span, withPoint } from '../../src/plugin.ts';

const FLAGS_BYTES = 2;
const FIRST_FLAG = 0x8000;
/** Before a long string, a table or an array. */
const LENGTH_BYTES = 4;
const MAX_NESTING = 64;
const ABSENT = -1;
const PERSISTENT = 2;

/** In the order of their flags, each with the tag of its type. */
const PROPERTIES: readonly (readonly [name: string, tag: string])[] = [
  ['content-type', 'short'],
  ['content-encoding', 'short'],
  ['headers', 'F'],
  ['delivery-mode', 'B'],
  ['priority', 'B'],
  ['correlation-id', 'short'],
  ['reply-to', 'short'],
  ['expiration', 'short'],
  ['message-id', 'short'],
  ['timestamp', 'T'],
  ['type', 'short'],
  ['user-id', 'short'],
  ['app-id', 'short'],
];
const indexOf = (wanted: string): number => PROPERTIES.findIndex(([name]) => name === wanted);
const HEADERS = indexOf('headers');
const DELIVERY_MODE = indexOf('delivery-mode');
const TIMESTAMP = indexOf('timestamp');
/** The properties that are shown as headers. */
const INDEX_BY_NAME: ReadonlyMap<string, number> = new Map(
  PROPERTIES.flatMap(([name], index) => (index === HEADERS ? [] : [[name, index]])),
);

type Scalar = readonly [
  size: number,
  read: (bytes: Buffer, at: number) => number | bigint | boolean | string,
];

const SCALARS: Readonly<Record<string, Scalar | undefined>> = {
  t: [1, (bytes, at) => bytes[at] !== 0],
  b: [1, (bytes, at) => bytes.readInt8(at)],
  B: [1, (bytes, at) => bytes.readUInt8(at)],
  s: [2, (bytes, at) => bytes.readInt16BE(at)],
  u: [2, (bytes, at) => bytes.readUInt16BE(at)],
  I: [4, (bytes, at) => bytes.readInt32BE(at)],
  i: [4, (bytes, at) => bytes.readUInt32BE(at)],
  l: [8, (bytes, at) => bytes.readBigInt64BE(at)],
  L: [8, (bytes, at) => bytes.readBigInt64BE(at)],
  T: [8, (bytes, at) => bytes.readBigUInt64BE(at)],
  f: [4, (bytes, at) => bytes.readFloatBE(at)],
  d: [8, (bytes, at) => bytes.readDoubleBE(at)],
  D: [5, (bytes, at) => withPoint(BigInt(bytes.readInt32BE(at + 1)), bytes[at])],
};

/** Text and byte arrays are Buffers, and every other scalar is its spelling. */
type Field = Buffer | string | null | Field[] | Map<string, Field>;

export function isPersistent(properties: Span): boolean {
  const at = propertyAt(properties, DELIVERY_MODE);
  return at !== ABSENT && properties.bytes[at] === PERSISTENT;
}

/** In epoch milliseconds. The broker's own stamp, where it is set to add one, is finer than the property's seconds. */
export function readTimestamp(properties: Span): number | undefined {
  const stamp = headerField(properties, 'timestamp_in_ms');
  if (typeof stamp === 'string' && Number.isFinite(Number(stamp))) return Number(stamp);
  const seconds = propertyField(properties, TIMESTAMP);
  return seconds === null ? undefined : Number(seconds) * 1000;
}

/** A header wins over a property of the same name. Tables and arrays become JSON. */
export function readHeader(properties: Span, name: string): Buffer | undefined {
  const index = INDEX_BY_NAME.get(name);
  const field =
    headerField(properties, name) ?? (index === undefined ? null : propertyField(properties, index));
  if (field === null) return undefined;
  return Buffer.isBuffer(field) ? field : Buffer.from(toJson(field));
}

export function readHeaderNames(properties: Span): string[] {
  const names = PROPERTIES.flatMap(([name], index) => {
    const field = propertyField(properties, index);
    if (field instanceof Map) return [...field.keys()].filter((key) => field.get(key) !== null);
    return field === null ? [] : name;
  });
  return [...new Set(names)];
}

function propertyAt({ bytes, start }: Span, wanted: number): number {
  const flags = bytes.readUInt16BE(start);
  if ((flags & (FIRST_FLAG >> wanted)) === 0) return ABSENT;
  let at = start + FLAGS_BYTES;
  for (let index = 0; index < wanted; index++) {
    if (flags & (FIRST_FLAG >> index)) at = fieldEnd(bytes, at, PROPERTIES[index][1]);
  }
  return at;
}

function propertyField(properties: Span, index: number): Field {
  const at = propertyAt(properties, index);
  return at === ABSENT ? null : readField(properties.bytes, at, PROPERTIES[index][1], 0);
}

/** The last header of that name. The others are only skipped. */
function headerField(properties: Span, name: string): Field {
  const { bytes } = properties;
  const tableAt = propertyAt(properties, HEADERS);
  if (tableAt === ABSENT) return null;
  const end = fieldEnd(bytes, tableAt, 'F');
  let at = tableAt + LENGTH_BYTES;
  const nameBytes = at < end ? Buffer.byteLength(name) : 0;
  let field: Field = null;
  while (at < end) {
    const tagAt = fieldEnd(bytes, at, 'short');
    const tag = String.fromCharCode(bytes[tagAt]);
    if (bytes[at] === nameBytes && bytes.toString('utf8', at + 1, tagAt) === name)
      field = readField(bytes, tagAt + 1, tag, 1);
    at = fieldEnd(bytes, tagAt + 1, tag);
  }
  return field;
}

function fieldEnd(bytes: Buffer, at: number, tag: string): number {
  if (tag === 'short') return at + 1 + bytes[at];
  if (tag === 'S' || tag === 'x' || tag === 'F' || tag === 'A')
    return at + LENGTH_BYTES + bytes.readUInt32BE(at);
  // Besides the scalars only void is left, because the broker refuses any other tag.
  return at + (SCALARS[tag]?.[0] ?? 0);
}

function readField(bytes: Buffer, at: number, tag: string, depth: number): Field {
  const scalar = SCALARS[tag];
  if (scalar) return String(scalar[1](bytes, at));
  const end = fieldEnd(bytes, at, tag);
  if (end === at) return null;
  const content = bytes.subarray(at + (tag === 'short' ? 1 : LENGTH_BYTES), end);
  return (tag === 'F' || tag === 'A') && depth <= MAX_NESTING
    ? readContainer(content, tag, depth + 1)
    : content;
}

function readContainer(bytes: Buffer, kind: 'F' | 'A', depth: number): Field {
  const entries: [string, Field][] = [];
  for (let at = 0; at < bytes.length; ) {
    const tagAt = kind === 'F' ? fieldEnd(bytes, at, 'short') : at;
    const tag = String.fromCharCode(bytes[tagAt]);
    entries.push([bytes.toString('utf8', at + 1, tagAt), readField(bytes, tagAt + 1, tag, depth)]);
    at = fieldEnd(bytes, tagAt + 1, tag);
  }
  return kind === 'F' ? new Map(entries) : entries.map(([, field]) => field);
}

function toJson(field: Field): string {
  if (Buffer.isBuffer(field)) return JSON.stringify(field.toString());
  if (Array.isArray(field)) return `[${field.map(toJson).join(',')}]`;
  if (!(field instanceof Map)) return String(field);
  return `{${[...field].map(([name, value]) => `${JSON.stringify(name)}:${toJson(value)}`).join(',')}}`;
}
