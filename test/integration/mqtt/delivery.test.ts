import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { mqttSource } from '../../../connectors/mqtt/index.ts';
import { type Mosquitto, startMosquitto } from '../../services/mosquitto.ts';
import { scratchFolder } from '../../services/process.ts';
import { sharedMosquitto } from '../../services/shared.ts';
import { eventually } from '../../support/eventually.ts';
import { publishMqtt, withMqttClient } from '../../support/mqtt.ts';
import { uniqueName } from '../../support/names.ts';
import { startProxy } from '../../support/proxy.ts';
import { createSource, headersOf, numbered, peekAt, startRun, textOf } from '../../support/queue-intake.ts';
import { startSubscribed } from './support.ts';

let mosquitto: Mosquitto;
beforeAll(async () => {
  mosquitto = await sharedMosquitto();
});

/** A source whose session exists, reached through a proxy. Its topics lie under a name of its own. */
async function setUp(
  { topics = ['#'], exclude = undefined, ...options } = {},
  context = {},
  broker = mosquitto,
) {
  const id = uniqueName('mqtt');
  const proxy = await startProxy(broker.port);
  onTestFinished(() => proxy.close());
  const under = (filters) => filters?.map((filter) => `${id}/${filter}`);
  const make = (more = {}) =>
    createSource(
      mqttSource,
      {
        url: `mqtt://${proxy.address}`,
        client_id: id,
        topics: under(topics),
        exclude: under(exclude),
        ...options,
        ...more,
      },
      context,
    );
  const publish = (payloads, topic = 'a', more = {}) =>
    publishMqtt(
      broker,
      payloads.map((payload) => ({ topic: `${id}/${topic}`, payload, ...more })),
    );
  const source = make();
  await subscribe(source);
  return { id, proxy, source, make, publish };
}

/** Runs a source until the broker has its subscriptions. */
async function subscribe(source) {
  const run = await startSubscribed(source);
  expect(await run.stop()).toBeUndefined();
  return run;
}

/** What the session still holds: all that arrives before a last message. */
async function remaining(source, publish, topic = 'a') {
  await publish(['last'], topic);
  const run = startRun(source, { eager: true });
  await eventually(() => run.texts().includes('last'), { interval: 10 });
  await run.stop();
  return run.texts().slice(0, -1);
}

describe.each(['5', '3.1.1'])('MQTT %s', (version) => {
  test('only what was acknowledged is gone after a cut', async () => {
    const { source, proxy, publish } = await setUp({ version });
    await publish(numbered(15));
    const run = startRun(source);
    await run.received(15);
    const sent = proxy.holdAnswersAfter();
    run.acknowledge(6);
    await sent;
    await publish(['15']);
    proxy.cut();
    proxy.release();
    expect(await run.outcome).toMatchObject({ retry: true });
    expect(await remaining(source, publish)).toEqual(numbered(10, 6));
  });

  test('a stop acknowledges what was drained, and nothing that came later', async () => {
    const { source, publish } = await setUp({ version });
    await publish(numbered(10));
    const run = startRun(source);
    await run.received(10);
    run.drained = publish(numbered(5, 10));
    expect(await run.stop()).toBeUndefined();
    expect(run.closes).toEqual(['drain']);
    expect(await remaining(source, publish)).toEqual(numbered(5, 10));
  });

  test('messages published at QoS 2 come again until they are acknowledged', async () => {
    const { source, proxy, publish } = await setUp({ version });
    await publish(numbered(5), 'a', { qos: 2 });
    const run = startRun(source);
    await run.received(5);
    proxy.cut();
    await run.outcome;
    expect(await remaining(source, publish)).toEqual(numbered(5));
  });

  test('a retained message comes once, also across a restart of the process', async () => {
    const id = uniqueName('mqtt');
    const publish = (payloads, _topic?, more = {}) =>
      publishMqtt(
        mosquitto,
        payloads.map((payload) => ({ topic: id, payload, ...more })),
      );
    const context = { stateDirectory: scratchFolder() };
    const make = () =>
      createSource(mqttSource, { url: mosquitto.url, client_id: id, topics: id, version }, context);
    await publish(['retained'], id, { retain: true });
    const source = make();
    const run = startRun(source);
    await run.received(1);
    await run.stop();
    for (const again of [source, make()]) {
      const next = startRun(again);
      await publish(['one']);
      await next.received(1);
      await publish(['two']);
      await next.received(2);
      await next.stop();
      expect(next.texts()).toEqual(['one', 'two']);
    }
  });

  test('a second process with the same client id is reported, and a keyed table writes nothing old', async () => {
    const { source, make, publish } = await setUp({ version }, { tableKind: 'keyed' });
    await publish(numbered(3));
    const first = startRun(source);
    await first.received(3);
    const second = startRun(make());
    expect((await first.outcome).message).toMatch(version === '5' ? /took over/ : /is taking over/);
    expect((await first.outcome).message).toMatch(/its own client_id/);
    expect(first.closes).toEqual(['lost']);
    await second.received(3);
    expect([...first.subscriptions, ...second.subscriptions]).not.toContain('missing');
  });
});

test('acknowledgements of a lost session never reach the next one, and the loss is reported once', async () => {
  const { id, source, proxy, make, publish } = await setUp({}, { stateDirectory: scratchFolder() });
  await publish(numbered(5));
  const old = startRun(source);
  await old.received(5);
  await withMqttClient(mosquitto, { clientId: id, clean: true }, async () => {});
  await old.outcome;

  const restarted = make();
  const run = await startSubscribed(restarted);
  expect(run.subscriptions).toEqual(['present', 'missing', 'present']);
  await publish(numbered(5, 5));
  await run.received(5);
  old.acknowledge();
  await publish(['10']);
  await run.received(6);
  proxy.cut();
  await run.outcome;
  expect(await remaining(restarted, publish)).toEqual(numbered(6, 5));
  expect((await subscribe(restarted)).subscriptions).toEqual(['present']);
});

