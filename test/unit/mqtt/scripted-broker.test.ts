/** What only other brokers do, from one that grants every subscription and sends what the test says. */
import { once } from 'node:events';
import { createServer } from 'node:net';
import { generate, parser } from 'mqtt-packet';
import { expect, onTestFinished, test } from 'vitest';
import { mqttSource } from '../../../connectors/mqtt/index.ts';
import { LOOPBACK } from '../../services/ports.ts';
import { eventually } from '../../support/eventually.ts';
import { createSource, startRun } from '../../support/queue-intake.ts';

const V5 = { protocolVersion: 5 };

async function connectTo(topics, properties = {}) {
  const acknowledged = [];
  const filters = [];
  let send: (packet) => void;
  const server = createServer((socket) => {
    send = (packet) => socket.write(generate(packet, V5));
    const packets = parser(V5).on('packet', ({ cmd, messageId, subscriptions }) => {
      if (cmd === 'connect') send({ cmd: 'connack', reasonCode: 0, properties });
      if (cmd === 'subscribe') send({ cmd: 'suback', messageId, granted: [subscriptions[0].qos] });
      if (cmd === 'subscribe') filters.push(subscriptions[0].topic);
      if (cmd === 'unsubscribe') send({ cmd: 'unsuback', messageId, granted: [0x11] });
      if (cmd === 'pingreq') send({ cmd: 'pingresp' });
      if (cmd === 'puback') acknowledged.push(messageId);
      if (cmd === 'disconnect') socket.end();
    });
    socket.on('data', (bytes) => packets.parse(bytes)).on('error', () => {});
  });
  await once(server.listen(0, LOOPBACK), 'listening');
  onTestFinished(() => void server.close());
  const url = `mqtt://${LOOPBACK}:${server.address().port}`;
  const run = startRun(createSource(mqttSource, { url, client_id: 'c', topics }));
  await eventually(() => run.ended || run.subscriptions.includes('present'), { interval: 5 });
  const publish = (messageId, payload, more = {}) =>
    send({ cmd: 'publish', qos: 1, topic: 'a/1', messageId, payload, ...more });
  return { run, publish, acknowledged, filters };
}

test('a resend gets no PUBACK, which would acknowledge the next message with its packet id', async () => {
  const { run, publish, acknowledged } = await connectTo('a/#');
  publish(1, 'old');
  publish(1, 'old', { dup: true });
  await run.spec.confirm();
  run.acknowledge(1);
  publish(1, 'old', { dup: true });
  publish(1, 'new');
  publish(1, 'new', { dup: true });
  await run.spec.confirm();
  expect([run.texts(), acknowledged]).toEqual([['old', 'new'], [1]]);
  run.acknowledge();
  await run.spec.confirm();
  expect(acknowledged).toEqual([1, 1]);
});

test('a packet id that is used again while it is owed waits for its newer message', async () => {
  const { run, publish, acknowledged } = await connectTo('a/#');
  publish(1, 'expired');
  publish(2, 'other');
  publish(1, 'new');
  await run.received(3);
  run.acknowledge(2);
  await eventually(() => acknowledged.includes(2), { interval: 5 });
  expect(acknowledged).toEqual([2]);
  run.acknowledge();
  await eventually(() => expect(acknowledged).toEqual([2, 1]), { interval: 5 });
});

// EMQX strips these prefixes (emqx_topic:parse), and from 6.1.1 on also a queue's name.
test.each([
  ['$exclusive/a/{n}', '$exclusive/a/+', { n: '1' }],
  ['$queue/a/{n}', '$queue/a/+', { n: '1' }],
  ['$q/a/{n}', '$q/a/+', { n: '1' }],
  ['$queue/jobs/a/{n}', '$queue/jobs/a/+', { n: '1' }],
  ['$queue/jobs', '$queue/jobs', {}],
])("EMQX's %s gives messages", async (written, filter, captures) => {
  const { run, publish, filters } = await connectTo(written);
  publish(1, 'x');
  await eventually(() => run.messages.length > 0, { interval: 5, timeout: 2000 });
  expect([filters.at(-1), run.messages[0].captures, run.messages[0].rejection]).toEqual([
    filter,
    captures,
    undefined,
  ]);
});

test('a topic that fits no subscription is rejected, and one that only a pattern leaves out is not', async () => {
  const { run, publish } = await connectTo('a/{n+}/state');
  publish(1, 'left out', { topic: 'a/1/other' });
  publish(2, 'rewritten', { topic: 'b/1/state' });
  await eventually(() => run.messages.length > 0, { interval: 5, timeout: 2000 });
  expect(run.messages).toMatchObject([
    { topic: 'b/1/state', rejection: expect.stringMatching(/fits no filter/) },
  ]);
});

test('a wildcard is refused where the broker says that it has none', async () => {
  const { run } = await connectTo('a/{n}', { wildcardSubscriptionAvailable: false });
  await run.stop();
  expect(await run.outcome).toMatchObject({ message: expect.stringMatching(/no wildcard/), retry: false });
});
