import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { runCommand } from '../support/bridge.ts';
import { publishMqtt, withMqttClient } from '../support/mqtt.ts';
import { numbered, pipelineOn } from '../support/pipelines.ts';

test('a keyed table follows retained states at QoS 0, and an empty payload on one topic leaves the row', async () => {
  const feed = await pipelineOn('mqtt');
  const publish = (topic, payload, how = {}) =>
    publishMqtt(feed.server, [{ topic: `${feed.name}/${topic}`, payload, ...how }]);
  const pipeline = {
    source: { client_id: `${feed.name}_own`, topics: [`${feed.name}/{device}/#`] },
    value: { format: 'text' },
    table: { kind: 'keyed', keys: ['Device'], update: 'merge' },
    columns: { Device: { type: 'string', from: 'topic.device' }, n: { type: 'string', from: 'value' } },
  };
  await publish('a/state', 'Online', { qos: 0, retain: true });
  const first = await feed.start(pipeline);
  await feed.holds(['Online']);
  await first.stop();
  await publish('a/state', 'Offline', { qos: 0, retain: true });
  await feed.start(pipeline, first.state);
  await feed.holds(['Offline']);
  await publish('a/action', '');
  await publish('b/state', 'Online');
  await feed.holds(['Offline', 'Online']);
});

test.runIf(process.platform === 'linux')(
  'a message of 250 MB becomes a dead letter without entering memory',
  async () => {
    const feed = await pipelineOn('mqtt');
    const bridge = await feed.start();
    const peakBytes = () =>
      1024 * Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${bridge.pid}/status`, 'utf8'))[1]);
    await feed.publish(numbered(0, 1));
    await feed.holds([0]);
    const before = peakBytes();
    const payload = Buffer.alloc(250e6, 'large');
    await feed.publish([payload]);
    await feed.publish(numbered(1, 2));
    await feed.holds([0, 1]);
    expect(peakBytes() - before).toBeLessThan(payload.length / 2);
    const [, file] = /250000000 bytes.*it is in ([^\s"]+)/.exec(
      JSON.stringify(await bridge.waitForLog(/it is in/)),
    );
    expect(readFileSync(file).equals(payload)).toBe(true);
    await bridge.stop();
    const { stdout } = await runCommand(['dead-letters', 'list', bridge.file]);
    expect(stdout).toContain('the payload has 250000000 bytes');
  },
);

test('a session that outlives the table and state_dir makes the pipeline incomplete', async () => {
  const feed = await pipelineOn('mqtt');
  const first = await feed.start();
  await feed.publish(numbered(0, 3));
  await feed.holds([0, 1, 2]);
  await first.reaches('live');
  await first.stop();
  // Under another name, the server knows as little of the table as after a restart.
  const second = await feed.start({ table: { kind: 'append', name: `${feed.name}_new` } });
  await second.reaches('incomplete');
  await second.waitForLog(/an earlier run has read the MQTT session/);
});

test('a session that is lost while the bridge is down makes the pipeline incomplete, also without state_dir', async () => {
  const feed = await pipelineOn('mqtt');
  const first = await feed.start();
  await feed.publish(numbered(0, 1));
  await feed.holds([0]);
  await first.stop();
  await withMqttClient(feed.server, { clientId: feed.name, clean: true }, async () => {});
  const second = await feed.start();
  await second.reaches('incomplete');
  await second.waitForLog(/the broker has lost the MQTT session/);
});
