import type { IPublishPacket } from 'mqtt';
import type { Message, Position, Span } from '../../src/plugin.ts';
import type { Captures } from '../common/topic-pattern.ts';

type Properties = NonNullable<IPublishPacket['properties']>;

/** The properties that appear as headers, beside the user properties. */
const PROPERTY_HEADERS: ReadonlyMap<string, 'contentType' | 'responseTopic' | 'correlationData'> = new Map([
  ['content-type', 'contentType'],
  ['response-topic', 'responseTopic'],
  ['correlation-data', 'correlationData'],
]);

export class MqttMessage implements Message {
  readonly position: Position;
  readonly topic: string;
  readonly partition: undefined;
  readonly timestamp: undefined;
  readonly received: number = Date.now();
  readonly key: null = null;
  readonly value: Span | null;
  readonly captures: Captures;
  private readonly properties: Properties | undefined;

  constructor(packet: IPublishPacket, position: Position, captures: Captures) {
    const bytes = packet.payload as Buffer;
    this.position = position;
    this.topic = packet.topic;
    this.value = bytes.length === 0 ? null : { bytes, start: 0, end: bytes.length };
    this.captures = captures;
    this.properties = packet.properties;
  }

  header(name: string): Span | undefined {
    if (this.properties === undefined) return undefined;
    const property = PROPERTY_HEADERS.get(name);
    const found = this.properties.userProperties?.[name] ?? (property && this.properties[property]);
    if (found === undefined) return undefined;
    const bytes = Buffer.from(Array.isArray(found) ? found[found.length - 1] : found);
    return { bytes, start: 0, end: bytes.length };
  }

  headerNames(): string[] {
    const names = new Set([
      ...PROPERTY_HEADERS.keys(),
      ...Object.keys(this.properties?.userProperties ?? {}),
    ]);
    return [...names].filter((name) => this.header(name));
  }
}
