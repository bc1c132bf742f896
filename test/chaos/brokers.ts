/** How chaos publishes to each broker and reads it. Nothing is published twice, so any repeat is the bridge's. */
import kafkajs from 'kafkajs';
import { sharedKafka, sharedMosquitto, sharedRabbitMq } from '../services/shared.ts';
import { createTopic, kafkaClient } from '../support/kafka.ts';
import { openSession, publishMqtt } from '../support/mqtt.ts';
import { declareQueue, publishAmqp, withChannel } from '../support/rabbitmq.ts';

export const KINDS = ['keyed', 'book', 'append', 'blink'];
export const KEYED_KINDS = ['keyed', 'book'];
export const PARTITIONS = 4;

export const brokers = {
  async kafka(name: string) {
    const server = await sharedKafka();
    await createTopic(server, { name, partitions: PARTITIONS });
    return {
      server,
      crash: 'SIGKILL',
      chunk: 20_000,
      source: (kind) => ({
        type: 'kafka',
        brokers: server.brokers,
        group: `${name}_${kind}`,
        topics: [name],
        start: 'earliest',
      }),
      async publish(messages) {
        const producer = kafkaClient(server).producer({
          createPartitioner: kafkajs.Partitioners.DefaultPartitioner,
          retry: { retries: 0 },
        });
        const records = messages.map(({ key, payload }) => ({ partition: key % PARTITIONS, value: payload }));
        try {
          await producer.connect();
          await producer.send({ topic: name, messages: records });
        } finally {
          await producer.disconnect();
        }
      },
    };
  },

  async rabbitmq(name: string) {
    const server = await sharedRabbitMq();
    await withChannel(server, (channel) => channel.assertExchange(name, 'fanout'));
    for (const kind of KINDS) {
      const args = {
        'x-delivery-limit': -1,
        ...(KEYED_KINDS.includes(kind) && { 'x-single-active-consumer': true }),
      };
      await declareQueue(server, { name: `${name}_${kind}`, type: 'quorum', args });
      await withChannel(server, (channel) => channel.bindQueue(`${name}_${kind}`, name, ''));
    }
    return {
      server,
      crash: 'SIGKILL',
      chunk: 500,
      source: (kind) => ({ type: 'rabbitmq', url: server.url, queue: `${name}_${kind}` }),
      publish: (messages) =>
        publishAmqp(
          server,
          '',
          messages.map(({ payload }) => payload),
          { exchange: name },
        ),
    };
  },

  async mqtt(name: string) {
    const server = await sharedMosquitto();
    const session = (kind, replica) =>
      KEYED_KINDS.includes(kind)
        ? { client_id: `${name}_${kind}`, topics: [name] }
        : { client_id: `${name}_${kind}_${replica}`, topics: [`$share/${kind}/${name}`] };
    for (const kind of KINDS) await openSession(server, session(kind, 0).client_id, session(kind, 0).topics);
    return {
      server,
      // Mosquitto writes its store only now and then, so it loses confirmed messages when it is killed.
      crash: 'SIGTERM',
      // After a restart it drops what is published until the shared subscriptions are made again.
      forgetsShares: true,
      chunk: 500,
      source: (kind, replica = 0) => ({ type: 'mqtt', url: server.url, ...session(kind, replica) }),
      publish: (messages) =>
        publishMqtt(
          server,
          messages.map(({ payload }) => ({ topic: name, payload })),
        ),
    };
  },
};
