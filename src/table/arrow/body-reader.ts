import { Buffer as BufferEntry } from 'apache-arrow/fb/buffer';
import { FieldNode } from 'apache-arrow/fb/field-node';
import type { RecordBatch } from 'apache-arrow/fb/record-batch';
import { Type } from 'apache-arrow/fb/type';
import type { WireField } from './fields.ts';

export interface ArrayNode {
  readonly length: number;
  /** Absent when no row is null. */
  readonly validity: Buffer | undefined;
}

export function isBitSet(bitmap: Buffer, index: number): boolean {
  return ((bitmap[index >>> 3] >>> (index & 7)) & 1) === 1;
}

export function isNullIn({ validity }: ArrayNode, index: number): boolean {
  return validity !== undefined && !isBitSet(validity, index);
}

function bufferCountOf(field: WireField): number {
  if (field.dictionary) return 2;
  switch (field.type) {
    case Type.Null:
    case Type.RunEndEncoded:
      return 0;
    case Type.Struct_:
    case Type.FixedSizeList:
      return 1;
    case Type.Union:
      return field.sparse ? 1 : 2;
    case Type.Utf8:
    case Type.Binary:
    case Type.ListView:
      return 3;
    default:
      return 2;
  }
}

/** Hands out the nodes and buffers of a record batch in their order. */
export class BodyReader {
  private readonly body: Buffer;
  private readonly node: FieldNode = new FieldNode();
  private readonly entry: BufferEntry = new BufferEntry();
  private nodeIndex: number = 0;
  private bufferIndex: number = 0;

  constructor(
    private readonly batch: RecordBatch,
    body: Uint8Array,
  ) {
    // Typed arrays need aligned memory, which a body inside a network message rarely has.
    const aligned = body.byteOffset % 8 === 0 ? body : new Uint8Array(body);
    this.body = Buffer.from(aligned.buffer, aligned.byteOffset, aligned.byteLength);
  }

  /** The length of an array that has no validity bitmap. */
  nextLength(): number {
    this.batch.nodes(this.nodeIndex++, this.node);
    return Number(this.node.length());
  }

  nextNode(): ArrayNode {
    const length = this.nextLength();
    const bitmap = this.nextBuffer();
    return { length, validity: bitmap.length > 0 && this.node.nullCount() > 0n ? bitmap : undefined };
  }

  nextBuffer(): Buffer {
    this.batch.buffers(this.bufferIndex++, this.entry);
    const offset = Number(this.entry.offset());
    return this.body.subarray(offset, offset + Number(this.entry.length()));
  }

  /** Reads signed integers whose values fit in 32 bits. An empty buffer gives none. */
  nextIntegers(length: number, bits: number = 32): Int32Array {
    const { buffer, byteOffset, byteLength } = this.nextBuffer();
    if (byteLength === 0) return new Int32Array(0);
    if (bits === 8) return new Int32Array(new Int8Array(buffer, byteOffset, length));
    if (bits === 16) return new Int32Array(new Int16Array(buffer, byteOffset, length));
    if (bits === 32) return new Int32Array(buffer, byteOffset, length);
    return new Int32Array(buffer, byteOffset, 2 * length).filter((_, index) => index % 2 === 0);
  }

  skip(field: WireField): void {
    this.nodeIndex++;
    this.bufferIndex += bufferCountOf(field);
    if (!field.dictionary) for (const child of field.children ?? []) this.skip(child);
  }
}
