import type { Inspection, Intake, Message, Source, SourceContext } from '../../src/plugin.ts';
import { NO_CAPTURES, TopicMatcher } from '../common/topic-matcher.ts';
import type { Captures } from '../common/topic-pattern.ts';
import { AmqpConnection } from './connection.ts';
import { requestError } from './errors.ts';
import { maxPrefetch, type RabbitMqOptions } from './options.ts';
import { peek } from './peek.ts';
import { declarationCaveat, Queue, type QueueInfo } from './queue.ts';
import { ConsumerSession } from './session.ts';
import { virtualHostOf } from './url.ts';

export class RabbitMqSource implements Source {
  readonly claims: readonly string[];
  readonly captures: readonly string[];
  readonly caveat: string | undefined;
  private readonly matcher: TopicMatcher;
  private readonly warned: Set<string> = new Set();

  constructor(
    private readonly options: RabbitMqOptions,
    private readonly context: SourceContext,
  ) {
    const patterns = [
      ...(options.captures ?? []),
      ...(options.bindings ?? []).map((each) => each.routing_key),
    ];
    this.matcher = new TopicMatcher(patterns.filter((pattern) => pattern.names.length > 0));
    this.captures = this.matcher.names;
    this.claims = options.url.map(
      (address) => `RabbitMQ queue "${options.queue}" in "${virtualHostOf(address)}" on ${address.label}`,
    );
    this.caveat = declarationCaveat(options);
  }

  capturesOf(routingKey: string): Captures {
    return this.matcher.match(routingKey) ?? NO_CAPTURES;
  }

  preload(): Promise<unknown> {
    return import('amqplib');
  }

  async run(intake: Intake, signal: AbortSignal): Promise<void> {
    const { options, context, matcher } = this;
    let connection: AmqpConnection | undefined;
    try {
      connection = await AmqpConnection.open(options, signal);
      const queue = new Queue(connection, options);
      const { isQuorum } = await this.prepare(queue, intake);
      await new ConsumerSession(queue, { options, context, matcher, isQuorum }, intake).run();
    } catch (error) {
      if (!signal.aborted) throw explained(error, connection);
    } finally {
      await connection?.close();
    }
  }

  async *peek(signal: AbortSignal): AsyncGenerator<Message> {
    let connection: AmqpConnection | undefined;
    try {
      connection = await AmqpConnection.open(this.options, signal);
      yield* peek(connection, this.options, this.matcher, maxPrefetch(this.options, this.context, true));
    } catch (error) {
      if (!signal.aborted) throw explained(error, connection);
    } finally {
      await connection?.close();
    }
  }

  async inspect(signal: AbortSignal): Promise<Inspection> {
    const connection = await AmqpConnection.open(this.options, signal);
    try {
      for (const { exchange, exchange_type } of this.options.bindings ?? []) {
        if (!exchange_type) await connection.request((channel) => channel.checkExchange(exchange));
      }
      const queue = new Queue(connection, this.options);
      if (this.options.declare && !(await queue.exists())) return { backlog: 0 };
      const backlog = (await queue.counts()).messageCount;
      const { warnings, refusal } = await queue.examine();
      if (refusal) throw refusal;
      return { backlog, warnings };
    } catch (error) {
      throw explained(error, connection);
    } finally {
      await connection.close();
    }
  }

  private async prepare(queue: Queue, intake: Intake): Promise<QueueInfo> {
    const name = `the RabbitMQ queue "${queue.name}"`;
    if (!(await queue.exists())) {
      await intake.reportSubscription({ name, state: 'missing' });
      // Without `declare`, asking again raises the broker's own error.
      await (this.options.declare ? queue.declare() : queue.counts());
    }
    await intake.reportSubscription({ name, state: 'present' });
    for (const binding of this.options.bindings ?? []) await queue.bind(binding);
    const info = await queue.examine();
    if (info.refusal) throw info.refusal;
    for (const warning of info.warnings) {
      if (!this.warned.has(warning)) this.context.log.warn(warning);
      this.warned.add(warning);
    }
    return info;
  }
}

function explained(error: unknown, connection: AmqpConnection | undefined): unknown {
  return connection ? (connection.failure ?? requestError(error, connection.address)) : error;
}
