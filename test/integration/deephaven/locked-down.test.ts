// One server with mutual TLS, anonymous logins, short sessions and no console.
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { dropTable } from '../../../src/coordination/open-table.ts';
import { systemClock } from '../../../src/core/clock.ts';
import { Deephaven } from '../../../src/deephaven/client.ts';
import { createInputTable } from '../../../src/deephaven/create.ts';
import { Fenced } from '../../../src/deephaven/errors.ts';
import { deephavenOptions } from '../../../src/deephaven/options.ts';
import { rowsFromObjects } from '../../../src/table/rows.ts';
import { type Deephaven as Server, startDeephaven } from '../../services/deephaven.ts';
import { certificates } from '../../support/certificates.ts';
import { eventually } from '../../support/eventually.ts';
import { recordingLog } from '../../support/log.ts';
import {
  COLUMNS,
  connected,
  failureOf,
  newAlias,
  newClient,
  newHeader,
  numbered,
  open,
  range,
  WITH_POSITION,
} from './fixture.ts';

const SESSION_MS = 10_000;

let server: Server;
let idle: Deephaven;
let idleSince: number;
beforeAll(async () => {
  const jvmArgs = [`-Dhttp.session.durationMs=${SESSION_MS}`];
  server = await startDeephaven({ tls: 'mutual', anonymous: true, console: false, heap: '512m', jvmArgs });
  idle = new Deephaven(deephavenOptions.parse(server.config), recordingLog());
  await idle.connect();
  idleSince = Date.now();
});
afterAll(async () => {
  await idle?.close();
  await server?.stop('SIGKILL');
});

const withTls = (tls) => ({ ...server.config, tls: { ...server.config.tls, ...tls } });

test.each([
  ['an address', () => ({ ...server.config, url: `grpcs://127.0.0.1:${server.port}` })],
  [
    'another name',
    () => ({ ...withTls({ server_name: 'localhost' }), url: `grpcs://127.0.0.1:${server.port}` }),
  ],
  ['no verification', () => withTls({ ca_file: undefined, insecure_skip_verify: true })],
])('connects over TLS with %s', async (_, config) => {
  expect((await (await connected(config())).heap()).maxBytes).toBeGreaterThan(0);
});

test.each([
  ['no TLS', () => ({ url: server.url.replace('grpcs', 'grpc') }), /use grpcs:\/\//],
  [
    'an untrusted certificate',
    () => withTls({ ca_file: undefined }),
    /not trusted; set deephaven.tls.ca_file/,
  ],
  ['a wrong name', () => withTls({ server_name: 'other.test' }), /for another name/],
  [
    'no client certificate',
    () => ({ url: server.url, tls: certificates().tlsConfig }),
    /cert_file and key_file/,
  ],
  ['a key that does not match', () => withTls({ key_file: certificates().server.keyFile }), /must be a PEM/],
])('explains %s in one line', async (_, config, message) => {
  const error = await failureOf(newClient(config()).connect());
  expect(error.message).toMatch(message);
  expect(error.message).not.toContain('\n');
});

test('stops at a setup script', async () => {
  const error = await failureOf(
    open(await connected(server.config), newHeader('append'), { setup: 'x = 1' }),
  );
  expect(error).toMatchObject({
    code: 'NO_CONSOLE',
    retry: false,
    message: expect.stringContaining('disabled'),
  });
});

test('says that maps will reach subscribers as text, and goes on', async () => {
  const client = await connected(server.config);
  const columns = [{ name: 'Tags', type: { name: 'map', value: { name: 'int' } } }];
  const table = await open(client, newHeader('append', columns));
  await client.add(table.anchor, rowsFromObjects(columns, [{ Tags: new Map([['a', 1]]) }]));
  expect(await table.check()).toBe(1);
  expect(client.log.lines).toContainEqual({
    level: 'warn',
    message: expect.stringMatching(/Tags as text.*no Python console/),
  });
});

test.each(['keyed', 'append'])('tells by size that another client has replaced a %s table', async (kind) => {
  const client = await connected(server.config);
  const header = newHeader(kind);
  const table = await open(client, header);
  await client.add(table.anchor, numbered([1]));
  await client.scope.publish(header.name, (session) => createInputTable(session, header));
  await expect(table.check()).rejects.toMatchObject({ code: 'TABLE_REPLACED' });
  expect(await open(client, header)).toMatchObject({ isNew: true, startedEmpty: true });
});

test('finds offsets, fences by alias and drops a blink table', async () => {
  const client = await connected(server.config);
  const header = newHeader('blink', WITH_POSITION);
  const table = await open(client, header);
  const [retired, alias] = [await newAlias(table), await newAlias(table)];
  const rows = rowsFromObjects(WITH_POSITION, [{ KafkaTopic: 'a', KafkaPartition: 0, KafkaOffset: 4 }]);
  await client.add(alias, rows);
  await expect(client.add(retired, rows)).rejects.toThrow(Fenced);
  await table.checkpoints.barrier();
  expect(await table.summarizeOffsets('Kafka')).toEqual(new Map([['a/0', { highest: 4, last: 4 }]]));

  await dropTable(client, systemClock, header.name);
  await expect(client.add(alias, rows)).rejects.toThrow(Fenced);
  await expect(table.check()).rejects.toMatchObject({ code: 'TABLE_REPLACED' });
  expect((await open(client, { ...header, columns: COLUMNS })).isNew).toBe(true);
});

test('keeps an idle session alive beyond the life of its first token', async () => {
  await sleep(Math.max(0, idleSince + SESSION_MS + 1000 - Date.now()));
  expect((await idle.heap()).maxBytes).toBeGreaterThan(0);
});

test('meets a restart with retryable errors, and then agrees on one new life', async () => {
  const clients = await Promise.all(range(4).map(() => connected(server.config)));
  const header = newHeader('keyed');
  const before = await open(clients[0], header);
  await server.stop('SIGKILL');
  expect(await failureOf(clients[0].connect())).toMatchObject({
    code: 'DEEPHAVEN_UNAVAILABLE',
    retry: true,
  });
  await server.start();
  await eventually(() =>
    expect(clients[1].heap()).rejects.toMatchObject({ code: 'SESSION_ENDED', retry: true }),
  );

  await Promise.all(clients.map((client) => client.connect()));
  await expect(before.check()).rejects.toMatchObject({ code: 'TABLE_REPLACED', retry: true });
  const after = await Promise.all(clients.map((client) => open(client, header)));
  const lives = [before, ...after].map(({ epoch, server }) => `${epoch} ${server.epoch}`);
  expect(new Set(lives).size).toBe(2);
  expect(after[0].server.epoch).not.toBe(before.server.epoch);
  expect(after[0].server.since).toBeGreaterThan(before.server.since);
});
