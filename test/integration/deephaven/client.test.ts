import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { ensureTable } from '../../../src/coordination/lease.ts';
import { systemClock } from '../../../src/core/clock.ts';
import { Fenced, Refusal } from '../../../src/deephaven/errors.ts';
import { rowsFromObjects } from '../../../src/table/rows.ts';
import type { Deephaven as Server } from '../../services/deephaven.ts';
import { freePort } from '../../services/ports.ts';
import { sharedDeephaven } from '../../services/shared.ts';
import { eventually } from '../../support/eventually.ts';
import { uniqueName } from '../../support/names.ts';
import { startProxy } from '../../support/proxy.ts';
import { type Reader, readerOf } from '../../support/reader.ts';
import {
  COLUMNS,
  connected,
  failureOf,
  newClient,
  newHeader,
  numbered,
  range,
  readAll,
  validating,
} from './fixture.ts';

let server: Server;
let reader: Reader;
beforeAll(async () => {
  server = await sharedDeephaven();
  reader = await readerOf(server);
});

async function withTable(kind, config = server.config, exportsPerSession?) {
  const client = await connected(config, exportsPerSession);
  const header = newHeader(kind);
  await ensureTable(client, systemClock, header);
  return { client, header, name: header.name };
}

async function proxied() {
  const proxy = await startProxy(server.port);
  onTestFinished(() => proxy.close());
  return { proxy, config: { ...server.config, url: `grpc://${proxy.address}` } };
}

test('adds to and deletes from a keyed table', async () => {
  const { client, name } = await withTable('keyed');
  await client.add(name, numbered([1, 2, 3]));
  await client.delete(name, rowsFromObjects([COLUMNS[0]], [{ Id: 2 }]));
  const expected = [1, 3].map((Id) => ({ Id, Text: `row ${Id}` }));
  await eventually(async () => expect(await reader.rows(name)).toEqual(expected));
  expect(await readAll(client, name)).toEqual(expected);
  expect(await client.describe(name)).toMatchObject({ kind: 'keyed', keys: ['Id'], size: 2 });
  expect(await client.describe(uniqueName())).toBeUndefined();
  expect((await client.heap()).maxBytes).toBeGreaterThan(2 ** 28);
  expect(await client.encodings).toEqual({ dictionary: true, runEnd: true });
});

test('keeps uploads of several record batches apart when they run side by side', async () => {
  const { client, name } = await withTable('append');
  const parts = [0, 1, 2].map((part) => range(150_000, part * 150_000));
  await client.add(name, numbered(parts[0]));
  const uploads = await Promise.all(parts.slice(1).map((ids) => client.upload(numbered(ids))));
  for (const upload of uploads) await client.add(name, upload);
  await eventually(async () => (await client.describe(name)).size === 450_000);
  let next = 0;
  let wrong = 0;
  for await (const { columns, length } of client.read(name, COLUMNS)) {
    for (let row = 0; row < length; row++, next++) {
      if (columns[0].get(row) !== next || columns[1].get(row) !== `row ${next}`) wrong++;
    }
  }
  expect({ next, wrong }).toEqual({ next: 450_000, wrong: 0 });
});

test('keeps the order and the numbers of rows that reach a distant server over several connections', async () => {
  const { proxy, config } = await proxied();
  proxy.delay(3);
  const { client, name } = await withTable('append', config);
  await reader.script(validating(name));
  const objects = range(100_000).map((row) => ({ Id: row % 11, Text: `row ${Math.floor(row / 1000)}` }));
  const columns = [COLUMNS[0], { ...COLUMNS[1], encoding: { name: 'dictionary' } }];
  const spoilt = objects.with(99_000, { Id: 11, Text: '' });
  const refusal = await failureOf(client.add(name, rowsFromObjects(columns, spoilt)));
  expect(refusal.rows).toMatchObject([{ row: 99_000 }]);
  expect(proxy.accepted()).toBeGreaterThan(2);

  await client.add(name, rowsFromObjects(columns, objects));
  await eventually(async () => (await client.describe(name)).size > 0);
  expect(JSON.stringify(await readAll(client, name))).toBe(JSON.stringify(objects));
});

test('releases the upload after a write that lands and after one that fails', async () => {
  const { client, name } = await withTable('append');
  for (const variable of [name, uniqueName()]) {
    const upload = await client.upload(numbered([1]));
    expect(await upload.session.lookUp(upload.ticket)).toMatchObject({ size: 1 });
    await client.add(variable, upload).catch(() => {});
    await eventually(async () => expect(await upload.session.lookUp(upload.ticket)).toBe('no table'));
  }
});

test('replaces its session, and closes the old one only when its waiting upload has been added', async () => {
  const { client, name } = await withTable('append', server.config, 10);
  const waiting = await client.upload(numbered([100]));
  for (const id of range(40)) await client.add(name, numbered([id]));
  expect(client.connection.session()).not.toBe(waiting.session);
  await client.add(name, waiting);
  await eventually(async () => expect(await reader.size(name)).toBe(41));
  await eventually(() => expect(waiting.session.lookUp(waiting.ticket)).rejects.toThrow('closed'));
});

