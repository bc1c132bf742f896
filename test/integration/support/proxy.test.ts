import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { LOOPBACK } from '../../services/ports.ts';
import { eventually } from '../../support/eventually.ts';
import { startProxy } from '../../support/proxy.ts';

async function echoThroughProxy() {
  const seen = { byServer: '', byClient: '' };
  const server = createServer((socket) => {
    socket.on('error', () => {}).pipe(socket);
    socket.on('data', (chunk) => {
      seen.byServer += chunk;
    });
  });
  await once(server.listen(0, LOOPBACK), 'listening');
  const proxy = await startProxy(server.address().port);
  const client = connect(proxy.port, LOOPBACK).on('data', (chunk) => {
    seen.byClient += chunk;
  });
  onTestFinished(() => proxy.close().then(() => void server.close()));
  return { proxy, client, seen };
}

test('a held answer arrives only on release', async () => {
  const { proxy, client, seen } = await echoThroughProxy();
  proxy.holdAnswersAfter('add');
  client.write('put ');
  await eventually(() => seen.byClient === 'put ');
  for (const request of ['add ', 'more']) {
    client.write(request);
    await eventually(() => seen.byServer.endsWith(request));
  }
  expect(seen.byClient).toBe('put ');
  proxy.release();
  await eventually(() => expect(seen.byClient).toBe('put add more'));
});

test('a cut before the answer lets the request through', async () => {
  const { proxy, client, seen } = await echoThroughProxy();
  const cut = proxy.cutBeforeAnswer('add');
  client.write('add');
  await Promise.all([cut, once(client, 'close')]);
  expect(seen).toEqual({ byServer: 'add', byClient: '' });
});
