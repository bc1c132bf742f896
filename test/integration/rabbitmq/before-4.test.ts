import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { rabbitmqSource } from '../../../connectors/rabbitmq/index.ts';
import { type RabbitMq, startRabbitMq } from '../../services/rabbitmq.ts';
import { eventually } from '../../support/eventually.ts';
import { uniqueName } from '../../support/names.ts';
import { startProxy } from '../../support/proxy.ts';
import { createSource, numbered, peekAt, startRun, textOf } from '../../support/queue-intake.ts';
import { declareQueue, publishAmqp, readyCount } from '../../support/rabbitmq.ts';

let rabbit: RabbitMq;
beforeAll(async () => {
  rabbit = await startRabbitMq({ old: true });
});
afterAll(() => rabbit.stop('SIGKILL'));

const sourceOf = (queue, options = {}, context = {}) =>
  createSource(rabbitmqSource, { url: rabbit.url, queue, ...options }, context);
const warningsOf = (source) => source.log.lines.filter(({ level }) => level === 'warn');
const leftIn = (queue, count) =>
  eventually(async () => expect(await readyCount(rabbit, queue)).toBe(count), { timeout: 5000 });

test.each([{}, { arguments: { 'x-delivery-limit': -1 } }])(
  'a queue from declare: %j keeps its messages through a crash and a preview',
  async (declare) => {
    const queue = uniqueName('queue');
    const proxy = await startProxy(rabbit.port);
    onTestFinished(() => proxy.close());
    const source = sourceOf(queue, { url: `amqp://${proxy.address}`, declare }, { tableKind: 'keyed' });
    const crashing = startRun(source);
    await eventually(() => crashing.backlog === 0);
    await publishAmqp(rabbit, queue, numbered(100));
    await crashing.received(100);
    proxy.cut();
    await crashing.outcome;
    await leftIn(queue, 100);

    expect((await peekAt(source, 3)).map(textOf)).toEqual(numbered(3));
    await leftIn(queue, 100);
    const run = startRun(source, { eager: true });
    await run.received(100);
    expect(run.texts()).toEqual(numbered(100));
    expect(warningsOf(source)).toEqual([]);
  },
);

test.each([
  ['as declared', {}, { declare: {} }, 'queue'],
  ['with no declare', {}, {}, 'queue'],
  [
    'beside other arguments',
    { 'x-max-length': 500, 'x-dead-letter-routing-key': "it's", 'x-dead-letter-exchange': '' },
    {},
    'queue',
  ],
  ['under a long name', {}, { declare: {} }, 'q'.repeat(150)],
])('a delivery limit of -1 (%s) is neither consumed nor previewed', async (_, more, options, prefix) => {
  const args = { 'x-delivery-limit': -1, ...more };
  const queue = await declareQueue(rabbit, { name: uniqueName(prefix), type: 'quorum', args });
  await publishAmqp(rabbit, queue, numbered(100));
  const source = sourceOf(queue, options);
  await expect(peekAt(source, 1)).rejects.toThrow(/would count against its delivery limit/);
  const refusal = { message: expect.stringMatching(/x-delivery-limit -1.*3\.13/), retry: false };
  await expect(source.inspect(AbortSignal.timeout(10_000))).rejects.toMatchObject(refusal);
  expect(await startRun(source).outcome).toMatchObject(refusal);
  await leftIn(queue, 100);
});

test.each(['classic', 'quorum'])('a stock %s queue is read in order, with no warning', async (type) => {
  const queue = await declareQueue(rabbit, { type });
  await publishAmqp(rabbit, queue, numbered(500));
  const source = sourceOf(queue);
  const run = startRun(source);
  await run.received(500);
  expect([await run.stop(), run.texts(), warningsOf(source)]).toEqual([undefined, numbered(500), []]);
  await leftIn(queue, 0);
});

test('a stream is recognised', async () => {
  const error = await startRun(sourceOf(await declareQueue(rabbit, { type: 'stream' }))).outcome;
  expect(error).toMatchObject({ message: expect.stringMatching(/is a RabbitMQ stream/), retry: false });
});
