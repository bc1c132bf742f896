/** What only other brokers do, from one that grants every subscription and sends what the test says. */
import { existsSync, mkdirSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { mqttSource } from '../../../connectors/mqtt/index.ts';
import { scratchFolder } from '../../services/process.ts';
import { eventually } from '../../support/eventually.ts';
import { createSource, startRun } from '../../support/queue-intake.ts';
import { startScriptedBroker } from './scripted-broker.ts';

async function start(source) {
  const run = startRun(source);
  await eventually(() => run.ended || run.subscriptions.includes('present'), { interval: 5 });
  return run;
}

async function connectTo(topics, properties = {}) {
  const broker = await startScriptedBroker({ properties });
  const stateDirectory = scratchFolder('state');
  const source = createSource(mqttSource, { url: broker.url, client_id: 'c', topics }, { stateDirectory });
  const payloads = join(stateDirectory, 'large-payloads');
  return { ...broker, broker, source, payloads, run: await start(source) };
}

test('a resend gets no PUBACK, which would acknowledge the next message with its packet id', async () => {
  const { run, publish, acknowledged } = await connectTo('a/#');
  publish(1, 'old');
  publish(1, 'old', { dup: true });
  await run.spec.confirm();
  run.acknowledge(1);
  publish(1, 'old', { dup: true });
  publish(1, 'new');
  publish(1, 'new', { dup: true });
  await run.spec.confirm();
  expect([run.texts(), acknowledged]).toEqual([['old', 'new'], [1]]);
  run.acknowledge();
  await run.spec.confirm();
  expect(acknowledged).toEqual([1, 1]);
});

test('a packet id that is used again while it is owed waits for its newer message', async () => {
  const { run, publish, acknowledged } = await connectTo('a/#');
  publish(1, 'expired');
  publish(2, 'other');
  publish(1, 'new');
  await run.received(3);
  run.acknowledge(2);
  await eventually(() => acknowledged.includes(2), { interval: 5 });
  expect(acknowledged).toEqual([2]);
  run.acknowledge();
  await eventually(() => expect(acknowledged).toEqual([2, 1]), { interval: 5 });
});

// EMQX strips these prefixes (emqx_topic:parse), and from 6.1.1 on also a queue's name.
test.each([
  ['$exclusive/a/{n}', '$exclusive/a/+', { n: '1' }],
  ['$queue/a/{n}', '$queue/a/+', { n: '1' }],
  ['$q/a/{n}', '$q/a/+', { n: '1' }],
  ['$queue/jobs/a/{n}', '$queue/jobs/a/+', { n: '1' }],
  ['$queue/jobs', '$queue/jobs', {}],
])("EMQX's %s gives messages", async (written, filter, captures) => {
  const { run, publish, subscriptions } = await connectTo(written);
  publish(1, 'x');
  await eventually(() => run.messages.length > 0, { interval: 5, timeout: 2000 });
  expect([subscriptions.at(-1).topic, run.messages[0].captures, run.messages[0].rejection]).toEqual([
    filter,
    captures,
    undefined,
  ]);
});

test('a topic that fits no subscription is rejected, and one that only a pattern leaves out is not', async () => {
  const { run, publish } = await connectTo('a/{n+}/state');
  publish(1, 'left out', { topic: 'a/1/other' });
  publish(2, 'rewritten', { topic: 'b/1/state' });
  await eventually(() => run.messages.length > 0, { interval: 5, timeout: 2000 });
  expect(run.messages).toMatchObject([
    { topic: 'b/1/state', rejection: expect.stringMatching(/fits no filter/) },
  ]);
});

test('a wildcard is refused where the broker says that it has none', async () => {
  const { run } = await connectTo('a/{n}', { wildcardSubscriptionAvailable: false });
  await run.stop();
  expect(await run.outcome).toMatchObject({ message: expect.stringMatching(/no wildcard/), retry: false });
});

test('a broker that disconnects for the marker is named as the cause, and the session still counts as new', async () => {
  const { url, subscriptions } = await startScriptedBroker({ forbidden: 'dh-bridge/session-marker' });
  const source = createSource(mqttSource, { url, client_id: 'c', topics: 'a/#' }, { tableKind: 'keyed' });
  expect(await startRun(source).outcome).toMatchObject({ retry: true });
  const run = await start(source);
  expect(run.subscriptions).toEqual(['present']);
  expect.soft(subscriptions).toMatchObject([{ topic: 'a/#', rap: true }]);
  expect(source.log.lines.filter(({ message }) => message.includes('session-marker'))).toHaveLength(1);
});

const LARGE = Buffer.alloc(17 * 2 ** 20);

test('a large payload that cannot be kept stays with the broker until there is room', async () => {
  const { run, source, broker, publish, acknowledged, payloads } = await connectTo('a/#');
  const filler = join(payloads, 'sparse');
  mkdirSync(payloads);
  writeFileSync(filler, '');
  truncateSync(filler, 2 ** 30);
  publish(1, 'before');
  publish(2, LARGE);
  publish(3, 'after');
  await eventually(() => run.ended || run.messages.length === 3, { interval: 5 });
  expect([run.texts(), acknowledged]).toEqual([['before'], [1]]);
  const full = { retry: true, message: expect.stringMatching(/large-payloads may hold only 1GiB/) };
  expect(await run.outcome).toMatchObject(full);
  expect([await startRun(source).outcome, broker.connections]).toMatchObject([full, 1]);

  rmSync(filler);
  const next = await start(source);
  publish(2, LARGE, { dup: true });
  await next.received(1);
  expect(next.messages[0].header('dh-bridge-omitted-payload').bytes.toString()).toContain(payloads);
});

test('a large payload that a pattern leaves out takes no room', async () => {
  const { run, publish, payloads } = await connectTo('a/{n+}/state');
  publish(1, LARGE, { topic: 'a/1/firmware' });
  publish(2, 'x', { topic: 'a/1/state' });
  await run.received(1);
  expect(existsSync(payloads)).toBe(false);
});
