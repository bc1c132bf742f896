// What the real server cannot be made to show: basic logins, what a proxy sees, and older versions.
import { promisify } from 'node:util';
import { Metadata, Server, ServerCredentials, status } from '@grpc/grpc-js';
import { expect, onTestFinished, test } from 'vitest';
import { Deephaven } from '../../../src/deephaven/client.ts';
import { deephavenOptions } from '../../../src/deephaven/options.ts';
import { method } from '../../../src/deephaven/protocol.ts';
import { rowsFromObjects } from '../../../src/table/rows.ts';
import { recordingLog } from '../../support/log.ts';

const rows = rowsFromObjects([{ name: 'A', type: { name: 'int' } }], [{ A: 1 }]);
const same = (bytes) => bytes;

/** Answers every call with an empty message and a new token, unless `failures` has a status for it. */
async function connectToFake(settings = {}, failures = {}) {
  const server = new Server();
  const calls = [];
  const admit = (name, call) => {
    const token = new Metadata();
    token.set('authorization', `Bearer ${calls.push({ name, ...call.metadata.getMap() })}`);
    call.sendMetadata(token);
    return failures[name];
  };
  for (const name of ['GetConfigurationConstants', 'CloseSession', 'Release', 'AddTableToInputTable']) {
    server.register(
      method(name).path,
      (call, answer) => answer(admit(name, call), Buffer.alloc(0)),
      same,
      same,
      'unary',
    );
  }
  const put = (call) => {
    const failure = admit('DoPut', call);
    call.resume().on('end', () => (failure ? call.emit('error', failure) : call.end()));
  };
  server.register(method('DoPut').path, put, same, same, 'bidi');
  const port = await promisify(server.bindAsync.bind(server))(
    '127.0.0.1:0',
    ServerCredentials.createInsecure(),
  );
  const client = new Deephaven(
    deephavenOptions.parse({ url: `grpc://127.0.0.1:${port}`, ...settings }),
    recordingLog(),
  );
  onTestFinished(() => client.close().then(() => server.forceShutdown()));
  await client.connect();
  return { client, calls };
}

test('sends a password once, and extra headers with every call', async () => {
  const auth = { username: 'zoë', password: 'a:b' };
  const { client, calls } = await connectToFake({ auth, headers: { 'envoy-prefix': '/blue' } });
  await client.add('t', rows);
  await client.close();
  const [login, ...later] = calls.map(({ authorization }) => authorization);
  expect(login).toBe(`Basic ${Buffer.from('zoë:a:b').toString('base64')}`);
  expect(later.filter((authorization) => !/^Bearer \d+$/.test(authorization))).toEqual([]);
  expect(later.at(-1)).not.toBe(later[0]);
  expect(calls.map(({ name }) => name)).toEqual(expect.arrayContaining(['DoPut', 'Release', 'CloseSession']));
  expect(new Set(calls.map((call) => call['envoy-prefix']))).toEqual(new Set(['/blue']));
});

test('falls back to plain columns, and releases the uploads that failed', async () => {
  const { client, calls } = await connectToFake({}, { DoPut: { code: status.INVALID_ARGUMENT } });
  expect(await client.encodings).toEqual({ dictionary: false, runEnd: false });
  await expect
    .poll(() => calls.filter(({ name }) => name === 'Release'), { timeout: 20_000 })
    .toHaveLength(2);
});

test.each([
  [status.INVALID_ARGUMENT, '3 validation errors occurred. First error: no', 'ROWS_REFUSED'],
  [status.RESOURCE_EXHAUSTED, 'received metadata size exceeds hard limit', 'ROWS_REFUSED'],
  [status.RESOURCE_EXHAUSTED, 'rate limited', 'DEEPHAVEN_ERROR'],
  [status.CANCELLED, 'Call cancelled', 'WRITE_CANCELLED'],
  [status.INVALID_ARGUMENT, 'something new', 'DEEPHAVEN_ERROR'],
  [status.DATA_LOSS, 'Error adding table to input table', 'DEEPHAVEN_ERROR'],
  [status.UNAUTHENTICATED, '', 'SESSION_ENDED'],
])('takes status %i with "%s" for %s', async (code, details, expected) => {
  const { client } = await connectToFake({}, { AddTableToInputTable: { code, details } });
  await expect(client.add('t', rows)).rejects.toMatchObject({ code: expected, retry: true });
});
