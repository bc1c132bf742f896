import type { Inspection, Intake, Message, Source, SourceContext } from '../../src/plugin.ts';
import { NO_CAPTURES, TopicMatcher } from '../common/topic-matcher.ts';
import type { Captures } from '../common/topic-pattern.ts';
import { Connection } from './connection.ts';
import { requestError } from './errors.ts';
import { MAX_PREFETCH, type RabbitMqOptions } from './options.ts';
import { peek } from './peek.ts';
import { declarationCaveat, Queue, type QueueFacts } from './queue.ts';
import { runShift } from './shift.ts';
import { virtualHostOf } from './url.ts';

export class RabbitMqSource implements Source {
  readonly claims: readonly string[];
  readonly captures: readonly string[];
  readonly caveat: string | undefined;
  private readonly options: RabbitMqOptions;
  private readonly context: SourceContext;
  private readonly matcher: TopicMatcher;
  /** Never changes, because a quorum queue keeps its order only if it can redeliver a whole window at once. */
  private readonly prefetch: number;
  /** Known from the first connection, until the queue is deleted. */
  private facts: QueueFacts | undefined;

  constructor(options: RabbitMqOptions, context: SourceContext) {
    this.options = options;
    this.context = context;
    const patterns = [
      ...(options.captures ?? []),
      ...(options.bindings ?? []).map((each) => each.routing_key),
    ];
    this.matcher = new TopicMatcher(patterns.filter((pattern) => pattern.names.length > 0));
    this.prefetch = options.prefetch ?? Math.min(context.windowMessages, MAX_PREFETCH);
    this.captures = this.matcher.names;
    this.claims = options.url.map(
      (address) => `RabbitMQ queue "${options.queue}" in "${virtualHostOf(address)}" on ${address.label}`,
    );
    this.caveat = declarationCaveat(options);
  }

  capturesOf(routingKey: string): Captures {
    return this.matcher.match(routingKey) ?? NO_CAPTURES;
  }

  async run(intake: Intake, signal: AbortSignal): Promise<void> {
    const { options, context, matcher, prefetch } = this;
    while (!signal.aborted) {
      let connection: Connection | undefined;
      try {
        connection = await Connection.open(options, signal);
        const queue = new Queue(connection, options);
        const facts = await this.prepare(queue, intake);
        await runShift({ connection, queue, facts, intake, options, context, matcher, prefetch });
      } catch (error) {
        if (!signal.aborted) throw explained(error, connection);
      } finally {
        await connection?.close();
      }
    }
  }

  async *peek(signal: AbortSignal): AsyncGenerator<Message> {
    let connection: Connection | undefined;
    try {
      connection = await Connection.open(this.options, signal);
      yield* peek(connection, this.options, this.matcher, this.prefetch);
    } catch (error) {
      if (!signal.aborted) throw explained(error, connection);
    } finally {
      await connection?.close();
    }
  }

  async inspect(signal: AbortSignal): Promise<Inspection> {
    const connection = await Connection.open(this.options, signal);
    try {
      for (const { exchange, exchange_type } of this.options.bindings ?? []) {
        if (!exchange_type) await connection.ask((channel) => channel.checkExchange(exchange));
      }
      const queue = new Queue(connection, this.options);
      if (this.options.declare && !(await queue.exists())) return { backlog: 0 };
      return { backlog: (await queue.counts()).messageCount, warnings: (await queue.examine()).warnings };
    } catch (error) {
      throw explained(error, connection);
    } finally {
      await connection.close();
    }
  }

  private async prepare(queue: Queue, intake: Intake): Promise<QueueFacts> {
    if (!(await queue.exists())) {
      if (this.facts)
        intake.reportLoss(`The RabbitMQ queue "${queue.name}" is gone, with any messages in it.`);
      this.facts = undefined;
      // Without `declare`, asking again raises the broker's own error.
      await (this.options.declare ? queue.declare() : queue.counts());
    }
    for (const binding of this.options.bindings ?? []) await queue.bind(binding);
    if (!this.facts) {
      this.facts = await queue.examine();
      for (const warning of this.facts.warnings) this.context.log.warn(warning);
    }
    return this.facts;
  }
}

function explained(error: unknown, connection: Connection | undefined): unknown {
  return connection ? (connection.failure ?? requestError(error, connection.address)) : error;
}
