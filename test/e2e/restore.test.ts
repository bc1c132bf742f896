import { rmSync } from 'node:fs';
import { describe, expect, onTestFinished, test } from 'vitest';
import { runCommand, startBridge, writeConfig } from '../support/bridge.ts';
import { eventually } from '../support/eventually.ts';
import { withAdmin } from '../support/kafka.ts';
import { numbered, pipelineOn, range } from '../support/pipelines.ts';
import { startProxy } from '../support/proxy.ts';

const redefine = (name) =>
  `from deephaven import input_table, dtypes\n${name} = input_table({"n": dtypes.int32}, key_cols="n")`;

test('after a restart of Deephaven every broker fills its table again, with its derived tables', async () => {
  const feeds = await Promise.all(['kafka', 'rabbitmq', 'mqtt'].map((broker) => pipelineOn(broker)));
  const pipelineFor = ({ name }) => ({ table: { kind: 'append', setup: `${name}_last = ${name}.tail(1)` } });
  const bridges = [];
  for (const feed of feeds) {
    await feed.publish(numbered(0, 100));
    bridges.push(await feed.start(pipelineFor(feed)));
  }
  for (const feed of feeds) await feed.holds(range(0, 100));

  // Two are idle at the time, and one is down.
  await bridges[1].stop();
  await feeds[0].deephaven.restart('SIGKILL');
  bridges[1] = await feeds[1].start(pipelineFor(feeds[1]), bridges[1].state);
  for (const [index, feed] of feeds.entries()) {
    await feed.holds(range(0, 100));
    await feed.holds([99], `${feed.name}_last`);
    await bridges[index].reaches('live');
    expect(await bridges[index].metrics()).toMatch(/restores_total\{.*\} 1\n/);
  }
});

describe.each(['kafka', 'mqtt'] as const)('from %s', (broker) => {
  test('a table that a script redefines, then deletes, comes back without its deleted keys', async () => {
    const feed = await pipelineOn(broker);
    await feed.publish([...numbered(0, 4), { n: 0, gone: true }]);
    await feed.start({ table: { kind: 'keyed', keys: ['n'] }, delete_when: { 'value.gone': true } });
    await feed.holds([1, 2, 3]);
    await feed.reader.script(redefine(feed.name));
    await feed.holds([1, 2, 3]);
    await feed.reader.script(`del ${feed.name}`);
    await feed.holds([1, 2, 3]);
  });

  test('reset asks first, rebuilds the table with new columns, and the rows come back', async () => {
    const feed = await pipelineOn(broker);
    await feed.publish(numbered(0, 3));
    const first = await feed.start();
    await feed.holds(range(0, 3));
    await first.stop();
    const pipeline = { columns: { n: 'long', extra: 'string' } };
    const misfit = await feed.start(pipeline, first.state);
    await misfit.waitForLog(
      /column n is int, but the config has long; it has no column extra.*dh-bridge reset/,
    );
    expect(await misfit.exited).toBe(1);

    const file = writeConfig(feed.config(pipeline, first.state));
    expect((await runCommand(['reset', file, feed.name], { input: 'n\n' })).code).toBe(1);
    expect(await feed.column()).toEqual(range(0, 3));
    expect((await runCommand(['reset', file, feed.name], { input: 'yes\n' })).code).toBe(0);
    await feed.start(pipeline, first.state);
    await feed.holds([0n, 1n, 2n]);
  });
});

test('a bridge that dies in the middle of a restore from its journal repeats nothing', async () => {
  const feed = await pipelineOn('mqtt');
  await feed.publish(numbered(0, 500));
  const first = await feed.start();
  await feed.holds(range(0, 500));
  await first.stop();
  await feed.reader.script(`del ${feed.name}`);

  const proxy = await startProxy(feed.deephaven.port);
  let uploaded = false;
  // The journal's rows are the only large upload, and the next request that names the table adds them.
  const added = proxy.holdAnswersAfter((chunk) => {
    uploaded ||= chunk.includes(Buffer.from(new Int32Array([497, 498, 499]).buffer));
    return uploaded && chunk.includes('s/_bridge_anchor_');
  });
  const deephaven = { ...feed.deephaven.config, url: `grpc://${proxy.address}` };
  const second = await feed.start({}, { ...first.state, deephaven });
  await added;
  await feed.holds(range(0, 500));
  await second.stop('SIGKILL');
  await proxy.close();

  await feed.publish(numbered(500, 501));
  await feed.start({}, first.state);
  await feed.holds(range(0, 501));
});

