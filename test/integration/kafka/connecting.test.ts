import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { KAFKA_USER, type Kafka, startKafka, unsecuredToken } from '../../services/kafka.ts';
import { freePort } from '../../services/ports.ts';
import { scratchFolder } from '../../services/process.ts';
import { certificates } from '../../support/certificates.ts';
import { eventually } from '../../support/eventually.ts';
import { committedOffsets, createTopic, produce } from '../../support/kafka.ts';
import { uniqueName } from '../../support/names.ts';
import { startProxy, type TcpProxy } from '../../support/proxy.ts';
import { createSource, numbered, RecordingIntake, runSource, startSource, warningsOf } from './harness.ts';

const REAUTHENTICATION_MS = 2000;
const { tlsConfig, mutualTlsConfig } = certificates();
const records = numbered(600).map(({ value }) => ({ value: value.padEnd(1000, '.') }));

let kafka: Kafka;
/** Clients of the plain listener are sent through this. */
let proxy: TcpProxy;
let direct: { brokers: string[] };
let topic: string;

beforeAll(async () => {
  const port = await freePort();
  proxy = await startProxy(port);
  kafka = await startKafka({
    port,
    advertisedPort: proxy.port,
    listeners: ['tls', 'mtls', 'sasl', 'sasl_tls'],
    properties: {
      'listener.name.sasl.oauthbearer.connections.max.reauth.ms': REAUTHENTICATION_MS,
      'auto.create.topics.enable': true,
    },
  });
  direct = { brokers: [kafka.listeners.internal] };
  topic = await createTopic(direct);
  await produce(direct, topic, records);
  await committedOffsets(direct, uniqueName(), topic);
});
afterAll(() => Promise.all([kafka?.stop('SIGKILL'), proxy?.close()]));

const on = (listener, options = {}) => ({ brokers: kafka.listeners[listener], topics: [topic], ...options });
const login = (mechanism, changes = {}) => ({ sasl: { mechanism, ...KAFKA_USER, ...changes } });
const bearer = (way) => ({ sasl: { mechanism: 'OAUTHBEARER', ...way } });

async function failureOf(options) {
  const run = createSource(options).source.run(new RecordingIntake(), AbortSignal.timeout(30_000));
  const { message, retry } = await run.then(
    () => ({ message: 'it connected' }),
    (error) => error,
  );
  expect(message).not.toContain('\n');
  return `${retry ? 'retry' : 'fatal'}: ${message}`;
}

async function webServer(handle) {
  const server = createServer(handle);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return `127.0.0.1:${server.address().port}`;
}

describe('TLS and SASL', () => {
  it.each([
    ['tls', 'a certificate authority', { tls: tlsConfig }],
    ['mtls', 'a client certificate', { tls: mutualTlsConfig }],
    ['sasl', 'PLAIN', login('PLAIN')],
    ['sasl', 'SCRAM-SHA-256', login('SCRAM-SHA-256')],
    ['sasl_tls', 'SCRAM-SHA-512', { ...login('SCRAM-SHA-512'), tls: tlsConfig }],
    ['sasl', 'a token', bearer({ token: unsecuredToken(), extensions: { logicalCluster: 'c1' } })],
  ])('reads from the %s listener with %s', async (listener, _, options) => {
    const run = startSource(on(listener, options));
    await run.received(records.length);
    expect(run.intake.values).toEqual(records.map(({ value }) => value));
  });

  it('reads a token file afresh, and renews its login before that runs out', async () => {
    const token_file = join(scratchFolder(), 'token');
    const own = await createTopic(direct);
    writeFileSync(token_file, unsecuredToken(KAFKA_USER.username, -60));
    const expired = startSource(on('sasl', { ...bearer({ token_file }), topics: [own] }));
    await expect(expired.done).rejects.toMatchObject({ code: 'KAFKA_LOGIN_REFUSED', retry: true });
    writeFileSync(token_file, `${unsecuredToken()}\n`);
    const run = runSource(expired, new RecordingIntake());
    await run.ready();
    await sleep(REAUTHENTICATION_MS + 1000);
    await produce(direct, own, numbered(1));
    await run.received(1);
    expect(run.intake.assignments).toHaveLength(1);
    expect(warningsOf(run.log)).toEqual([]);
  });

  it('gets one token with client credentials, and stops when they are wrong', async () => {
    const bodies = [];
    const address = await webServer(async (request, response) => {
      bodies.push(await text(request));
      response.statusCode = request.headers.authorization === `Basic ${btoa('app:s%3Acret')}` ? 200 : 401;
      response.end(JSON.stringify({ access_token: unsecuredToken(), expires_in: 3600 }));
    });
    const client = { token_url: `http://${address}/token`, client_id: 'app', scope: 'read all' };
    await startSource(on('sasl', bearer({ ...client, client_secret: 's:cret' }))).received(records.length);
    expect(bodies).toEqual(['grant_type=client_credentials&scope=read+all']);
    expect(await failureOf(on('sasl', bearer({ ...client, client_secret: 'wrong' })))).toMatch(
      /^fatal.*client_secret/,
    );
  });
});

