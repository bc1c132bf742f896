import { cpSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { type Mosquitto, startMosquitto } from '../../services/mosquitto.ts';
import { sharedMosquitto } from '../../services/shared.ts';
import { openSession, withMqttClient } from '../../support/mqtt.ts';
import { startProxy } from '../../support/proxy.ts';
import { numbered, startRun } from '../../support/queue-intake.ts';
import { clientOf, startSubscribed } from './support.ts';

let mosquitto: Mosquitto;
beforeAll(async () => {
  mosquitto = await sharedMosquitto();
});

async function reportsOf(source) {
  const run = await startSubscribed(source);
  expect(await run.stop()).toBeUndefined();
  return run.subscriptions;
}

const eraseSession = (clientId) => withMqttClient(mosquitto, { clientId, clean: true }, async () => {});

test.each(['5', '3.1.1'])('on MQTT %s, a session that outlives state_dir is resumed', async (version) => {
  const client = clientOf(mosquitto, { version });
  expect(await reportsOf(client.make())).toEqual(['missing', 'present']);
  expect(await reportsOf(client.make())).toEqual(['present']);
  rmSync(client.stateDirectory, { recursive: true });
  expect(await reportsOf(client.make())).toEqual(['resumed', 'present']);
});

test('a session that another client prepared is not resumed until the bridge has read it', async () => {
  const client = clientOf(mosquitto);
  await openSession(mosquitto, client.id, [`${client.id}/#`]);
  for (const payload of numbered(3)) await client.publish(payload);
  const run = await startSubscribed(client.make());
  await run.stop();
  expect([run.texts(), run.subscriptions]).toEqual([numbered(3), ['present', 'present']]);
  rmSync(client.stateDirectory, { recursive: true });
  expect(await reportsOf(client.make())).toContain('resumed');
});

test('a prepared session whose window exceeds the buffer loses nothing', async () => {
  const client = clientOf(mosquitto, {}, { bufferBytes: 1000 });
  await openSession(mosquitto, client.id, [`${client.id}/#`]);
  const payloads = numbered(5).map((text) => text.padEnd(600));
  for (const payload of payloads) await client.publish(payload);
  const source = client.make();
  const first = startRun(source);
  expect([await first.outcome, first.texts()]).toMatchObject([{ retry: true }, []]);
  const second = await startSubscribed(source);
  expect([second.texts(), second.subscriptions]).toEqual([payloads, ['present']]);
});

test('an attempt with no answer does not hide that the session was lost', async () => {
  const proxy = await startProxy(mosquitto.port);
  onTestFinished(() => proxy.close());
  const client = clientOf(mosquitto, { url: `mqtt://${proxy.address}` });
  const source = client.make();
  await reportsOf(source);
  const failOnce = async () => {
    void proxy.cutBeforeAnswer();
    expect(await startRun(source).outcome).toMatchObject({ retry: true });
  };
  await failOnce();
  expect(await reportsOf(source)).toEqual(['present']);
  await eraseSession(client.id);
  await failOnce();
  expect(await reportsOf(source)).toEqual(['present', 'missing', 'present']);
});

describe('a connection that ends at the marker', () => {
  async function cutTimes(times) {
    const proxy = await startProxy(mosquitto.port);
    onTestFinished(() => proxy.close());
    const client = clientOf(mosquitto, { url: `mqtt://${proxy.address}` });
    const source = client.make();
    for (let time = 0; time < times; time++) {
      void proxy.cutBeforeAnswer('session-marker');
      expect(await startRun(source).outcome).toMatchObject({ retry: true });
    }
    return { proxy, client, source };
  }

  test('once is no refusal, so the marker still shows a lost session', async () => {
    const { proxy, client, source } = await cutTimes(1);
    expect(await reportsOf(source)).toEqual(['present']);
    await eraseSession(client.id);
    void proxy.cutBeforeAnswer();
    expect(await startRun(source).outcome).toMatchObject({ retry: true });
    expect(await reportsOf(source)).toEqual(['present', 'missing', 'present']);
  });

  test('three times in a row is a refusal, and the broker is asked no more', async () => {
    const { proxy, client, source } = await cutTimes(3);
    void proxy.cutBeforeAnswer('session-marker');
    expect([await reportsOf(source), await reportsOf(client.make())]).toEqual([['present'], ['present']]);
  });
});

describe('the subscriptions file of version 1', () => {
  /** Only the broker's port differs from the fixture. */
  function clientWithFixture() {
    const client = clientOf(mosquitto, { client_id: 'plant-bridge', topics: 'plant/+/status' });
    cpSync(new URL('../../fixtures/v1/mqtt', import.meta.url), client.stateDirectory, { recursive: true });
    const file = join(client.stateDirectory, 'mqtt-session.json');
    writeFileSync(file, readFileSync(file, 'utf8').replace(/(?<=127\.0\.0\.1:)\d+/, mosquitto.port));
    return client;
  }

  test('shows that a session is gone', async () => {
    await eraseSession('plant-bridge');
    expect(await reportsOf(clientWithFixture().make())).toEqual(['present', 'missing', 'present']);
  });

  test('knows its session, and the filter that has left the config', async () => {
    await eraseSession('plant-bridge');
    await openSession(mosquitto, 'plant-bridge', ['plant/+/status', 'alarms/#']);
    expect(await reportsOf(clientWithFixture().make())).toEqual(['present']);
    const options = { clientId: 'plant-bridge', clean: false };
    const answer = await withMqttClient(mosquitto, options, (other) =>
      other.unsubscribeAsync(['plant/+/status', 'alarms/#']),
    );
    expect(answer.granted).toEqual([0, 0x11]);
  });
});

describe.each(['5', '3.1.1'])('confirm on MQTT %s', (version) => {
  test.each([false, true])('rejects once another client has the session (paused: %s)', async (full) => {
    const client = clientOf(mosquitto, { version }, { bufferBytes: 1000 });
    const run = await startSubscribed(client.make(), { full });
    for (const text of numbered(4)) await client.publish(text.padEnd(200_000));
    await run.received(1);
    await expect(run.spec.confirm()).resolves.toBeUndefined();
    await withMqttClient(mosquitto, { clientId: client.id, clean: false }, async () => {});
    await expect(run.spec.confirm()).rejects.toThrow();
  });
});

test('confirm waits for a frozen broker, and lets a drain go on when it is down', async () => {
  const broker = await startMosquitto();
  onTestFinished(() => broker.stop('SIGKILL'));
  const run = await startSubscribed(clientOf(broker).make());
  run.drained = new Promise((resolve) => onTestFinished(resolve));
  broker.pause();
  const confirmed = run.spec.confirm().then(() => 'confirmed');
  expect(await Promise.race([confirmed, new Promise((done) => setTimeout(done, 1500, 'waiting'))])).toBe(
    'waiting',
  );
  await broker.stop('SIGKILL');
  expect(await confirmed).toBe('confirmed');
});
