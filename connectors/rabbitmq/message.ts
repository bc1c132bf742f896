import type { Message as Delivery } from 'amqplib';
import type { Message, Position, Span } from '../../src/plugin.ts';
import { NO_CAPTURES, type TopicMatcher } from '../common/topic-matcher.ts';
import type { Captures } from '../common/topic-pattern.ts';
import type { FramedProperties } from './frames.ts';
import { hasProperty, readHeaders } from './headers.ts';

export class RabbitMqMessage implements Message {
  readonly position: Position;
  readonly topic: string;
  readonly partition: undefined;
  readonly timestamp: number | undefined;
  readonly received: number = Date.now();
  readonly key: null = null;
  readonly value: Span;
  readonly captures: Captures;
  private readonly frame: Buffer;
  /** The headers as amqplib read them. Their values are not exact, but their names are. */
  private readonly table: object | undefined;
  private headers: Map<string, Buffer> | undefined = undefined;

  constructor({ fields, properties, content }: Delivery, matcher: TopicMatcher) {
    const { frame, timestamp, headers } = properties as unknown as FramedProperties;
    this.position = fields.deliveryTag;
    this.topic = fields.routingKey;
    // The broker's own stamp, where it is set to add one, is finer than the property's seconds.
    const stamp: unknown = headers?.timestamp_in_ms;
    this.timestamp = typeof stamp === 'number' ? stamp : timestamp && timestamp * 1000;
    this.value = { bytes: content, start: 0, end: content.length };
    this.captures = (matcher.names.length > 0 && matcher.match(this.topic)) || NO_CAPTURES;
    this.frame = frame;
    this.table = headers;
  }

  header(name: string): Span | undefined {
    if (!(this.table && name in this.table) && !hasProperty(this.frame, name)) return undefined;
    const bytes = this.allHeaders().get(name);
    return bytes && { bytes, start: 0, end: bytes.length };
  }

  headerNames(): string[] {
    return [...this.allHeaders().keys()];
  }

  private allHeaders(): Map<string, Buffer> {
    this.headers ??= readHeaders(this.frame);
    return this.headers;
  }
}
