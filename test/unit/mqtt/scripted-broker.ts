/** An MQTT 5 broker that keeps one session, grants subscriptions and sends what the test says. */
import { once } from 'node:events';
import { createServer } from 'node:net';
import { generate, parser } from 'mqtt-packet';
import { onTestFinished } from 'vitest';
import { LOOPBACK } from '../../services/ports.ts';

const V5 = { protocolVersion: 5 };
const NOT_AUTHORIZED = 0x87;

/** It disconnects a client that subscribes to `forbidden`, as EMQX does with `deny_action = disconnect`. */
export async function startScriptedBroker({ properties = {}, forbidden = '' } = {}) {
  let send: (packet) => void;
  const broker = {
    url: '',
    connections: 0,
    acknowledged: [],
    subscriptions: [],
    publish: (messageId, payload, more = {}) =>
      send({ cmd: 'publish', qos: 1, topic: 'a/1', messageId, payload, ...more }),
  };
  const server = createServer((socket) => {
    send = (packet) => socket.write(generate(packet, V5));
    const packets = parser(V5).on('packet', ({ cmd, messageId, subscriptions }) => {
      if (cmd === 'connect')
        send({ cmd: 'connack', reasonCode: 0, sessionPresent: broker.connections++ > 0, properties });
      if (cmd === 'subscribe' && subscriptions[0].topic === forbidden) {
        socket.end(generate({ cmd: 'disconnect', reasonCode: NOT_AUTHORIZED }, V5));
      } else if (cmd === 'subscribe') {
        send({ cmd: 'suback', messageId, granted: [subscriptions[0].qos] });
        broker.subscriptions.push(subscriptions[0]);
      }
      if (cmd === 'unsubscribe') send({ cmd: 'unsuback', messageId, granted: [0x11] });
      if (cmd === 'pingreq') send({ cmd: 'pingresp' });
      if (cmd === 'puback') broker.acknowledged.push(messageId);
      if (cmd === 'disconnect') socket.end();
    });
    socket.on('data', (bytes) => packets.parse(bytes)).on('error', () => {});
  });
  await once(server.listen(0, LOOPBACK), 'listening');
  onTestFinished(() => void server.close());
  broker.url = `mqtt://${LOOPBACK}:${server.address().port}`;
  return broker;
}
