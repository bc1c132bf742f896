import { once } from 'node:events';
import { createServer } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { afterEach, expect, it, onTestFinished, vi } from 'vitest';
import { avroFormat } from '../../../src/formats/avro/index.ts';
import { protobufFormat } from '../../../src/formats/protobuf/index.ts';
import { certificates } from '../../support/certificates.ts';
import { create, encode, framed, record, waiting } from '../avro/harness.ts';

const Row = record('Row', { v: 'int' });
const row = encode(Row, { v: 4 });
const found = (schema, extra) => [200, { schema: JSON.stringify(schema), ...extra }];
const UNKNOWN = [404, { error_code: 40403 }];

/** A registry that answers as it is told to, which a real one cannot be. */
async function scripted(answers, tls?) {
  const requests = [];
  const listener = (request, response) => {
    requests.push({ path: request.url, authorization: request.headers.authorization });
    const [status, body, headers] = answers[request.url.split('?')[0]] ?? UNKNOWN;
    if (status) response.writeHead(status, headers).end(JSON.stringify(body));
  };
  const server = (tls ? createTlsServer(tls, listener) : createServer(listener)).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  return { requests, url: `${tls ? 'https' : 'http'}://127.0.0.1:${server.address().port}` };
}

const avro = (registry, context?) => waiting(create(avroFormat, { registry }, context));

afterEach(() => vi.useRealTimers());

it.each([
  ['a server error', [503, {}], 'answered 503'],
  ['refused credentials', [401, {}], 'check registry.auth'],
  ['a wrong path', [404, { error_code: 404 }], 'check registry.url'],
  ['a login page', [200, '<html>'], 'something other than a schema'],
])('waits out %s', async (_, answer, message) => {
  const answers = { '/schemas/ids/1': answer };
  const read = avro({ url: (await scripted(answers)).url });
  await expect(read(framed(1, row))).rejects.toMatchObject({
    retry: true,
    message: expect.stringContaining(message),
  });
  answers['/schemas/ids/1'] = found(Row);
  expect(await read(framed(1, row))).toBe('{"v":4}');
});

it('gives up on a silent registry', async () => {
  const { url } = await scripted({ '/schemas/ids/1': [] });
  await expect(avro({ url, timeout: '50ms' })(framed(1, row))).rejects.toThrow('registry.timeout');
});

it('asks once for a schema, and for an unknown id only now and then', async () => {
  vi.useFakeTimers({ toFake: ['performance'] });
  const answers = { '/schemas/ids/1': found(Row) };
  const { url, requests } = await scripted(answers);
  const read = avro({ url }, { role: 'key' });
  for (let round = 0; round < 3; round++) {
    expect(await read(framed(1, row))).toBe('{"v":4}');
    expect(await read(framed(2, row))).toContain('no schema with id 2');
  }
  const paths = requests.map(({ path }) => path);
  expect(paths).toEqual([
    '/schemas/ids/1?subject=orders-key',
    '/subjects/orders-key/versions/latest',
    '/schemas/ids/2?subject=orders-key',
    '/schemas/ids/2',
  ]);
  answers['/schemas/ids/2'] = found(Row);
  vi.advanceTimersByTime(11_000);
  expect(await read(framed(2, row))).toBe('{"v":4}');
});

it('sends credentials to the registry, and follows no redirect elsewhere', async () => {
  const elsewhere = await scripted({});
  const { url, requests } = await scripted({
    '/schemas/ids/1': [307, {}, { location: '/moved' }],
    '/moved': found(Row),
    '/schemas/ids/2': [307, {}, { location: elsewhere.url }],
  });
  const basic = `Basic ${btoa('me:p@ss')}`;
  for (const [options, authorization] of [
    [{ url, auth: { token: 'abc' } }, 'Bearer abc'],
    [{ url, auth: { username: 'me', password: 'p@ss' } }, basic],
    [{ url: url.replace('//', '//me:p%40ss@') }, basic],
  ]) {
    expect(await avro(options)(framed(1, row))).toBe('{"v":4}');
    expect(requests.at(-1).authorization).toBe(authorization);
    await expect(avro(options)(framed(2, row))).rejects.toThrow(`at ${url} redirects to ${elsewhere.url}`);
  }
  expect(elsewhere.requests).toEqual([]);
});

it('checks the certificate and shows its own', async () => {
  const { ca, server, mutualTlsConfig } = certificates();
  const tls = { cert: server.cert, key: server.key, ca: ca.cert, requestCert: true };
  const { url } = await scripted({ '/schemas/ids/1': found(Row) }, tls);
  expect(await avro({ url, tls: mutualTlsConfig })(framed(1, row))).toBe('{"v":4}');
  await expect(avro({ url })(framed(1, row))).rejects.toThrow('certificate');
}, 120_000);

it('reads GUIDs and message indexes from a header', async () => {
  const guid = '00112233-4455-6677-8899-aabbccddeeff';
  const headers = (rest) =>
    new Map([['__value_schema_id', Buffer.from(`01${guid.replaceAll('-', '')}${rest}`, 'hex')]]);
  const answers = { [`/schemas/guids/${guid}`]: found(Row) };
  const { url } = await scripted(answers);
  expect(await avro({ url })(row, { headers: headers('') })).toBe('{"v":4}');
  const schema = 'syntax = "proto3"; message A {} message B { int32 v = 1; }';
  answers[`/schemas/guids/${guid}`] = [200, { schema, schemaType: 'PROTOBUF' }];
  const read = waiting(create(protobufFormat, { registry: { url } }));
  expect(await read(Buffer.of(8, 4), { headers: headers('0202') })).toBe('{"v":4}');
  expect(await avro({ url })(row, { headers: headers('') })).toContain('set format: protobuf');
});

it("gives one kind of record none of another's defaults", async () => {
  const other = record('Other', { w: { field: { type: 'int', default: 1 } } });
  const { url } = await scripted({
    '/schemas/ids/1': found(Row),
    '/subjects/orders-value/versions/latest': found(other),
  });
  expect(await avro({ url })(framed(1, row))).toBe('{"v":4}');
});
