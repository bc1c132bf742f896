/** A message's place in its stream. It grows with each message, and may leave gaps. */
export type Position = number;

/** A run of bytes inside a larger buffer, which saves a Buffer object for each message. */
export interface Span {
  readonly bytes: Buffer;
  readonly start: number;
  readonly end: number;
}

export interface Message {
  readonly position: Position;
  /** The routing key on RabbitMQ. */
  readonly topic: string;
  readonly partition: number | undefined;
  /** The producer's or broker's time, in epoch milliseconds. */
  readonly timestamp: number | undefined;
  /** When the bridge received it, in epoch milliseconds. */
  readonly received: number;
  readonly key: Span | null;
  /** Null asks for a delete: a Kafka tombstone, or an empty MQTT payload. */
  readonly value: Span | null;
  /** Named parts of the topic. */
  readonly captures: Readonly<Record<string, string>>;
  /** Makes it a dead letter, for this reason. A replay maps it like any other message. */
  readonly rejection?: string;
  /** The last header of that name. The span may be reused by the next call. */
  header(name: string): Span | undefined;
  headerNames(): string[];
}

/**
 * On a message whose value has no bytes, this header says why the source left the payload out.
 * The message becomes a dead letter, and stays one in a replay.
 */
export const OMITTED_PAYLOAD_HEADER = 'dh-bridge-omitted-payload';

export interface MessageParts {
  readonly position: Position;
  readonly topic: string;
  readonly value: Buffer | null;
  readonly key?: Buffer | null;
  readonly partition?: number;
  readonly timestamp?: number;
  readonly received?: number;
  readonly captures?: Readonly<Record<string, string>>;
  readonly headers?: ReadonlyMap<string, Buffer | string>;
}

export function spanOf(bytes: Buffer): Span {
  return { bytes, start: 0, end: bytes.length };
}

/** A view of the span, not a copy. */
export function bytesOf(span: Span): Buffer {
  return span.bytes.subarray(span.start, span.end);
}

export function lengthOf(span: Span | null): number {
  return span === null ? 0 : span.end - span.start;
}

const NO_CAPTURES: Readonly<Record<string, string>> = Object.freeze({});

/** A message that owns its bytes. */
export class PlainMessage implements Message {
  readonly position: Position;
  readonly topic: string;
  readonly partition: number | undefined;
  readonly timestamp: number | undefined;
  readonly received: number;
  readonly key: Span | null;
  readonly value: Span | null;
  readonly captures: Readonly<Record<string, string>>;
  private readonly headers: MessageParts['headers'];

  constructor(parts: MessageParts) {
    this.position = parts.position;
    this.topic = parts.topic;
    this.partition = parts.partition;
    this.timestamp = parts.timestamp;
    this.received = parts.received ?? Date.now();
    this.key = parts.key ? spanOf(parts.key) : null;
    this.value = parts.value ? spanOf(parts.value) : null;
    this.captures = parts.captures ?? NO_CAPTURES;
    this.headers = parts.headers;
  }

  header(name: string): Span | undefined {
    const value = this.headers?.get(name);
    if (value === undefined) return undefined;
    return spanOf(typeof value === 'string' ? Buffer.from(value) : value);
  }

  headerNames(): string[] {
    return [...(this.headers?.keys() ?? [])];
  }
}

/** Copies a reused view, so that it can be kept. */
export function copyMessage(message: Message): PlainMessage {
  const headers = new Map<string, Buffer>();
  for (const name of message.headerNames()) {
    const value = message.header(name);
    if (value) headers.set(name, Buffer.from(bytesOf(value)));
  }
  return new PlainMessage({
    position: message.position,
    topic: message.topic,
    partition: message.partition,
    timestamp: message.timestamp,
    received: message.received,
    key: message.key && Buffer.from(bytesOf(message.key)),
    value: message.value && Buffer.from(bytesOf(message.value)),
    captures: message.captures,
    headers,
  });
}
