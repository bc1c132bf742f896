/** A new, empty place for messages on any of the brokers, with one interface. */
import { sharedMosquitto, sharedRabbitMq } from '../test/services/shared.ts';
import { createTopic } from '../test/support/kafka.ts';
import { openSession, publishMqtt, withMqttClient } from '../test/support/mqtt.ts';
import { uniqueName } from '../test/support/names.ts';
import { toBytes } from '../test/support/payload.ts';
import { declareQueue, publishAmqp, withChannel } from '../test/support/rabbitmq.ts';
import { BatchBuilder, connectProducer, produceRequest, takeBatches } from './kafka/producer.ts';
import { benchKafka } from './kafka/topics.ts';
import { Ledger } from './ledger.ts';
import { messagesOf, type Workload } from './workloads/workload.ts';

export type QueueKind = 'kafka' | 'mqtt' | 'classic' | 'quorum';
type Payload = string | Uint8Array;

export interface Queue {
  address: { broker: string; url: string; port: number; name: string };
  /** The bridge's `source` block. */
  source: object;
  /** Resolves when the broker has confirmed them all. */
  fill(payloads: Payload[]): Promise<void>;
  /** For sending one message at a time, each at once. */
  withPublisher(use: (publish: (payload: Payload) => unknown) => Promise<void>): Promise<void>;
  remove(): Promise<unknown>;
}

/** On MQTT and RabbitMQ, what is sent to one queue reaches all that have its route. */
export function newQueue(kind: QueueKind, route = uniqueName('route')): Promise<Queue> {
  if (kind === 'kafka') return kafkaTopic();
  return kind === 'mqtt' ? mqttSession(route) : rabbitMqQueue(kind, route);
}

/** A workload's payloads, and what they leave in an append table. */
export function generate(workload: Workload, count: number) {
  const ledger = new Ledger(workload.columns);
  const payloads = Array.from(messagesOf(workload, count), ({ id, seq, message }) => {
    ledger.record(id, seq, message);
    return message.value;
  });
  return { payloads, expected: ledger.everyRow() };
}

export function kafkaSource(brokers: string[], topic: string) {
  return { type: 'kafka', brokers, group: uniqueName('group'), topics: [topic], start: 'earliest' };
}

async function kafkaTopic(): Promise<Queue> {
  const kafka = await benchKafka();
  const name = await createTopic(kafka);
  const withPublisher: Queue['withPublisher'] = async (use) => {
    const producer = await connectProducer(kafka.port);
    const builder = new BatchBuilder();
    await use((payload) => {
      builder.add('', payload);
      return producer.send(produceRequest(name, takeBatches([builder])));
    });
    await producer.close();
  };
  return {
    address: { broker: 'kafka', url: kafka.url, port: kafka.port, name },
    source: kafkaSource(kafka.brokers, name),
    fill: (payloads) =>
      withPublisher(async (publish) => {
        for (const payload of payloads) await publish(payload);
      }),
    withPublisher,
    remove: async () => {},
  };
}

async function mqttSession(topic: string): Promise<Queue> {
  const broker = await sharedMosquitto();
  const name = uniqueName('bench');
  await openSession(broker, name, [topic]);
  return {
    address: { broker: 'mqtt', url: broker.url, port: broker.port, name },
    source: { type: 'mqtt', url: broker.url, client_id: name, topics: [topic] },
    fill: (payloads) =>
      publishMqtt(
        broker,
        payloads.map((payload) => ({ topic, payload })),
      ),
    withPublisher: (use) =>
      withMqttClient(broker, {}, (client) => {
        client.stream.setNoDelay();
        return use((payload) => client.publishAsync(topic, toBytes(payload), { qos: 1 }));
      }),
    remove: () => withMqttClient(broker, { clientId: name, clean: true }, async () => {}),
  };
}

async function rabbitMqQueue(type: 'classic' | 'quorum', route: string): Promise<Queue> {
  const broker = await sharedRabbitMq();
  const name = await declareQueue(broker, {
    type,
    args: type === 'quorum' ? { 'x-delivery-limit': -1 } : {},
  });
  const exchange = 'amq.direct';
  await withChannel(broker, (channel) => channel.bindQueue(name, exchange, route));
  return {
    address: { broker: 'rabbitmq', url: broker.url, port: broker.port, name },
    source: { type: 'rabbitmq', url: broker.url, queue: name },
    fill: (payloads) => publishAmqp(broker, route, payloads, { exchange }),
    withPublisher: (use) =>
      withChannel(broker, async (channel) => {
        await use((payload) => channel.publish(exchange, route, toBytes(payload), { persistent: true }));
        await channel.waitForConfirms();
      }),
    remove: () => withChannel(broker, (channel) => channel.deleteQueue(name)),
  };
}
