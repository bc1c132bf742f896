/** Messages and sessions for tests. Each call has a connection of its own, so nothing needs closing. */
import { connectAsync, type IClientOptions, type IClientPublishOptions, type MqttClient } from 'mqtt';
import { toBytes } from './payload.ts';

type Broker = { url: string };

/** Mosquitto's default for unacknowledged messages from one client. */
const PUBLISH_WINDOW = 20;

export async function withMqttClient<T>(
  broker: Broker,
  options: IClientOptions,
  use: (client: MqttClient) => Promise<T>,
): Promise<T> {
  const client = await connectAsync(
    broker.url,
    { protocolVersion: 5, reconnectPeriod: 0, ...options },
    false,
  );
  const lost = new Promise<never>((_, reject) => {
    client.on('error', reject).once('close', () => reject(new Error('The MQTT connection closed.')));
  });
  try {
    return await Promise.race([use(client), lost]);
  } finally {
    await client.endAsync(!client.connected);
  }
}

/** Publishes in order, with QoS 1 unless a message says otherwise, and awaits the acknowledgements. */
export function publishMqtt(
  broker: Broker,
  messages: Iterable<{ topic: string; payload: unknown } & IClientPublishOptions>,
  options: IClientOptions = {},
): Promise<void> {
  const remaining = messages[Symbol.iterator]();
  return withMqttClient(broker, options, async (client) => {
    const publishRest = async () => {
      for (let next = remaining.next(); !next.done; next = remaining.next()) {
        const { topic, payload, ...rest } = next.value;
        await client.publishAsync(topic, toBytes(payload), { qos: 1, ...rest });
      }
    };
    await Promise.all(Array.from({ length: PUBLISH_WINDOW }, publishRest));
  });
}

/** Leaves a persistent session behind, so that the broker queues messages for a client that is yet to come. */
export async function openSession(broker: Broker, clientId: string, filters: string[]): Promise<void> {
  const options = { clientId, clean: false, properties: { sessionExpiryInterval: 3600 } };
  await withMqttClient(broker, options, (client) => client.subscribeAsync(filters, { qos: 1 }));
}
