/** One pipeline in a real process, between a real broker and the shared Deephaven. */
import { expect, onTestFinished } from 'vitest';
import { freePort } from '../services/ports.ts';
import { sharedDeephaven, sharedKafka, sharedMosquitto, sharedRabbitMq } from '../services/shared.ts';
import { startBridge, writeConfig } from './bridge.ts';
import { eventually } from './eventually.ts';
import { createTopic, produce } from './kafka.ts';
import { openSession, publishMqtt } from './mqtt.ts';
import { uniqueName } from './names.ts';
import { declareQueue, publishAmqp } from './rabbitmq.ts';
import { readerOf } from './reader.ts';

const FEEDS = {
  async kafka(name, partitions) {
    const server = await sharedKafka();
    await createTopic(server, { name, partitions });
    const source = { type: 'kafka', brokers: server.brokers, group: name, topics: [name], start: 'earliest' };
    const publish = (values) =>
      produce(
        server,
        name,
        values.map((value) => ({ value })),
      );
    return { server, source, publish };
  },
  async rabbitmq(name) {
    const server = await sharedRabbitMq();
    await declareQueue(server, { name });
    const source = { type: 'rabbitmq', url: server.url, queue: name };
    return { server, source, publish: (values) => publishAmqp(server, name, values) };
  },
  async mqtt(name) {
    const server = await sharedMosquitto();
    await openSession(server, name, [name]);
    const source = { type: 'mqtt', url: server.url, client_id: name, topics: [name] };
    const publish = (values) =>
      publishMqtt(
        server,
        values.map((payload) => ({ topic: name, payload })),
      );
    return { server, source, publish };
  },
};

export const range = (from: number, to: number) =>
  Array.from({ length: to - from }, (_, index) => from + index);
export const numbered = (from: number, to: number) => range(from, to).map((n) => ({ n }));

/** The pipeline, its table, its topic or queue, and its group are all called `name`. */
export async function pipelineOn(broker: keyof typeof FEEDS, { partitions = 1 } = {}) {
  const name = uniqueName();
  const [deephaven, feed] = await Promise.all([sharedDeephaven(), FEEDS[broker](name, partitions)]);
  const reader = await readerOf(deephaven);

  const config = (pipeline = {}, top = {}) => ({
    deephaven: deephaven.config,
    status_tables: false,
    ...top,
    pipelines: {
      [name]: {
        table: { kind: 'append' },
        columns: { n: 'int' },
        ...pipeline,
        source: { ...feed.source, ...pipeline.source },
      },
    },
  });
  const column = async (columnName = 'n', table = name) => (await reader.columns(table))[columnName];

  return {
    ...feed,
    name,
    deephaven,
    reader,
    config,
    column,
    async start(pipeline = {}, top = {}) {
      const port = await freePort();
      const bridge = startBridge(writeConfig(config(pipeline, { http: { listen: port }, ...top })));
      onTestFinished(() => bridge.stop('SIGKILL'));
      const get = (path: string) => fetch(`http://127.0.0.1:${port}${path}`);
      const metrics = async () => (await get('/metrics')).text();
      return Object.assign(bridge, {
        get,
        metrics,
        /** For a later process that carries on with this one's state. */
        state: { state_dir: `${bridge.folder}/state` },
        reaches: (state: string) =>
          eventually(async () =>
            expect(await metrics(), bridge.stderr).toMatch(new RegExp(`state="${state}"\\} 1`)),
          ),
      });
    },
    /** Waits until column `n` holds exactly these values, in this order. */
    holds: (values: unknown[], table = name) =>
      eventually(async () => expect(await column('n', table)).toEqual(values)),
  };
}
