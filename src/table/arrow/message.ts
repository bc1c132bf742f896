import { Message } from 'apache-arrow/fb/message';
import type { MessageHeader } from 'apache-arrow/fb/message-header';
import { MetadataVersion } from 'apache-arrow/fb/metadata-version';
import { type Builder, ByteBuffer } from 'flatbuffers';

export interface IpcMessage {
  /** A bare flatbuffer, as Flight carries it. */
  readonly header: Uint8Array;
  /** Padded pieces, in order. They may be views of the columns. */
  readonly body: readonly Uint8Array[];
}

export interface ReceivedMessage {
  readonly header: Uint8Array;
  readonly body: Uint8Array;
}

const PREFIX_BYTES: number = 8;

export function paddingAfter(size: number): number {
  return -size & 7;
}

export function finishMessage(
  builder: Builder,
  kind: MessageHeader,
  content: number,
  bodyBytes: number,
): Uint8Array {
  builder.finish(Message.createMessage(builder, MetadataVersion.V5, kind, content, BigInt(bodyBytes), 0));
  return builder.asUint8Array();
}

export function openMessage(header: Uint8Array): Message {
  return Message.getRootAsMessage(new ByteBuffer(header));
}

/** Gives a header the prefix and the padding that it has in an IPC stream. */
export function frame(header: Uint8Array): Buffer {
  const framed = Buffer.alloc(PREFIX_BYTES + header.length + paddingAfter(header.length));
  framed.writeInt32LE(-1, 0);
  framed.writeInt32LE(framed.length - PREFIX_BYTES, 4);
  framed.set(header, PREFIX_BYTES);
  return framed;
}

export function unframe(framed: Uint8Array): Uint8Array {
  return framed.subarray(PREFIX_BYTES);
}

/** The pieces of a standard IPC stream. */
export function* joinStream(messages: Iterable<IpcMessage>): Generator<Uint8Array> {
  for (const { header, body } of messages) {
    yield frame(header);
    yield* body;
  }
  yield frame(new Uint8Array(0));
}

export function* splitStream(stream: Buffer): Generator<ReceivedMessage> {
  for (let at = 0; at < stream.length; ) {
    const bodyStart = at + PREFIX_BYTES + stream.readInt32LE(at + 4);
    const header = stream.subarray(at + PREFIX_BYTES, bodyStart);
    if (header.length === 0) return;
    at = bodyStart + Number(openMessage(header).bodyLength());
    yield { header, body: stream.subarray(bodyStart, at) };
  }
}
