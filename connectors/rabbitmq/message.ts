import { type Message, type Position, type Span, spanOf } from '../../src/plugin.ts';
import { NO_CAPTURES, type TopicMatcher } from '../common/topic-matcher.ts';
import type { Captures } from '../common/topic-pattern.ts';
import type { Delivery } from './delivery.ts';
import { readHeader, readHeaderNames, readTimestamp } from './headers.ts';

export class RabbitMqMessage implements Message {
  readonly position: Position;
  readonly topic: string;
  readonly partition: undefined;
  readonly received: number = Date.now();
  readonly key: null = null;
  readonly value: Span;
  readonly captures: Captures;
  private readonly properties: Span;

  constructor({ tag, routingKey, properties, body }: Delivery, matcher: TopicMatcher) {
    this.position = tag;
    this.topic = routingKey;
    this.value = body;
    this.captures = (matcher.names.length > 0 && matcher.match(routingKey)) || NO_CAPTURES;
    this.properties = properties;
  }

  get timestamp(): number | undefined {
    return readTimestamp(this.properties);
  }

  header(name: string): Span | undefined {
    const bytes = readHeader(this.properties, name);
    return bytes && spanOf(bytes);
  }

  headerNames(): string[] {
    return readHeaderNames(this.properties);
  }
}
