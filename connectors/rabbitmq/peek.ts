import { BridgeError, type Message } from '../../src/plugin.ts';
import { SampleBuffer } from '../common/sample-buffer.ts';
import type { TopicMatcher } from '../common/topic-matcher.ts';
import type { AmqpConnection } from './connection.ts';
import { RabbitMqMessage } from './message.ts';
import type { RabbitMqOptions } from './options.ts';
import { Queue } from './queue.ts';

const CLASSIC_PREFETCH = 1000;

/**
 * AMQP cannot look without taking. Where that does no harm, messages are taken once and go back when the
 * connection closes. Elsewhere a temporary queue with the same bindings gets copies of new ones.
 */
export async function* peek(
  connection: AmqpConnection,
  options: RabbitMqOptions,
  matcher: TopicMatcher,
  quorumPrefetch: number,
): AsyncGenerator<Message> {
  const queue = new Queue(connection, options);
  const samples = new SampleBuffer();
  const channel = await connection.channel();
  connection.frames.onDelivery(channel, (delivery) => samples.add(new RabbitMqMessage(delivery, matcher)));
  const watch = async (name: string, count: number): Promise<void> => {
    await channel.prefetch(count);
    await channel.consume(name, () => {});
  };

  const exists = !options.declare || (await queue.exists());
  const isBusy = exists && (await queue.counts()).consumerCount > 0;
  const info = exists && !isBusy ? await queue.examine() : undefined;
  if (info && !info.mayLimitDeliveries) {
    // A quorum queue puts what is handed back behind what was handed back before, so take all of that.
    await watch(queue.name, info.isQuorum ? quorumPrefetch : CLASSIC_PREFETCH);
  } else if (options.bindings) {
    const limits = { 'x-queue-type': 'classic', 'x-max-length': CLASSIC_PREFETCH };
    const copies = await channel.assertQueue('', { exclusive: true, durable: false, arguments: limits });
    for (const binding of options.bindings) {
      if (!binding.exchange_type || (await queue.hasExchange(binding.exchange)))
        await queue.bind(binding, copies.queue);
    }
    await watch(copies.queue, CLASSIC_PREFETCH);
  } else if (exists) {
    throw cannotPeek(
      queue.name,
      isBusy ? 'take messages from its consumer' : 'count against its delivery limit',
    );
  } else {
    return;
  }
  yield* samples.until(connection.ended);
  connection.ended.throwIfAborted();
}

function cannotPeek(queue: string, harm: string): BridgeError {
  const message = `Looking into the queue "${queue}" would ${harm}. Name its exchange (bindings in the config, &exchange=NAME in a URL) to see copies of new messages, or use a file of samples.`;
  return new BridgeError('RABBITMQ_CANNOT_PEEK', message, { retry: false });
}