test("a table is incomplete when retention has taken Kafka's oldest messages", async () => {
  const kafka = await pipelineOn('kafka');
  await kafka.publish(numbered(0, 10));
  const bridge = await kafka.start();
  await kafka.holds(range(0, 10));
  await withAdmin(kafka.server, async (admin) => {
    await admin.fetchTopicOffsets(kafka.name);
    await admin.deleteTopicRecords({ topic: kafka.name, partitions: [{ partition: 0, offset: '4' }] });
  });
  await kafka.reader.script(`del ${kafka.name}`);
  await kafka.holds(range(4, 10));
  await bridge.waitForLog(/offsets 0 to 3 are no longer in the broker/);
  await bridge.reaches('incomplete');
});

test("a filtered view under the table's name stops the pipeline, and repeats nothing", async () => {
  const feed = await pipelineOn('mqtt');
  await feed.publish(numbered(0, 3));
  const bridge = await feed.start();
  await feed.holds(range(0, 3));
  await feed.reader.script(`${feed.name} = ${feed.name}.where("n > 0")`);
  await bridge.waitForLog(/stopped: .*only some of its rows/);
  expect(await feed.column()).toEqual([1, 2]);
});

test('a table is incomplete when its journal has been lost', async () => {
  const feed = await pipelineOn('mqtt');
  await feed.publish(numbered(0, 3));
  const first = await feed.start();
  await feed.holds(range(0, 3));
  await first.stop();
  rmSync(first.state.state_dir, { recursive: true });
  const second = await feed.start({}, first.state);
  await second.reaches('live');
  await feed.reader.script(`del ${feed.name}`);
  await second.reaches('incomplete');
});

test("a keyed table's new writer copies it into its own journal", async () => {
  const feed = await pipelineOn('rabbitmq');
  const pipeline = { table: { kind: 'keyed', keys: ['n'] } };
  await feed.publish(numbered(0, 3));
  const first = await feed.start(pipeline);
  await feed.holds(range(0, 3));
  await first.stop();
  const second = await feed.start(pipeline);
  await feed.publish(numbered(3, 4));
  await feed.holds(range(0, 4));
  await feed.reader.script(`del ${feed.name}`);
  await feed.holds(range(0, 4));
  await second.reaches('live');
});

test('a shared subscription is made again after Mosquitto has restarted, also on MQTT 3.1.1', async () => {
  const feed = await pipelineOn('mqtt');
  const source = { version: '3.1.1', client_id: `${feed.name}_shared`, topics: [`$share/g/${feed.name}`] };
  const bridge = await feed.start({ source });
  await bridge.waitForLog(/Subscribed/);
  await feed.server.restart();
  await eventually(() => bridge.logs.filter(({ message }) => /Subscribed/.test(message)).length > 1);
  await feed.publish(numbered(0, 3));
  await feed.holds(range(0, 3));
  await bridge.waitForLog(/forgets a shared subscription/);
});

test('a second process waits for the journal, and takes over when the first has gone', async () => {
  const feed = await pipelineOn('mqtt');
  const first = await feed.start();
  await first.reaches('live');
  const second = await feed.start({}, first.state);
  await second.waitForLog(/paused: .*journal/i);
  await first.stop();
  await feed.publish(numbered(0, 3));
  await feed.holds(range(0, 3));
});

test("a script error stops its pipeline with the server's message, and the others go on", async () => {
  const [good, bad] = await Promise.all([pipelineOn('mqtt'), pipelineOn('mqtt')]);
  const config = good.config();
  Object.assign(config.pipelines, bad.config({ table: { kind: 'append', setup: 'no_such_name' } }).pipelines);
  const bridge = startBridge(config);
  onTestFinished(() => bridge.stop('SIGKILL'));
  await bridge.waitForLog(/stopped: .*no_such_name/);
  await good.publish(numbered(0, 3));
  await good.holds(range(0, 3));
});
