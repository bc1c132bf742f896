import { rmSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { startMoquette } from '../../services/moquette.ts';
import { freePort, LOOPBACK } from '../../services/ports.ts';
import { type RabbitMq, startRabbitMq } from '../../services/rabbitmq.ts';
import { eventually } from '../../support/eventually.ts';
import { startProxy } from '../../support/proxy.ts';
import { numbered, startRun } from '../../support/queue-intake.ts';
import { clientOf, startSubscribed } from './support.ts';

test("Moquette's resends add no message, also when they cross the acknowledgement", async () => {
  const moquette = await startMoquette();
  onTestFinished(() => moquette.stop('SIGKILL'));
  const proxy = await startProxy(moquette.port);
  onTestFinished(() => proxy.close());
  const client = clientOf(moquette, { url: `mqtt://${proxy.address}`, version: '3.1.1' });
  const run = await startSubscribed(client.make());
  for (const payload of numbered(5)) await client.publish(payload);
  await run.received(5);
  // The broker resends all five, of which the bridge has acknowledged three.
  proxy.holdRequests();
  run.acknowledge(3);
  await sleep(11_000);
  proxy.release();
  await client.publish('last');
  await eventually(() => run.texts().includes('last'));
  expect(run.texts()).toEqual([...numbered(5), 'last']);
});

describe("RabbitMQ's MQTT plug-in", () => {
  let rabbit: RabbitMq;
  let broker: { url: string };
  beforeAll(async () => {
    const address = `${LOOPBACK}:${await freePort()}`;
    rabbit = await startRabbitMq({
      plugins: ['rabbitmq_mqtt'],
      config: { 'mqtt.listeners.tcp.default': address },
    });
    broker = { url: `mqtt://${address}` };
  });
  afterAll(() => rabbit.stop('SIGKILL'));

  test.each([undefined, '3.1.1'])('has a shared subscription refused (version: %s)', async (version) => {
    const source = clientOf(broker, { topics: '$share/g/a', version }).make();
    const refusal = {
      message: expect.stringMatching(/no shared subscriptions.*\$share\/g\/a/),
      retry: false,
    };
    await expect(source.inspect(AbortSignal.timeout(30_000))).rejects.toMatchObject(refusal);
    expect(await startRun(source).outcome).toMatchObject(refusal);
  });

  test('delivers to a plain one, and shows a session that outlives state_dir', async () => {
    const client = clientOf(broker, {}, { tableKind: 'keyed' });
    const first = await startSubscribed(client.make());
    await client.publish('1');
    await first.received(1);
    await first.spec.confirm();
    await first.stop();
    rmSync(client.stateDirectory, { recursive: true });
    const second = await startSubscribed(client.make());
    expect([first.texts(), second.subscriptions]).toEqual([['1'], ['resumed', 'present']]);
  });
});
