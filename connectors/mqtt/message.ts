import { type Message, OMITTED_PAYLOAD_HEADER, type Position, type Span } from '../../src/plugin.ts';
import type { Captures } from '../common/topic-pattern.ts';
import type { Publish } from './connection.ts';

type Properties = NonNullable<Publish['properties']>;

/** The properties that appear as headers, beside the user properties. */
const PROPERTY_HEADERS: ReadonlyMap<string, 'contentType' | 'responseTopic' | 'correlationData'> = new Map([
  ['content-type', 'contentType'],
  ['response-topic', 'responseTopic'],
  ['correlation-data', 'correlationData'],
]);

export class MqttMessage implements Message {
  readonly topic: string;
  readonly partition: undefined;
  readonly timestamp: undefined;
  readonly received: number = Date.now();
  readonly key: null = null;
  readonly value: Span | null;
  private readonly properties: Properties | undefined;

  constructor(
    packet: Publish,
    readonly position: Position,
    readonly captures: Captures,
  ) {
    const bytes = packet.payload as Buffer;
    this.topic = packet.topic;
    this.value = bytes.length === 0 && !packet.omission ? null : { bytes, start: 0, end: bytes.length };
    const { properties, omission } = packet;
    this.properties = omission
      ? {
          ...properties,
          userProperties: { ...properties?.userProperties, [OMITTED_PAYLOAD_HEADER]: omission.reason },
        }
      : properties;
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

/** The broker may rewrite topics, or the session may have a subscription that the bridge does not know. */
export class UnexpectedMessage extends MqttMessage {
  readonly rejection: string = 'the broker sent a topic that fits no filter; add it to topics or to exclude';
}
