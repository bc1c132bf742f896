// Refuses topics that the table or the broker cannot serve.
import type { IConnackPacket } from 'mqtt';
import { BridgeError, type TableKind } from '../../src/plugin.ts';
import { featureMissing } from './errors.ts';
import type { MqttOptions } from './options.ts';
import { findOverlap, isShared, subscriptionOf, type Topic } from './topics.ts';

export function checkTopics(topics: readonly Topic[], tableKind: TableKind): void {
  const shared = topics.find((topic) => isShared(subscriptionOf(topic)));
  if (shared && tableKind === 'keyed') {
    const message = `A keyed table needs its messages in order, which a shared subscription does not keep. Remove "${shared.prefix}" from topics.`;
    throw new BridgeError('MQTT_SHARED_KEYED', message, { retry: false });
  }
  const overlap = findOverlap(topics);
  if (overlap && tableKind !== 'keyed') {
    const [first, second] = overlap.map(subscriptionOf);
    const message = `The topics "${first}" and "${second}" overlap, so the broker may send a message twice. Use one wider filter, with exclude.`;
    throw new BridgeError('MQTT_TOPICS_OVERLAP', message, { retry: false });
  }
}

/** A broker may grant what it has said that it cannot do: RabbitMQ takes `$share` for a topic's first level. */
export function checkCapabilities(
  connack: IConnackPacket | undefined,
  filters: readonly string[],
  options: MqttOptions,
): void {
  const { sharedSubscriptionAvailable, wildcardSubscriptionAvailable } = connack?.properties ?? {};
  const shared = filters.find(isShared);
  if (shared && sharedSubscriptionAvailable === false) throw featureMissing('shared', shared, options);
  const wildcard = filters.find((filter) => /[+#]/.test(filter));
  if (wildcard && wildcardSubscriptionAvailable === false)
    throw featureMissing('wildcard', wildcard, options);
}
