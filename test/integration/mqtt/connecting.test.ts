import { once } from 'node:events';
import { createServer } from 'node:net';
import { Aedes } from 'aedes';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { mqttSource } from '../../../connectors/mqtt/index.ts';
import { type Mosquitto, startMosquitto } from '../../services/mosquitto.ts';
import { freePort, LOOPBACK } from '../../services/ports.ts';
import { certificates } from '../../support/certificates.ts';
import { eventually } from '../../support/eventually.ts';
import { publishMqtt } from '../../support/mqtt.ts';
import { uniqueName } from '../../support/names.ts';
import { startProxy } from '../../support/proxy.ts';
import { createSource, peekAt, startRun } from '../../support/queue-intake.ts';

const login = { username: 'bridge', password: 'pä#ss:1' };
let broker: Mosquitto;
beforeAll(async () => {
  broker = await startMosquitto({ passwords: { bridge: login.password }, tls: 'mutual', websocket: true });
});
afterAll(() => broker.stop('SIGKILL'));

const sourceWith = (options) =>
  createSource(mqttSource, { url: broker.url, client_id: uniqueName(), topics: 'a', ...login, ...options });

test.each(
  ['url', 'tlsUrl', 'wsUrl', 'wssUrl'].flatMap((url) => [
    [url, '5'],
    [url, '3.1.1'],
  ]),
)('messages and their acknowledgements cross %s with MQTT %s', async (url, version) => {
  const topic = uniqueName();
  await publishMqtt(broker, [{ topic, payload: 'first', retain: true }], login);
  const tls = /tls|wss/.test(url) ? certificates().mutualTlsConfig : undefined;
  const source = sourceWith({ url: broker[url], topics: topic, version, tls });
  const run = startRun(source);
  await run.received(1);
  expect(await run.stop()).toBeUndefined();
  await publishMqtt(broker, [{ topic, payload: 'second' }], login);
  const again = startRun(source);
  await again.received(1);
  expect(again.texts()[0]).toBe('second');
});

test('a login in the URL is decoded', async () => {
  const url = broker.url.replace('//', `//bridge:${encodeURIComponent(login.password)}@`);
  const source = sourceWith({ url, username: undefined, password: undefined });
  await expect(source.inspect(AbortSignal.timeout(30_000))).resolves.toBeDefined();
});

test.each([
  [
    'a wrong password',
    () => ({ password: 'wrong' }),
    /refused the login. Check username and password/,
    false,
  ],
  ['a wrong password on 3.1.1', () => ({ password: 'wrong', version: '3.1.1' }), /refused the login/, false],
  [
    'a wrong port',
    async () => ({ url: `mqtt://${LOOPBACK}:${await freePort()}` }),
    /nothing listens.*port/,
    true,
  ],
  [
    'TLS to a plain port',
    () => ({ url: `mqtts://localhost:${broker.port}` }),
    /does not speak TLS|may not use TLS/,
    true,
  ],
  ['no TLS to a TLS port', () => ({ url: `mqtt://localhost:${broker.tlsPort}` }), /may expect TLS/, true],
  ['an unknown authority', () => ({ url: broker.tlsUrl }), /set tls.ca_file/, true],
  [
    'no client certificate',
    () => ({ url: broker.tlsUrl, tls: certificates().tlsConfig }),
    /client certificate/,
    true,
  ],
  ['WebSocket to a plain port', () => ({ url: `ws://${LOOPBACK}:${broker.port}` }), /check url/, true],
])('%s gives one line with the fix', async (_, options, message, retry) => {
  const error = await startRun(sourceWith(await options())).outcome;
  expect(error.message).toMatch(message);
  expect(error.message).not.toMatch(/\n|pä#ss/);
  expect(error.retry).toBe(retry);
});

test('a broker that grants only QoS 0 is refused until the config accepts that', async () => {
  const limited = await startMosquitto({ config: { max_qos: 0 } });
  onTestFinished(() => limited.stop('SIGKILL'));
  const error = await startRun(sourceWith({ url: limited.url })).outcome;
  expect(error).toMatchObject({ message: expect.stringContaining('accept that with qos: 0'), retry: false });

  await publishMqtt(limited, [{ topic: 'a', payload: '1', qos: 0, retain: true }]);
  const source = sourceWith({ url: limited.url, qos: 0 });
  const run = startRun(source);
  await run.received(1);
  expect(source.caveat).toMatch(/never sends a message again/);
});

test('a broker without MQTT 5 is used with 3.1.1, and a refused subscription is named', async () => {
  const aedes = await Aedes.createBroker({
    authorizeSubscribe: (_, wanted, done) => done(null, wanted.topic === 'secret' ? null : wanted),
  });
  const port = await freePort();
  const server = createServer(aedes.handle).listen(port, LOOPBACK);
  await once(server, 'listening');
  onTestFinished(() => void aedes.close(() => server.close()));
  const url = `mqtt://${LOOPBACK}:${port}`;

  await publishMqtt({ url }, [{ topic: 'a', payload: '1', retain: true }], { protocolVersion: 4 });
  await startRun(sourceWith({ url })).received(1);
  expect((await startRun(sourceWith({ url, version: 5 })).outcome).message).toMatch(/refused this version/);
  expect(await startRun(sourceWith({ url, topics: ['b', 'secret'] })).outcome).toMatchObject({
    message: expect.stringMatching(/refused the subscription to "secret".*access rules/),
    retry: false,
  });
});

test.each(['5', '3.1.1'])(
  'a session named after its user survives a cut and a peek on MQTT %s',
  async (version) => {
    const config = { use_username_as_clientid: true };
    const strict = await startMosquitto({ config, passwords: { bridge: login.password, sensor: 'p' } });
    onTestFinished(() => strict.stop('SIGKILL'));
    const proxy = await startProxy(strict.port);
    onTestFinished(() => proxy.close());
    const source = sourceWith({ url: `mqtt://${proxy.address}`, version });
    const run = startRun(source);
    await eventually(() => source.log.lines.some(({ message }) => message.startsWith('Subscribed')));
    await publishMqtt(strict, [{ topic: 'a', payload: 'kept' }], { username: 'sensor', password: 'p' });
    await run.received(1);
    proxy.cut();
    await run.outcome;
    await expect(peekAt(source, 1)).rejects.toThrow(/Log in as another user/);
    const again = startRun(source);
    await again.received(1);
    expect([again.texts(), again.subscriptions.includes('missing')]).toEqual([['kept'], false]);
  },
);

test('a stop does not wait for a broker that is frozen', async () => {
  broker.pause();
  onTestFinished(() => broker.resume());
  const run = startRun(sourceWith({}));
  setTimeout(() => run.stop(), 100);
  expect(await run.outcome).toBeUndefined();
});