test('names the rows that a validator refuses, and applies none', async () => {
  const { client, name } = await withTable('append');
  await reader.script(validating(name));
  const refusal = await failureOf(client.add(name, numbered([11, 5, 12])));
  expect(refusal).toBeInstanceOf(Refusal);
  expect(refusal.rows).toEqual([
    { row: 0, column: 'Id', reason: expect.stringContaining('11') },
    { row: 2, column: 'Id', reason: expect.stringContaining('12') },
  ]);
  const overflow = await failureOf(client.add(name, numbered(range(1000, 11))));
  expect(overflow).toMatchObject({ code: 'WRITE_CANCELLED', retry: true });
  await client.connect();
  await client.add(name, numbered([5]));
  await eventually(async () => expect(await reader.rows(name)).toEqual([{ Id: 5, Text: 'row 5' }]));
});

test('is fenced by a variable that is no longer such an input table', async () => {
  const { client, name } = await withTable('append');
  for (const change of [
    `${name} = ${name}.snapshot().without_attributes(["InputTable"])`,
    `${name} = 5`,
    `del ${name}`,
  ]) {
    await reader.script(change);
    expect(await failureOf(client.add(name, numbered([1])))).toBeInstanceOf(Fenced);
  }
});

test('creates a table once among racing clients, and never overwrites one that does not fit', async () => {
  const header = newHeader('append');
  const clients = await Promise.all(range(5).map(() => connected(server.config)));
  await Promise.all(
    clients.map(async (client, id) => {
      await ensureTable(client, systemClock, header);
      await client.add(header.name, numbered([id]));
    }),
  );
  const misfit = await failureOf(ensureTable(clients[0], systemClock, { ...header, columns: [COLUMNS[0]] }));
  expect(misfit).toMatchObject({ code: 'TABLE_MISFIT', retry: false });
  await eventually(async () => expect(await reader.size(header.name)).toBe(5));
});

test('refuses a name that Deephaven would rewrite', async () => {
  const client = await connected(server.config);
  const header = newHeader('append', [{ ...COLUMNS[0], name: 'PM2.5' }]);
  await expect(ensureTable(client, systemClock, header)).rejects.toThrow(/"PM2.5".*try PM2_5/);
});

test('gives up on an answer after the timeout, and on close at once', async () => {
  const { proxy, config } = await proxied();
  const { client, name } = await withTable('append', config);
  proxy.holdAnswers();
  const impatient = newClient({ ...config, timeout: '200ms' });
  expect(await failureOf(impatient.connect())).toMatchObject({ code: 'DEEPHAVEN_TIMEOUT', retry: true });
  const stuck = failureOf(client.add(name, numbered([1])));
  await client.close();
  expect(await stuck).toMatchObject({ code: 'DEEPHAVEN_DISCONNECTED', retry: true });
});

test('lets no write of an earlier session start after a reconnect', async () => {
  const { proxy, config } = await proxied();
  const { client, name } = await withTable('append', config);
  const upload = await client.upload(numbered([1]));
  proxy.refuse();
  expect(await failureOf(client.connect())).toMatchObject({ code: 'DEEPHAVEN_UNAVAILABLE', retry: true });
  proxy.refuse(false);
  await client.connect();
  expect(await failureOf(client.add(name, upload))).toMatchObject({ retry: true });

  const { authorization } = upload.session;
  const [type, token] = authorization.split(' ');
  const withOldToken = newClient({ url: server.url, auth: { type, token } });
  expect(await failureOf(withOldToken.connect())).toMatchObject({ code: 'LOGIN_REFUSED' });
});

test('logs in through a handler that is named by its type', async () => {
  const auth = { type: 'io.deephaven.authentication.psk.PskAuthenticationHandler', token: server.psk };
  expect((await (await connected({ url: server.url, auth })).heap()).maxBytes).toBeGreaterThan(0);
});

test.each([
  [
    'a wrong key',
    () => ({ url: server.url, auth: { psk: 'wrong-key' } }),
    false,
    /refused the key; set deephaven.auth.psk/,
  ],
  ['no key', () => ({ url: server.url }), false, /refused an anonymous login; set deephaven.auth/],
  [
    'a wrong port',
    async () => ({ url: `grpc://127.0.0.1:${await freePort()}` }),
    true,
    /nothing listens there.*port/,
  ],
  [
    'TLS to a plain port',
    () => ({ url: server.url.replace('grpc', 'grpcs') }),
    true,
    /not speak TLS.*grpc:\/\//,
  ],
])('explains %s in one line', async (_, config, retry, message) => {
  const error = await failureOf(newClient(await config()).connect());
  expect(error).toMatchObject({ retry, message: expect.stringMatching(message) });
  expect(error.message).not.toMatch(/\n|wrong-key/);
});
