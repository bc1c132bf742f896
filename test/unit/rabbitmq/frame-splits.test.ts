import { EventEmitter } from 'node:events';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { PassThrough } from 'node:stream';
import { expect, test } from 'vitest';
import { FrameReader } from '../../../connectors/rabbitmq/frames.ts';
import { readHeader } from '../../../connectors/rabbitmq/headers.ts';
import { bytesOf } from '../../../src/plugin.ts';

const require = createRequire(import.meta.url);
const inAmqplib = (file) => require(join(dirname(require.resolve('amqplib')), 'lib', file));
const { Connection } = inAmqplib('connection.js');
const defs = inAmqplib('defs.js');
const { makeBodyFrame, HEARTBEAT_BUF } = inAmqplib('frame.js');

const SENT = [
  { tag: 1, key: 'a.b', pieces: ['first'] },
  { tag: 2, key: 'a.c', pieces: [] },
  { tag: 3, key: 'é.c', pieces: ['in ', 'three ', 'frames'] },
  { tag: 4, key: '', pieces: ['last'] },
];

function framesOf({ tag, key, pieces }) {
  const method = { consumerTag: 'c', deliveryTag: tag, redelivered: false, exchange: 'x', routingKey: key };
  const properties = { headers: { id: `id-${tag}` } };
  return [
    defs.encodeMethod(defs.BasicDeliver, 1, method),
    defs.encodeProperties(defs.BasicProperties, 1, pieces.join('').length, properties),
    ...pieces.flatMap((piece) => [HEARTBEAT_BUF, makeBodyFrame(1, Buffer.from(piece))]),
  ];
}

test('deliveries stay whole and in order, however the bytes are split and although each pauses the reader', () => {
  const bytes = Buffer.concat(SENT.flatMap(framesOf));
  for (let size = 1; size <= bytes.length; size++) {
    const socket = new PassThrough();
    const connection = new Connection(socket);
    const reader = new FrameReader({ connection });
    const deliveries = [];
    reader.onDelivery(Object.assign(new EventEmitter(), { ch: 1 }), (delivery) => {
      deliveries.push(delivery);
      reader.pause();
    });
    let otherFrames = 0;
    for (let at = 0; at < bytes.length; at += size) {
      socket.push(bytes.subarray(at, at + size));
      for (let before = -1; before < deliveries.length; ) {
        before = deliveries.length;
        reader.resume();
        while (connection.recvFrame()) otherFrames++;
      }
    }
    // Read only now, to show that later bytes have not overwritten earlier ones.
    const read = deliveries.map(({ tag, routingKey, properties, body }) => [
      tag,
      routingKey,
      String(readHeader(properties, 'id')),
      String(bytesOf(body)),
    ]);
    expect(read).toEqual(SENT.map(({ tag, key, pieces }) => [tag, key, `id-${tag}`, pieces.join('')]));
    expect(otherFrames).toBe(SENT.flatMap(({ pieces }) => pieces).length);
  }
});
