import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { numbered, pipelineOn, range } from '../support/pipelines.ts';
import { declareQueue, publishAmqp, withChannel } from '../support/rabbitmq.ts';

test('a queue that is deleted while the bridge is down makes the pipeline incomplete', async () => {
  const pipeline = await pipelineOn('rabbitmq');
  const settings = { source: { declare: { type: 'classic' } } };
  const first = await pipeline.start(settings);
  await pipeline.publish(numbered(0, 3));
  await pipeline.holds([0, 1, 2]);
  await first.reaches('live');
  expect(await first.stop()).toBe(0);

  await pipeline.publish(numbered(3, 6));
  await withChannel(pipeline.server, (channel) => channel.deleteQueue(pipeline.name));
  const second = await pipeline.start(settings, first.state);
  await second.reaches('incomplete');
  await second.waitForLog(({ message }) => message.includes(`queue "${pipeline.name}"`));
  await pipeline.publish(numbered(6, 7));
  await pipeline.holds([0, 1, 2, 6]);
  expect(await second.stop()).toBe(0);

  // The queue is there again, and the messages are still missing.
  await (await pipeline.start(settings, first.state)).reaches('incomplete');
});

test.each([{ kind: 'append' }, { kind: 'keyed', keys: ['n'] }])(
  'a slow write to a $kind table loses no large message to the delivery limit',
  async (table) => {
    const pipeline = await pipelineOn('rabbitmq');
    const queue = await declareQueue(pipeline.server, { type: 'quorum', args: { 'x-delivery-limit': 0 } });
    await pipeline.start({ table, source: { queue, heartbeat: '4s' } }, { memory: '10MiB' });
    await publishAmqp(pipeline.server, queue, numbered(0, 100));
    await pipeline.holds(range(0, 100));

    pipeline.deephaven.pause();
    onTestFinished(() => pipeline.deephaven.resume());
    const large = numbered(100, 400).map((row) => ({ ...row, padding: 'x'.repeat(50_000) }));
    await publishAmqp(pipeline.server, queue, large);
    await sleep(3000);
    pipeline.deephaven.resume();
    await pipeline.holds(range(0, 400));
  },
);