test('a keyed table keeps what will not come again: after a crash of the broker, or at QoS 0', async () => {
  const broker = await startMosquitto({ persistence: false });
  onTestFinished(() => broker.stop('SIGKILL'));
  const { source, proxy, publish } = await setUp({}, { tableKind: 'keyed' }, broker);

  const unguaranteed = startRun(source);
  await publish(['1']);
  await unguaranteed.received(1);
  await publish(['2'], 'a', { qos: 0 });
  await unguaranteed.received(2);
  proxy.cut();
  await unguaranteed.outcome;
  expect(unguaranteed.closes).toEqual(['drain']);
  expect(source.log.lines).toContainEqual(
    expect.objectContaining({ level: 'warn', message: expect.stringMatching(/QoS 0/) }),
  );

  const crashed = startRun(source);
  await crashed.received(1);
  await broker.stop('SIGKILL');
  expect((await crashed.outcome).message).toMatch(/^Lost the connection/);
  expect(crashed.closes).toEqual(['drain']);
});

test('MQTT 5 gets a large window, and 3.1.1 flushes when the small one is full', async () => {
  const large = await setUp({}, { windowMessages: 500 });
  await large.publish(numbered(600));
  const run = startRun(large.source);
  await run.received(500);
  expect([run.messages.length, run.spec.window]).toEqual([500, 500]);

  const small = await setUp({ version: '3.1.1' });
  await small.publish(numbered(600));
  const flushing = startRun(small.source, { onFlush: () => flushing.acknowledge() });
  // Two windows wait for the interval. After that nothing but `flush` moves it.
  for (const count of [20, 40]) {
    await flushing.received(count);
    flushing.acknowledge();
  }
  await flushing.received(600);
  expect(flushing.texts()).toEqual(numbered(600));
});

test.each([0, 1])('a full pipeline stops the reading at QoS %i, and outlasts the keep-alive', async (qos) => {
  const { id, make, publish } = await setUp();
  const run = startRun(make({ url: mosquitto.url, keep_alive: '1s' }), { full: true });
  await publish(['first']);
  await run.received(1);
  const payloads = numbered(100).map((number) => number.padEnd(200_000));
  await publish(payloads, 'a', { qos });
  await sleep(qos === 1 ? 4000 : 300);
  expect(run.messages.length).toBeLessThan(5);
  run.makeRoom();
  await run.received(101);
  expect(
    run
      .texts()
      .slice(1)
      .map((text) => text.trim()),
  ).toEqual(numbered(100));
  expect([run.ended, run.spec.name]).toEqual([false, id]);
});

test('captures, headers and empty payloads arrive; excluded topics are acknowledged in their turn', async () => {
  const { source, proxy, publish } = await setUp({ topics: ['{site}/{device+}/state'], exclude: ['test/#'] });
  const properties = { contentType: 'text/plain', userProperties: { unit: ['F', 'C'] } };
  await publish(['hidden'], 'test/x/state');
  await publish(['on'], 'north/hall/lamp/state', { properties });
  await publish(['unwanted'], 'north/hall/lamp');
  await publish([''], 'south/pump/state');
  const run = startRun(source);
  await run.received(2);
  expect(run.messages.map((message) => [message.captures, textOf(message), headersOf(message)])).toEqual([
    [{ site: 'north', device: 'hall/lamp' }, 'on', { 'content-type': 'text/plain', unit: 'C' }],
    [{ site: 'south', device: 'pump' }, null, {}],
  ]);
  proxy.cut();
  await run.outcome;
  expect(await remaining(source, publish, 'a/b/state')).toEqual(['on', null]);
});

test('a window full of excluded messages does not stall the rest', async () => {
  const { source, publish } = await setUp({ exclude: ['noise'], window: 10 });
  await publish(numbered(100), 'noise');
  expect(await remaining(source, publish)).toEqual([]);
});

test('a topic removed from the config stops arriving, and a narrowed one is not sent twice', async () => {
  const { id, make, publish } = await setUp({}, { stateDirectory: scratchFolder() });
  await publish(['queued'], 'old');
  const narrowed = make({ topics: [`${id}/a`] });
  expect((await subscribe(narrowed)).texts()).toEqual([]);
  await publish(['dropped'], 'old');
  await publish(['once']);
  expect(await remaining(narrowed, publish)).toEqual(['once']);
});

test('a shared subscription splits the messages, and peek takes none from it', async () => {
  const topic = uniqueName('shared');
  const sources = ['x', 'y'].map((member) =>
    createSource(mqttSource, { url: mosquitto.url, client_id: topic + member, topics: `$share/g/${topic}` }),
  );
  for (const source of sources) await subscribe(source);
  const runs = sources.map((source) => startRun(source, { eager: true }));
  await publishMqtt(mosquitto, [{ topic, payload: '0', retain: true }]);
  expect((await peekAt(sources[0], 1)).map(textOf)).toEqual(['0']);
  expect((await sources[0].inspect(AbortSignal.timeout(30_000))).warnings[0]).toMatch(/max_queued_messages/);
  await publishMqtt(
    mosquitto,
    numbered(19, 1).map((payload) => ({ topic, payload })),
  );
  await eventually(() => expect(new Set(runs.flatMap((run) => run.texts()))).toEqual(new Set(numbered(20))));
  expect(runs.map((run) => [run.ended, run.messages.length < 20])).toEqual([
    [false, true],
    [false, true],
  ]);
});
