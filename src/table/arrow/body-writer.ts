import { DictionaryBatch } from 'apache-arrow/fb/dictionary-batch';
import { MessageHeader } from 'apache-arrow/fb/message-header';
import { RecordBatch } from 'apache-arrow/fb/record-batch';
import { Builder } from 'flatbuffers';
import { finishMessage, type IpcMessage, paddingAfter } from './message.ts';

const PADDINGS: readonly Uint8Array[] = Array.from({ length: 8 }, (_, size) => new Uint8Array(size));

/** Nodes and buffers are both pairs of int64. Ours fit in 32 bits, which spares a BigInt for each. */
function writePairs(builder: Builder, numbers: readonly number[]): number {
  builder.startVector(16, numbers.length / 2, 8);
  for (let index = numbers.length - 1; index >= 0; index--) {
    builder.writeInt32(0);
    builder.writeInt32(numbers[index]);
  }
  return builder.endVector();
}

/** Collects the arrays of one record batch, without copying them. */
export class BodyWriter {
  private readonly nodes: number[] = [];
  private readonly buffers: number[] = [];
  private readonly pieces: Uint8Array[] = [];
  private size: number = 0;

  addNode(length: number, nullCount: number): void {
    this.nodes.push(length, nullCount);
  }

  addEmptyBuffer(): void {
    this.buffers.push(this.size, 0);
  }

  addBuffer(array: ArrayBufferView): void {
    // Deephaven reads buffers one after another and ignores their offsets, so lengths include the padding.
    const padding = paddingAfter(array.byteLength);
    this.buffers.push(this.size, array.byteLength + padding);
    this.size += array.byteLength + padding;
    if (array.byteLength > 0)
      this.pieces.push(new Uint8Array(array.buffer, array.byteOffset, array.byteLength));
    if (padding > 0) this.pieces.push(PADDINGS[padding]);
  }

  toRecordBatch(length: number): IpcMessage {
    const builder = this.newBuilder();
    const batch = this.writeBatch(builder, length);
    return { header: finishMessage(builder, MessageHeader.RecordBatch, batch, this.size), body: this.pieces };
  }

  toDictionary(id: number, length: number): IpcMessage {
    const builder = this.newBuilder();
    const values = this.writeBatch(builder, length);
    DictionaryBatch.startDictionaryBatch(builder);
    DictionaryBatch.addId(builder, BigInt(id));
    DictionaryBatch.addData(builder, values);
    const batch = DictionaryBatch.endDictionaryBatch(builder);
    return {
      header: finishMessage(builder, MessageHeader.DictionaryBatch, batch, this.size),
      body: this.pieces,
    };
  }

  private newBuilder(): Builder {
    return new Builder(256 + 8 * (this.nodes.length + this.buffers.length));
  }

  private writeBatch(builder: Builder, length: number): number {
    const nodes = writePairs(builder, this.nodes);
    const buffers = writePairs(builder, this.buffers);
    RecordBatch.startRecordBatch(builder);
    RecordBatch.addLength(builder, BigInt(length));
    RecordBatch.addNodes(builder, nodes);
    RecordBatch.addBuffers(builder, buffers);
    return RecordBatch.endRecordBatch(builder);
  }
}
