/** Queues and messages for tests. Each call has a connection of its own, so nothing needs closing. */
import { once } from 'node:events';
import { type ConfirmChannel, connect, type Options } from 'amqplib';
import { uniqueName } from './names.ts';
import { toBytes } from './payload.ts';

type Broker = { url: string };

export async function withChannel<T>(
  broker: Broker,
  use: (channel: ConfirmChannel) => Promise<T>,
): Promise<T> {
  const connection = await connect(broker.url, { noDelay: true });
  // The call that failed rejects too.
  connection.on('error', () => {});
  try {
    return await use((await connection.createConfirmChannel()).on('error', () => {}));
  } finally {
    await connection.close().catch(() => {});
  }
}

/** Declares a durable queue and gives its name. */
export function declareQueue(
  broker: Broker,
  { name = uniqueName('queue'), type = 'classic', args = {} } = {},
): Promise<string> {
  return withChannel(broker, async (channel) => {
    await channel.assertQueue(name, { durable: true, arguments: { 'x-queue-type': type, ...args } });
    return name;
  });
}

/** Publishes persistent messages, straight to a queue unless `exchange` is given, and awaits the confirms. */
export function publishAmqp(
  broker: Broker,
  routingKey: string,
  payloads: Iterable<unknown>,
  { exchange = '', ...properties }: Options.Publish & { exchange?: string } = {},
): Promise<void> {
  return withChannel(broker, async (channel) => {
    for (const payload of payloads) {
      const hasRoom = channel.publish(exchange, routingKey, toBytes(payload), {
        persistent: true,
        ...properties,
      });
      if (!hasRoom) await once(channel, 'drain');
    }
    await channel.waitForConfirms();
  });
}

/** Messages that wait in the queue. Those delivered and not yet acknowledged do not count. */
export function readyCount(broker: Broker, queue: string): Promise<number> {
  return withChannel(broker, async (channel) => (await channel.checkQueue(queue)).messageCount);
}
