import { expect, test } from 'vitest';
import { rabbitmqSource } from '../../../connectors/rabbitmq/index.ts';
import { sharedRabbitMq } from '../../services/shared.ts';
import { createSource, headersOf, startRun, textOf } from '../../support/queue-intake.ts';
import { declareQueue, withChannel } from '../../support/rabbitmq.ts';

const FRAME_MAX = 8192;
const FRAME_OVERHEAD = 8;

test('bodies of any number of frames arrive whole, each with its own routing key and headers', async () => {
  const rabbit = await sharedRabbitMq();
  const queue = await declareQueue(rabbit);
  const full = FRAME_MAX - FRAME_OVERHEAD;
  const sizes = [0, 1, full - 1, full, full + 1, 2 * full, 0, 300_000, 7];
  // The bytes of the fourth key are the characters of the third.
  const keys = ['a', 'a', 'Ã©', 'é', 'é', '', 'b', 'ab'].map((key) => `${queue}.${key}`);
  const sent = Array.from({ length: sizes.length * keys.length }, (_, index) => ({
    topic: keys[index % keys.length],
    text: ''.padEnd(sizes[index % sizes.length], `${index},`),
    index: String(index),
  }));
  await withChannel(rabbit, async (channel) => {
    await channel.bindQueue(queue, 'amq.topic', `${queue}.#`);
    for (const { topic, text, index } of sent)
      channel.publish('amq.topic', topic, Buffer.from(text), { headers: { index } });
    await channel.waitForConfirms();
  });
  const source = createSource(rabbitmqSource, { url: `${rabbit.url}?frameMax=${FRAME_MAX}`, queue });
  const run = startRun(source, { eager: true });
  await run.received(sent.length);
  expect(
    run.messages.map((message) => ({
      topic: message.topic,
      text: textOf(message),
      index: headersOf(message).index,
    })),
  ).toEqual(sent);
});
