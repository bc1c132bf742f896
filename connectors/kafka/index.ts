import { unescape as decodePercents } from 'node:querystring';
import type { Message, Source, SourceType } from '../../src/plugin.ts';
import { loginOptions } from '../common/address.ts';
import { addressText, DEFAULT_PORT, type KafkaOptions, kafkaOptions } from './options.ts';
import type { KafkaSource } from './source.ts';

export const kafkaSource: SourceType<KafkaOptions> = {
  type: 'kafka',
  options: kafkaOptions,

  create(options, context): Source {
    let loading: Promise<KafkaSource> | undefined;
    const loaded = (): Promise<KafkaSource> => {
      loading ??= import('./source.ts').then(({ KafkaSource }) => new KafkaSource(options, context));
      return loading;
    };
    return {
      // Two lists of brokers that have one in common are one cluster.
      claims: [...new Set(options.brokers.map(addressText))].map(
        (broker) => `Kafka group "${options.group}" on ${broker}`,
      ),
      topics: options.topics ?? [],
      positionColumnPrefix: 'Kafka',
      preload: loaded,
      run: async (intake, signal) => (await loaded()).run(intake, signal),
      inspect: async (signal) => (await loaded()).inspect(signal),
      async *peek(signal): AsyncIterable<Message> {
        yield* (await loaded()).peek(signal);
      },
    };
  },

  /** `kafka://user:password@a:9092,b:9092/topic1,topic2?group=g&mechanism=SCRAM-SHA-512`; `kafkas` is TLS. */
  optionsFromUrl(url, pipeline): Record<string, unknown> | undefined {
    const [, secure, login, hosts, topics, query] =
      /^kafka(s)?:\/\/(?:([^/?]*)@)?([^/?]*)\/?([^?]*?)\/?(?:\?(.*))?$/i.exec(url) ?? [];
    if (hosts === undefined) return undefined;
    const parameters = new URLSearchParams(query);
    const [username, password] = login?.split(':').map((part) => decodePercents(part)) ?? [];
    return {
      brokers: hosts.split(',').map((host) => (/:\d+$/.test(host) ? host : `${host}:${DEFAULT_PORT}`)),
      group: parameters.get('group') ?? `${pipeline}-bridge`,
      ...(topics && { topics: decodePercents(topics).split(',') }),
      ...(secure && { tls: {} }),
      ...(login && {
        sasl: {
          mechanism: parameters.get('mechanism') ?? 'PLAIN',
          ...loginOptions({ username, password }, 'KAFKA_PASSWORD'),
        },
      }),
    };
  },
};
