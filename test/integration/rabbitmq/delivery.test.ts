import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { rabbitmqSource } from '../../../connectors/rabbitmq/index.ts';
import type { Message } from '../../../src/plugin.ts';
import type { RabbitMq } from '../../services/rabbitmq.ts';
import { sharedRabbitMq } from '../../services/shared.ts';
import { eventually } from '../../support/eventually.ts';
import { uniqueName } from '../../support/names.ts';
import { startProxy } from '../../support/proxy.ts';
import { createSource, headersOf, numbered, peekAt, startRun, textOf } from '../../support/queue-intake.ts';
import { declareQueue, publishAmqp, readyCount, withChannel } from '../../support/rabbitmq.ts';

let rabbit: RabbitMq;
beforeAll(async () => {
  rabbit = await sharedRabbitMq();
});

const KEYED = { tableKind: 'keyed' };
const soon = () => AbortSignal.timeout(30_000);
const sourceOf = (queue, options = {}, context = {}) =>
  createSource(rabbitmqSource, { url: rabbit.url, queue, ...options }, context);
const counts = (queue) => withChannel(rabbit, (channel) => channel.checkQueue(queue));
const consumers = (queue, count) => eventually(async () => (await counts(queue)).consumerCount === count);
const leftIn = (queue, count) => eventually(async () => expect(await readyCount(rabbit, queue)).toBe(count));

async function proxied() {
  const proxy = await startProxy(rabbit.port);
  onTestFinished(() => proxy.close());
  return Object.assign(proxy, { url: `amqp://${proxy.address}` });
}

describe.each(['classic', 'quorum'])('a %s queue', (type) => {
  test('gives again, in order, what was not acknowledged; an old tag acknowledges nothing new', async () => {
    const queue = await declareQueue(rabbit, { type });
    const proxy = await proxied();
    await publishAmqp(rabbit, queue, numbered(300));
    const source = sourceOf(queue, { url: proxy.url, prefetch: 100 }, KEYED);
    const first = startRun(source);
    await first.received(100);
    first.acknowledge(40);
    await first.received(140);
    proxy.cut();
    expect(await first.outcome).toMatchObject({ code: 'BROKER_DISCONNECTED', retry: true });
    expect(first.closes.at(-1)).toBe('lost');

    const second = startRun(source);
    await second.received(100);
    first.acknowledge(90);
    await eventually(() => expect(second.backlog).toBe(160));
    expect(second.texts()).toEqual(numbered(100, 40));
    expect(await second.stop()).toBeUndefined();

    const third = startRun(source, { eager: true });
    await third.received(160);
    expect(third.texts()).toEqual(numbered(160, 140));
  });

  test.each([false, true])('has one consumer for a keyed table (single active: %s)', async (single) => {
    const queue = await declareQueue(rabbit, {
      type,
      args: single ? { 'x-single-active-consumer': true } : {},
    });
    await publishAmqp(rabbit, queue, numbered(50));
    const runs = [0, 1].map(() => startRun(sourceOf(queue, { prefetch: 10 }, KEYED)));
    const active = await eventually(() => runs.find((run) => run.messages.length === 10) ?? false);
    const standby = runs.find((run) => run !== active);

    // The standby must not begin while the other still writes.
    let heldMeanwhile: number;
    active.drained = sleep(1200).then(() => {
      heldMeanwhile = standby.messages.length;
    });
    await active.stop();
    await standby.received(10);
    expect([heldMeanwhile, active.texts(), standby.texts()]).toEqual([0, numbered(10), numbered(10, 10)]);
  });

  test('that is deleted has its held messages written, and is reported missing', async () => {
    const queue = uniqueName('queue');
    const source = sourceOf(queue, { declare: { type } }, KEYED);
    const run = startRun(source);
    await consumers(queue, 1);
    await publishAmqp(rabbit, queue, numbered(3));
    await run.received(3);
    await withChannel(rabbit, (channel) => channel.deleteQueue(queue));
    expect(await run.outcome).toMatchObject({ message: expect.stringMatching(/cancelled/), retry: true });
    expect([run.closes, run.subscriptions]).toEqual([['drain'], ['missing', 'present']]);

    const again = startRun(source);
    await consumers(queue, 1);
    expect(again.subscriptions).toEqual(['missing', 'present']);
  });

  test('keeps its messages and their order through peek', async () => {
    const queue = await declareQueue(rabbit, {
      type,
      args: type === 'quorum' ? { 'x-delivery-limit': -1 } : {},
    });
    await publishAmqp(rabbit, queue, numbered(150));
    const source = sourceOf(queue, { prefetch: 100 });
    for (const count of [3, 1]) {
      await consumers(queue, 0);
      expect((await peekAt(source, count)).map(textOf)).toEqual(numbered(count));
    }
    await leftIn(queue, 150);
    expect(await source.inspect(soon())).toEqual({ backlog: 150, warnings: [] });
    const run = startRun(source, { eager: true });
    await run.received(150);
    expect(run.texts()).toEqual(numbered(150));
  });
});