describe('mistakes', () => {
  it.each(
    [
      ['plain', { tls: tlsConfig }, /^retry.*does not speak TLS.*remove source.tls/],
      ['tls', {}, /^retry.*expects TLS; add source.tls/],
      ['tls', { tls: {} }, /^retry.*not trusted.*ca_file/],
      ['tls', { tls: { ...tlsConfig, server_name: 'other' } }, /^retry.*another name.*server_name/],
      ['mtls', { tls: tlsConfig }, /^retry.*cert_file/],
      ['sasl', {}, /^retry.*add source.sasl/],
      ['plain', login('PLAIN'), /^fatal.*remove source.sasl/],
      ['sasl', login('PLAIN', { password: 'wrong' }), /^fatal.*user name and password/],
      ['sasl', login('SCRAM-SHA-512', { password: 'wrong' }), /^fatal.*user name and password/],
      ['sasl', bearer({ token: unsecuredToken('bridge', -60) }), /^fatal.*refused the OAUTHBEARER token/],
      ['sasl', bearer({ token_file: 'no-such-file' }), /^retry.*token_file/],
      ['plain', { session_timeout: '1h' }, /^fatal.*group.max.session.timeout.ms/],
    ].map(([listener, options, expected]) => [expected, listener, options]),
  )('%s', async (expected, listener, options) => {
    expect(await failureOf(on(listener, options))).toMatch(expected);
  });

  it('names a wrong port, but takes any one broker that answers', async () => {
    const closed = `127.0.0.1:${await freePort()}`;
    expect(await failureOf(on('plain', { brokers: closed }))).toMatch(/^retry.*ECONNREFUSED.*source.brokers/);
    const web = await webServer(() => {});
    expect(await failureOf(on('plain', { brokers: web }))).toMatch(/^retry.*web server.*source.brokers/);
    await startSource(on('plain', { brokers: [closed, ...kafka.brokers] })).received(records.length);
  });

  it('names an advertised listener that cannot be reached', async () => {
    await proxy.close();
    try {
      expect(await failureOf(on('plain'))).toMatch(`advertises as ${proxy.address}`);
    } finally {
      proxy = await startProxy(kafka.port, { port: proxy.port });
    }
  });

  it('creates no topic, even where the broker would', async () => {
    const { source } = createSource(on('plain', { topics: ['never.created'] }));
    const { signal } = new AbortController();
    await source.inspect(signal);
    await createTopic(direct);
    expect((await source.inspect(signal)).warnings).toEqual(['Kafka has no topic "never.created" yet']);
  });
});

describe('faults', () => {
  it('keeps its assignment through cut connections', async () => {
    const intake = new RecordingIntake();
    const run = startSource(on('plain'), { intake, bufferBytes: 2 ** 16 });
    await run.received(records.length);
    for (let round = 1; round <= 3; round++) {
      proxy.cut();
      intake.current.streams[0].next = 0;
      await intake.current.spec.commit([{ next: round, note: '' }]);
      await run.received(records.length * (round + 1));
    }
    expect(intake.assignments).toHaveLength(1);
  });

  it('gives up a commit once it may be thought dead, and joins again on its next connection', async () => {
    const sleeper = startSource(on('plain', { session_timeout: '2s' }));
    await sleeper.ready();
    const { spec, closes } = sleeper.intake.current;
    proxy.holdRequests();
    const late = expect(spec.commit([{ next: 1, note: 'late' }])).rejects.toThrow('another member');
    const heir = startSource(on('internal', { group: sleeper.group }));
    await heir.received(records.length).finally(() => proxy.release());
    await late;
    await expect(sleeper.done).rejects.toMatchObject({ code: 'KAFKA_SESSION_EXPIRED', retry: true });
    expect(closes).toEqual(['lost']);
    expect(await committedOffsets(direct, sleeper.group, topic)).not.toEqual([1]);
    await runSource(sleeper, sleeper.intake).until(() => sleeper.intake.assignments.length > 1);
  });

  it('passes over what compaction removed', async () => {
    const config = { 'cleanup.policy': 'compact', 'segment.ms': '1', 'min.cleanable.dirty.ratio': '0' };
    const compacted = await createTopic(direct, { config });
    const keysOfBatches = [['a', 'keep', 'b'], ['a', 'b'], ['a', 'b'], ['end']];
    for (const keys of keysOfBatches)
      await produce(
        direct,
        compacted,
        keys.map((key) => ({ key, value: key })),
      );
    await eventually(async () => {
      const run = startSource(on('plain', { topics: [compacted] }));
      await run.until(() => run.intake.values.at(-1) === 'end');
      await run.stop();
      expect(run.intake.messages.map(({ position }) => position)).toEqual([1, 5, 6, 7]);
    });
  });

  it('fails while the broker is away, and goes on after its restart', async () => {
    const own = await createTopic(direct);
    const before = startSource(on('internal', { topics: [own] }));
    await produce(direct, own, numbered(1));
    await before.received(1);
    await before.intake.current.spec.commit([{ next: 1, note: '' }]);
    await kafka.stop();
    await expect(before.done).rejects.toMatchObject({ code: 'KAFKA_UNREACHABLE', retry: true });
    await kafka.start();
    await eventually(() => produce(direct, own, numbered(1, 1)));
    await eventually(() => runSource(before, before.intake).received(2));
    expect(before.intake.values).toEqual(['m0', 'm1']);
  });
});
