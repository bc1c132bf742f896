import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { rabbitmqSource } from '../../../connectors/rabbitmq/index.ts';
import { freePort, LOOPBACK } from '../../services/ports.ts';
import { type RabbitMq, startRabbitMq } from '../../services/rabbitmq.ts';
import { certificates } from '../../support/certificates.ts';
import { eventually } from '../../support/eventually.ts';
import { createSource, numbered, startRun } from '../../support/queue-intake.ts';
import { declareQueue, publishAmqp, readyCount } from '../../support/rabbitmq.ts';

const KEYED = { tableKind: 'keyed' };

let rabbit: RabbitMq;
let queue: string;
beforeAll(async () => {
  rabbit = await startRabbitMq({
    tls: 'external',
    advancedConfig: '[{rabbit, [{channel_tick_interval, 200}]}].',
  });
  queue = await declareQueue(rabbit);
});
afterAll(() => rabbit.stop('SIGKILL'));

const sourceWith = (options, context = {}) =>
  createSource(rabbitmqSource, { url: rabbit.url, queue, ...options }, context);
const deadUrl = async () => `amqp://${LOOPBACK}:${await freePort()}`;

test.each([
  ['TLS and a password', () => ({ url: rabbit.tlsUrl, tls: certificates().mutualTlsConfig })],
  [
    'EXTERNAL',
    () => ({ url: rabbit.tlsUrl, tls: certificates().mutualTlsConfig, mechanism: 'EXTERNAL', password: 'x' }),
  ],
  ['the second of two URLs', async () => ({ url: [await deadUrl(), `${rabbit.url}/%2F`] })],
])('messages arrive over %s', async (_, options) => {
  await publishAmqp(rabbit, queue, ['hello']);
  const run = startRun(sourceWith(await options()));
  await run.received(1);
  expect([await run.stop(), run.texts(), await readyCount(rabbit, queue)]).toEqual([undefined, ['hello'], 0]);
});

test.each([
  [
    'a wrong password',
    () => ({ password: 'wrong-pass' }),
    /refused the login. Check username and password/,
    false,
  ],
  ['a wrong port', async () => ({ url: await deadUrl() }), /nothing listens.*port/, true],
  [
    'TLS to a plain port',
    () => ({ url: `amqps://localhost:${rabbit.port}` }),
    /does not speak TLS|may not use TLS/,
    true,
  ],
  ['no TLS to a TLS port', () => ({ url: `amqp://localhost:${rabbit.tlsPort}` }), /may expect TLS/, true],
  ['an unknown authority', () => ({ url: rabbit.tlsUrl }), /set tls.ca_file/, true],
  [
    'no client certificate',
    () => ({ url: rabbit.tlsUrl, tls: certificates().tlsConfig }),
    /client certificate/,
    true,
  ],
  [
    'an unknown virtual host',
    () => ({ url: `${rabbit.url}/none` }),
    /virtual host "none". Check the path/,
    true,
  ],
  ['an unknown queue', () => ({ queue: 'none' }), /no queue 'none'.*Correct queue, or add `declare/, true],
  [
    'an unknown exchange',
    () => ({ bindings: { exchange: 'none' } }),
    /no exchange 'none'.*exchange_type/,
    true,
  ],
  [
    'a bad argument',
    () => ({ queue: 'bad', declare: { arguments: { 'x-expires': 'soon' } } }),
    /x-expires.*Correct/,
    false,
  ],
  [
    'a stream',
    async () => ({ queue: await declareQueue(rabbit, { type: 'stream' }) }),
    /is a RabbitMQ stream/,
    false,
  ],
])('%s gives one line with the fix', async (_, options, message, retry) => {
  const error = await startRun(sourceWith(await options())).outcome;
  expect(error.message).toMatch(message);
  expect(error.message).not.toMatch(/\n|wrong-pass/);
  expect(error.retry).toBe(retry);
});

test('a user who may only read can still feed a keyed table from a quorum queue', async () => {
  const name = await declareQueue(rabbit, { type: 'quorum' });
  await rabbit.ctl('set_permissions', 'bridge', '^$', '^$', `^${name}$`);
  await publishAmqp(rabbit, name, ['hello']);
  const login = { username: 'bridge', password: 'unused' };
  await startRun(sourceWith({ queue: name, ...login }, KEYED)).received(1);
  expect(await startRun(sourceWith(login)).outcome).toMatchObject({
    message: expect.stringMatching(/set_permissions/),
    retry: false,
  });
});

test.each(['append', 'keyed'])(
  'a consumer timeout in a long outage costs one delivery (%s)',
  async (tableKind) => {
    const args = { 'x-consumer-timeout': 300, 'x-delivery-limit': 1 };
    const name = await declareQueue(rabbit, { type: 'quorum', args });
    await publishAmqp(rabbit, name, numbered(5));
    const source = sourceWith({ queue: name }, { tableKind });
    const run = startRun(source);
    run.drained = eventually(() => run.closes.length > 0).then(() => sleep(1000));
    expect(await run.outcome).toMatchObject({ message: expect.stringMatching(/timed out/), retry: true });
    expect([run.closes, run.texts()]).toEqual([['drain'], numbered(5)]);
    const again = startRun(source, { eager: true });
    await again.received(5);
    expect(again.texts()).toEqual(numbered(5));
  },
);

test('when the broker stops, a keyed table drops only what will come again', async () => {
  const runs = [];
  for (const persistent of [true, false]) {
    const name = await declareQueue(rabbit);
    await publishAmqp(rabbit, name, ['held'], { persistent });
    runs.push(startRun(sourceWith({ queue: name }, KEYED)));
    await runs.at(-1).received(1);
  }
  await rabbit.stop();
  await Promise.all(runs.map((run) => run.outcome));
  expect(runs.map((run) => run.closes)).toEqual([['lost'], ['drain']]);
});