test('a queue that the bridge declares outlasts any number of deliveries', async () => {
  const queue = uniqueName('queue');
  const proxy = await proxied();
  const source = sourceOf(queue, { url: proxy.url, declare: {} });
  for (let crashes = 0; crashes < 23; crashes++) {
    const run = startRun(source);
    if (crashes === 0) await consumers(queue, 1).then(() => publishAmqp(rabbit, queue, ['survivor']));
    await run.received(1);
    proxy.cut();
    await run.outcome;
    expect(run.closes).toEqual(['drain']);
  }
  await leftIn(queue, 1);
  expect(source.log.lines.filter(({ level }) => level === 'warn')).toEqual([]);
});

test('an existing quorum queue with a delivery limit is warned of, and never peeked into', async () => {
  const queue = await declareQueue(rabbit, { type: 'quorum', args: { 'x-delivery-limit': 0 } });
  await publishAmqp(rabbit, queue, ['fragile']);
  const source = sourceOf(queue);
  await expect(peekAt(source, 1)).rejects.toThrow(/would count against its delivery limit/);
  expect(await source.inspect(soon())).toEqual({
    backlog: 1,
    warnings: [expect.stringMatching(/delivery-limit -1/)],
  });
  await startRun(source).received(1);
  expect(source.log.lines).toContainEqual(expect.objectContaining({ level: 'warn' }));
});

test('bindings give captures, and peek sees copies while the bridge runs', async () => {
  const queue = uniqueName('queue');
  const exchange = uniqueName('exchange');
  const bindings = [{ exchange, exchange_type: 'topic', routing_key: 'plant.{site}.{device+}' }];
  const source = sourceOf(queue, { declare: { arguments: { 'x-max-length': '1000' } }, bindings }, KEYED);
  const run = startRun(source);
  await consumers(queue, 1);
  await expect(peekAt(sourceOf(queue), 1)).rejects.toThrow(/would take messages from its consumer/);

  let seen: Message;
  let published = 0;
  peekAt(source, 1).then(([message]) => {
    seen = message;
  });
  await publishAmqp(rabbit, 'office.north.lamp', ['unbound'], { exchange });
  await eventually(async () => {
    await publishAmqp(rabbit, 'plant.north.hall.lamp', [String(published++)], { exchange });
    return seen !== undefined;
  });
  await run.received(published);
  expect(run.texts()).toEqual(numbered(published));
  expect([seen.captures, run.messages[0].captures]).toEqual(
    Array(2).fill({ site: 'north', device: 'hall.lamp' }),
  );
  expect(source.captures).toEqual(['site', 'device']);
});

test('headers and properties arrive exactly', async () => {
  const queue = await declareQueue(rabbit);
  const long = (value: bigint) => ({ '!': 'long', value });
  const headers = {
    id: long(9007199254740993n),
    nested: { ids: [long(-9223372036854775807n), 'a"b'], on: true, none: null },
    price: { '!': 'decimal', value: { places: 3, digits: 50 } },
    ratio: 0.25,
    type: 'from the header',
    raw: Buffer.from('é'),
  };
  const properties = {
    contentEncoding: 'gzip',
    messageId: 'm1',
    type: 'from the property',
    timestamp: 1709640000,
  };
  // Enough of them that frames straddle reads.
  await publishAmqp(rabbit, queue, Array(2000).fill(''), { headers, ...properties });
  await publishAmqp(rabbit, queue, ['bare'], { persistent: undefined });
  const run = startRun(sourceOf(queue), { eager: true });
  await run.received(2001);
  const bare = run.messages.pop();
  expect([bare.header('content-encoding'), bare.timestamp, headersOf(bare)]).toEqual([
    undefined,
    undefined,
    {},
  ]);
  expect(new Set(run.messages.map((message) => JSON.stringify(headersOf(message)))).size).toBe(1);
  expect([run.messages[0].timestamp, textOf(run.messages[0])]).toEqual([1709640000000, '']);
  expect(headersOf(run.messages[0])).toEqual({
    id: '9007199254740993',
    nested: '{"ids":[-9223372036854775807,"a\\"b"],"on":true,"none":null}',
    price: '0.050',
    ratio: '0.25',
    type: 'from the header',
    raw: 'é',
    'content-encoding': 'gzip',
    'delivery-mode': '2',
    'message-id': 'm1',
    timestamp: '1709640000',
  });
});

describe('a full pipeline', () => {
  async function fill(type: string, heartbeat: string) {
    const queue = await declareQueue(rabbit, { type });
    await publishAmqp(
      rabbit,
      queue,
      numbered(100).map((number) => number.padEnd(200_000)),
    );
    const run = startRun(sourceOf(queue, { heartbeat }, KEYED), { full: true });
    await run.received(1);
    return { queue, run };
  }
  const trimmed = (run) => run.texts().map((text) => text.trim());

  test('stops the reading', async () => {
    const { run } = await fill('classic', '30s');
    await sleep(300);
    expect(run.messages.length).toBeLessThan(5);
    run.makeRoom();
    await run.received(100);
    expect([trimmed(run), run.opens]).toEqual([numbered(100), 1]);
  });

  test('outlasts the heartbeat, and then gets each message once', async () => {
    const { queue, run } = await fill('quorum', '1s');
    await sleep(4000);
    expect(run.messages.length).toBeLessThan(5);
    expect((await counts(queue)).consumerCount).toBe(1);
    run.makeRoom();
    await run.received(100);
    expect([trimmed(run), run.ended]).toEqual([numbered(100), false]);
  });
});
