import { readdirSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { rabbitmqSource } from '../../../connectors/rabbitmq/index.ts';
import { scratchFolder } from '../../services/process.ts';
import type { RabbitMq } from '../../services/rabbitmq.ts';
import { sharedRabbitMq } from '../../services/shared.ts';
import { eventually } from '../../support/eventually.ts';
import { uniqueName } from '../../support/names.ts';
import { startProxy } from '../../support/proxy.ts';
import { createSource, headersOf, numbered, startRun } from '../../support/queue-intake.ts';
import { declareQueue, publishAmqp, readyCount, withChannel } from '../../support/rabbitmq.ts';

let rabbit: RabbitMq;
beforeAll(async () => {
  rabbit = await sharedRabbitMq();
});

const KEYED = { tableKind: 'keyed' };
const sourceOf = (queue, options = {}, context = {}) =>
  createSource(rabbitmqSource, { url: rabbit.url, queue, ...options }, context);
const large = (count, from = 0) => numbered(count, from).map((number) => number.padEnd(50_000));
const trimmed = (run) => run.texts().map((text) => text.trim());
/** Drops a message the first time that it is handed back. */
const fragileQueue = () => declareQueue(rabbit, { type: 'quorum', args: { 'x-delivery-limit': 0 } });

test.each([
  ['a keyed table', {}, KEYED],
  ['a written prefetch', { prefetch: 1000 }, {}],
])('a long pause uses up no delivery and keeps the order (%s)', async (_, options, context) => {
  const queue = await fragileQueue();
  await publishAmqp(rabbit, queue, large(100), { headers: { id: { '!': 'long', value: 2n ** 60n + 1n } } });
  const stateDirectory = scratchFolder('state');
  const source = sourceOf(queue, { heartbeat: '1s', ...options }, { ...context, stateDirectory });
  const run = startRun(source, { full: true });
  await run.received(1);
  await sleep(1500);
  expect([run.messages.length < 10, run.closes]).toEqual([true, []]);
  run.makeRoom();
  await run.received(100);
  expect([trimmed(run), run.opens]).toEqual([numbered(100), 1]);
  expect(headersOf(run.messages[99])).toEqual({ id: '1152921504606846977', 'delivery-mode': '2' });
  expect([await run.stop(), readdirSync(stateDirectory)]).toEqual([undefined, []]);
});

test('the prefetch follows the size of the messages, and changing it uses up no delivery', async () => {
  const queue = await fragileQueue();
  await publishAmqp(rabbit, queue, large(200));
  const run = startRun(sourceOf(queue));
  await eventually(() => expect(run.backlog).toBeDefined());
  await sleep(300);
  // The buffer is 1 MiB.
  expect(run.messages.length).toBeLessThanOrEqual(21);

  const acknowledgeUntil = (count) =>
    eventually(
      () => {
        if (run.messages.length > acknowledged) run.acknowledge();
        acknowledged = run.messages.length;
        return acknowledged === count;
      },
      { interval: 20 },
    );
  let acknowledged = 0;
  await acknowledgeUntil(200);
  await publishAmqp(rabbit, queue, numbered(1500, 200));
  await acknowledgeUntil(1700);
  expect(run.spec.window).toBe(1000);
  await publishAmqp(rabbit, queue, large(1100, 1700));
  await run.received(2700);
  await eventually(() => expect(run.spec.window).toBeLessThan(40), { timeout: 5000 });
  await acknowledgeUntil(2800);
  expect([await run.stop(), trimmed(run), run.opens]).toEqual([undefined, numbered(2800), 1]);
  expect(await readyCount(rabbit, queue)).toBe(0);
});

test.each([
  ['classic', 8192],
  ['quorum', 20_000],
])('a long backlog in a %s queue arrives in order, through a window of %i', async (type, window) => {
  const queue = await declareQueue(rabbit, { type });
  await publishAmqp(rabbit, queue, numbered(12_000));
  const context = { windowMessages: 20_000, bufferBytes: 2 ** 25 };
  const run = startRun(sourceOf(queue, {}, context));
  await run.received(16 + 8192);
  run.acknowledge();
  await run.received(12_000);
  expect([run.spec.window, run.texts()]).toEqual([window, numbered(12_000)]);
});

test('changing the prefetch does not delete an auto-delete queue', async () => {
  const { queue } = await withChannel(rabbit, (channel) =>
    channel.assertQueue(uniqueName('queue'), { autoDelete: true }),
  );
  await publishAmqp(rabbit, queue, numbered(500));
  const run = startRun(sourceOf(queue));
  await run.received(500);
  expect(run.texts()).toEqual(numbered(500));
});

test('confirm asks the broker, also while reading is paused, and fails once the messages went back', async () => {
  const queue = await declareQueue(rabbit, { type: 'quorum' });
  await publishAmqp(rabbit, queue, large(100));
  const proxy = await startProxy(rabbit.port);
  onTestFinished(() => proxy.close());
  const run = startRun(sourceOf(queue, { url: `amqp://${proxy.address}` }, KEYED), { full: true });
  await run.received(6);
  await run.spec.confirm();
  expect(run.messages.length).toBeLessThan(10);
  proxy.cut();
  await expect(run.spec.confirm()).rejects.toThrow();
});

test('confirm passes for a deleted queue, whose messages nobody else can have', async () => {
  const queue = await declareQueue(rabbit);
  await publishAmqp(rabbit, queue, ['only copy']);
  const run = startRun(sourceOf(queue, {}, KEYED));
  await run.received(1);
  await withChannel(rabbit, (channel) => channel.deleteQueue(queue));
  await run.outcome;
  await expect(run.spec.confirm()).resolves.toBeUndefined();
});
