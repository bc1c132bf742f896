// Kafka's primitive types, for the two requests that kafkajs lacks or decodes too slowly.
import type { LogId } from '../../../src/plugin.ts';

/** Exact up to 2^53, which offsets, times and producer ids stay below. */
export function int64At(view: DataView, at: number): number {
  return view.getInt32(at) * 2 ** 32 + view.getUint32(at + 4);
}

export function viewOf(bytes: Buffer): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
}

export class WireReader {
  at: number;
  private readonly view: DataView;

  constructor(private readonly bytes: Buffer) {
    this.view = viewOf(bytes);
    this.at = 0;
  }

  /** Gives the place of what was skipped. */
  skip(length: number): number {
    this.at += length;
    return this.at - length;
  }

  int16(): number {
    return this.view.getInt16(this.skip(2));
  }

  int32(): number {
    return this.view.getInt32(this.skip(4));
  }

  int64(): number {
    return int64At(this.view, this.skip(8));
  }

  unsignedVarint(): number {
    const byte = this.view.getUint8(this.skip(1));
    return byte < 0x80 ? byte : byte - 0x80 + 0x80 * this.unsignedVarint();
  }

  /** The length of a string or array in a flexible version. Null counts as empty. */
  compactLength(): number {
    return Math.max(0, this.unsignedVarint() - 1);
  }

  text(length: number, encoding: BufferEncoding = 'utf8'): string {
    return this.bytes.toString(encoding, this.skip(length), this.at);
  }

  repeat<Item>(count: number, read: () => Item): Item[] {
    const items: Item[] = [];
    while (items.length < count) items.push(read());
    return items;
  }

  skipTaggedFields(): void {
    this.repeat(this.unsignedVarint(), () => {
      this.unsignedVarint();
      this.skip(this.unsignedVarint());
    });
  }
}

export class WireWriter {
  private readonly bytes: number[] = [];

  int8(value: number): this {
    this.bytes.push(value & 0xff);
    return this;
  }

  int16(value: number): this {
    return this.int8(value >> 8).int8(value);
  }

  int32(value: number): this {
    return this.int16(value >> 16).int16(value);
  }

  int64(value: number): this {
    return this.int32(Math.floor(value / 2 ** 32)).int32(value);
  }

  unsignedVarint(value: number): this {
    return value < 0x80 ? this.int8(value) : this.int8(value | 0x80).unsignedVarint(value >>> 7);
  }

  string(value: string): this {
    const bytes = Buffer.from(value);
    this.int16(bytes.length).bytes.push(...bytes);
    return this;
  }

  compactString(value: string): this {
    const bytes = Buffer.from(value);
    this.unsignedVarint(bytes.length + 1).bytes.push(...bytes);
    return this;
  }

  finish(): Buffer {
    return Buffer.from(this.bytes);
  }
}

export function logName({ topic, partition }: LogId): string {
  return `${topic}/${partition}`;
}

export function groupBy<Item, Key>(items: readonly Item[], keyOf: (item: Item) => Key): Map<Key, Item[]> {
  const groups = new Map<Key, Item[]>();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.get(key)?.push(item)) groups.set(key, [item]);
  }
  return groups;
}

/** Nests partitions under their topics, as requests want them. */
export function byTopic<Item extends LogId>(items: readonly Item[]): { topic: string; partitions: Item[] }[] {
  return [...groupBy(items, (item) => item.topic)].map(([topic, partitions]) => ({ topic, partitions }));
}
