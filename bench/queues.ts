/** A new, empty place for messages on any of the brokers, with one interface. */
import { sharedMosquitto, sharedRabbitMq } from '../test/services/shared.ts';
import { createTopic } from '../test/support/kafka.ts';
import { openSession, publishMqtt, withMqttClient } from '../test/support/mqtt.ts';
import { uniqueName } from '../test/support/names.ts';
import { toBytes } from '../test/support/payload.ts';
import { declareQueue, publishAmqp, withChannel } from '../test/support/rabbitmq.ts';
import { BatchBuilder, connectProducer, produceRequest } from './kafka/producer.ts';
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

export function newQueue(kind: QueueKind): Promise<Queue> {
  if (kind === 'kafka') return kafkaTopic();
  return kind === 'mqtt' ? mqttSession() : rabbitMqQueue(kind);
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
      return producer.send(produceRequest(name, [builder]));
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

async function mqttSession(): Promise<Queue> {
  const broker = await sharedMosquitto();
  const name = uniqueName('bench');
  await openSession(broker, name, [name]);
  return {
    address: { broker: 'mqtt', url: broker.url, port: broker.port, name },
    source: { type: 'mqtt', url: broker.url, client_id: name, topics: [name] },
    fill: (payloads) =>
      publishMqtt(
        broker,
        payloads.map((payload) => ({ topic: name, payload })),
      ),
    withPublisher: (use) =>
      withMqttClient(broker, {}, (client) => {
        client.stream.setNoDelay();
        return use((payload) => client.publishAsync(name, toBytes(payload), { qos: 1 }));
      }),
    remove: () => withMqttClient(broker, { clientId: name, clean: true }, async () => {}),
  };
}

async function rabbitMqQueue(type: 'classic' | 'quorum'): Promise<Queue> {
  const broker = await sharedRabbitMq();
  const name = await declareQueue(broker, {
    type,
    args: type === 'quorum' ? { 'x-delivery-limit': -1 } : {},
  });
  return {
    address: { broker: 'rabbitmq', url: broker.url, port: broker.port, name },
    source: { type: 'rabbitmq', url: broker.url, queue: name },
    fill: (payloads) => publishAmqp(broker, name, payloads),
    withPublisher: (use) =>
      withChannel(broker, async (channel) => {
        await use((payload) => channel.sendToQueue(name, toBytes(payload), { persistent: true }));
        await channel.waitForConfirms();
      }),
    remove: () => withChannel(broker, (channel) => channel.deleteQueue(name)),
  };
}
