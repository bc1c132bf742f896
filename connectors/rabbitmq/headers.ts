// Reads the properties and headers of a content header frame as exact text.
import { withPoint } from '../../src/plugin.ts';

/** Frame type, channel and size, then class, weight and body size. */
const FLAGS_OFFSET = 19;
const MAX_NESTING = 64;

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

const PROPERTY_FLAGS: ReadonlyMap<string, number> = new Map(
  PROPERTIES.map(([name, tag], index) => [name, tag === 'F' ? 0 : 0x8000 >> index]),
);

export function hasProperty(frame: Buffer, name: string): boolean {
  return (frame.readUInt16BE(FLAGS_OFFSET) & (PROPERTY_FLAGS.get(name) ?? 0)) !== 0;
}

/** Text and byte arrays are Buffers, and every other scalar is its spelling. */
type Field = Buffer | string | null | Field[] | Map<string, Field>;

/** A header wins over a property of the same name. Tables and arrays become JSON. */
export function readHeaders(frame: Buffer): Map<string, Buffer> {
  const reader = new FieldReader(frame.subarray(FLAGS_OFFSET + 2), 0);
  const flags = frame.readUInt16BE(FLAGS_OFFSET);
  const headers = new Map<string, Buffer>();
  const set = (name: string, field: Field): void => {
    if (field !== null) headers.set(name, Buffer.isBuffer(field) ? field : Buffer.from(toJson(field)));
  };
  PROPERTIES.forEach(([name, tag], index) => {
    if ((flags & (0x8000 >> index)) === 0) return;
    const field = reader.field(tag);
    if (field instanceof Map) for (const entry of field) set(...entry);
    else if (!headers.has(name)) set(name, field);
  });
  return headers;
}

function toJson(field: Field): string {
  if (Buffer.isBuffer(field)) return JSON.stringify(field.toString());
  if (Array.isArray(field)) return `[${field.map(toJson).join(',')}]`;
  if (!(field instanceof Map)) return String(field);
  return `{${[...field].map(([name, value]) => `${JSON.stringify(name)}:${toJson(value)}`).join(',')}}`;
}

class FieldReader {
  private offset: number = 0;

  constructor(
    private readonly bytes: Buffer,
    private readonly depth: number,
  ) {}

  field(tag: string = this.take(1).toString()): Field {
    switch (tag) {
      case 'short':
        return this.take(this.take(1)[0]);
      case 'S':
      case 'x':
        return this.sized();
      case 'F':
      case 'A':
        return this.container(tag);
      case 't':
        return String(this.take(1)[0] !== 0);
      case 'b':
        return String(this.take(1).readInt8());
      case 'B':
        return String(this.take(1).readUInt8());
      case 's':
        return String(this.take(2).readInt16BE());
      case 'u':
        return String(this.take(2).readUInt16BE());
      case 'I':
        return String(this.take(4).readInt32BE());
      case 'i':
        return String(this.take(4).readUInt32BE());
      case 'l':
      case 'L':
        return String(this.take(8).readBigInt64BE());
      case 'T':
        return String(this.take(8).readBigUInt64BE());
      case 'f':
        return String(this.take(4).readFloatBE());
      case 'd':
        return String(this.take(8).readDoubleBE());
      case 'D':
        return decimalText(this.take(5));
      default:
        // Only void is left: amqplib has refused any other tag.
        return null;
    }
  }

  private container(tag: 'F' | 'A'): Field {
    const inner = new FieldReader(this.sized(), this.depth + 1);
    if (this.depth > MAX_NESTING) return inner.bytes;
    const table = new Map<string, Field>();
    const array: Field[] = [];
    while (inner.offset < inner.bytes.length) {
      if (tag === 'F') table.set(String(inner.field('short')), inner.field());
      else array.push(inner.field());
    }
    return tag === 'F' ? table : array;
  }

  private sized(): Buffer {
    return this.take(this.take(4).readUInt32BE());
  }

  private take(length: number): Buffer {
    this.offset += length;
    return this.bytes.subarray(this.offset - length, this.offset);
  }
}

function decimalText(bytes: Buffer): string {
  return withPoint(BigInt(bytes.readInt32BE(1)), bytes[0]);
}
