import { once } from 'node:events';
import { createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, it, onTestFinished } from 'vitest';
import { BrokerSocket } from '../../../connectors/kafka/client/socket.ts';
import { ReceiveBuffers } from '../../../connectors/kafka/fetch/buffers.ts';

it('reads a response into the given buffer however it is split, or into a larger one', async () => {
  const body = Buffer.from(Array.from({ length: 100_000 }, (_, index) => index % 251));
  const response = Buffer.concat([Buffer.from('000186a0', 'hex'), body]);
  const server = createServer({ noDelay: true }, (peer) =>
    peer.on('data', async ([cut]) => {
      peer.write(response.subarray(0, cut));
      await sleep(5);
      peer.write(response.subarray(cut));
    }),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const wire = new BrokerSocket({ host: '127.0.0.1', port: server.address().port }, undefined);
  onTestFinished(() => {
    wire.socket.destroy();
    server.close();
  });
  for (const cut of [0, 1, 3, 4, 5, 200]) {
    for (const room of [body.length, 10]) {
      const into = Buffer.alloc(room);
      const received = await wire.exchange(Buffer.of(cut), into);
      expect(received.equals(body)).toBe(true);
      expect(received.buffer === into.buffer).toBe(room === body.length);
    }
  }
});

it('lends no more than the budget, reuses what comes back, and counts a response that outgrew its buffer', async () => {
  const buffers = new ReceiveBuffers(6000, 3);
  const leases = [];
  for (let asked = 0; asked < 8; asked++) buffers.take().then((lease) => leases.push(lease));
  await sleep(0);
  expect(leases.map(({ buffer }) => buffer.length)).toEqual(Array(6).fill(1000));
  leases[0].charge(1000);
  leases[1].release();
  await sleep(0);
  expect(leases).toHaveLength(6);
  leases[0].release();
  await sleep(0);
  expect(new Set(leases.map(({ buffer }) => buffer)).size).toBe(6);
  expect(leases).toHaveLength(8);
});
