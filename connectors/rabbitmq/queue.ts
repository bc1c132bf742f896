import type { Replies } from 'amqplib';
import { BridgeError } from '../../src/plugin.ts';
import type { Connection } from './connection.ts';
import { ACCESS_REFUSED, NOT_FOUND, PRECONDITION_FAILED, replyCode, replyText } from './errors.ts';
import type { Binding, RabbitMqOptions } from './options.ts';

/** What could be found out about an existing queue. */
export interface QueueFacts {
  readonly isQuorum: boolean;
  /** Whether handing a message back may count toward dropping it. */
  readonly mayLimitDeliveries: boolean;
  readonly warnings: readonly string[];
}

const DELIVERY_LIMIT = 'x-delivery-limit';
const UNLIMITED_QUORUM = { 'x-queue-type': 'quorum', [DELIVERY_LIMIT]: -1 };
const DROPPING_ARGUMENTS = ['x-message-ttl', 'x-expires', 'x-max-length', 'x-max-length-bytes'];

function isMissing(error: unknown): boolean {
  // A classic queue whose node is down is "not found" too, but keeps its messages.
  return replyCode(error) === NOT_FOUND && /^no (queue|exchange)/.test(replyText(error));
}

/** The configured queue, as seen over one connection. */
export class Queue {
  readonly name: string;
  private readonly connection: Connection;
  private readonly options: RabbitMqOptions;

  constructor(connection: Connection, options: RabbitMqOptions) {
    this.name = options.queue;
    this.connection = connection;
    this.options = options;
  }

  counts(): Promise<Replies.AssertQueue> {
    return this.connection.ask((channel) => channel.checkQueue(this.name));
  }

  exists(): Promise<boolean> {
    return found(this.counts());
  }

  async declare(): Promise<void> {
    await this.connection.ask((channel) => channel.assertQueue(this.name, { arguments: this.declared() }));
  }

  /** Binds this queue, or another one in the same way. */
  async bind(binding: Binding, queue: string = this.name): Promise<void> {
    const { exchange, exchange_type: type } = binding;
    if (type && !(await this.hasExchange(exchange))) {
      await this.connection.ask((channel) => channel.assertExchange(exchange, type, { durable: true }));
    }
    await this.connection.ask((channel) =>
      channel.bindQueue(queue, exchange, bindingKey(binding), binding.arguments),
    );
  }

  hasExchange(name: string): Promise<boolean> {
    return found(this.connection.ask((channel) => channel.checkExchange(name)));
  }

  /** AMQP cannot describe a queue, but its refusals do. The queue must exist. */
  async examine(): Promise<QueueFacts> {
    const { declare } = this.options;
    const difference = declare && (await this.differenceFrom(this.declared()));
    if (declare && !difference) {
      const isQuorum = declare.type === 'quorum';
      const mayLimitDeliveries = isQuorum && this.declared()[DELIVERY_LIMIT] !== -1;
      return { isQuorum, mayLimitDeliveries, warnings: [] };
    }
    const warnings = difference
      ? [`The queue "${this.name}" is used as it is, not as in declare: ${difference}.`]
      : [];
    const isQuorum = await this.isQuorum();
    const mayLimitDeliveries = isQuorum && (await this.differenceFrom(UNLIMITED_QUORUM)) !== undefined;
    if (mayLimitDeliveries) {
      warnings.push(
        `The quorum queue "${this.name}" may drop a message that has been delivered 20 times, as in a crash loop. Give it a policy with delivery-limit -1, or a dead-letter exchange.`,
      );
    }
    return { isQuorum, mayLimitDeliveries, warnings };
  }

  private declared(): Record<string, unknown> {
    const { type, arguments: written } = this.options.declare ?? {};
    return {
      ...(type === 'quorum' ? UNLIMITED_QUORUM : { 'x-queue-type': type }),
      // By default a full queue drops its oldest messages, and their publishers never know.
      ...(hasLengthLimit(written) && { 'x-overflow': 'reject-publish' }),
      ...written,
    };
  }

  private async differenceFrom(expected: Record<string, unknown>): Promise<string | undefined> {
    try {
      await this.connection.ask((channel) => channel.assertQueue(this.name, { arguments: expected }));
      return undefined;
    } catch (error) {
      if (replyCode(error) === PRECONDITION_FAILED || replyCode(error) === ACCESS_REFUSED)
        return replyText(error);
      throw error;
    }
  }

  /** Every type of queue refuses this consumer before delivering anything, and names itself in doing so. */
  private async isQuorum(): Promise<boolean> {
    const probe = { arguments: { 'x-stream-offset': 'next' } };
    try {
      await this.connection.ask((channel) => channel.consume(this.name, () => {}, probe));
      return false;
    } catch (error) {
      if (replyCode(error) !== PRECONDITION_FAILED) throw error;
      if (!replyText(error).includes('for stream queue'))
        return replyText(error).endsWith('rabbit_quorum_queue');
      const message = `"${this.name}" is a RabbitMQ stream, which keeps no acknowledgements. Bind a quorum or classic queue to its exchange instead.`;
      throw new BridgeError('RABBITMQ_STREAM', message, { retry: false });
    }
  }
}

/** Why a queue declared with these options can drop messages, if it can. */
export function declarationCaveat({ declare }: RabbitMqOptions): string | undefined {
  const written = declare?.arguments ?? {};
  const refusesWhenFull = written['x-overflow'] !== 'drop-head';
  const dropping = DROPPING_ARGUMENTS.filter(
    (name) => name in written && !(refusesWhenFull && name.includes('length')),
  );
  if (DELIVERY_LIMIT in written && written[DELIVERY_LIMIT] !== -1) dropping.push(DELIVERY_LIMIT);
  return dropping.length > 0 ? `the queue drops messages by ${dropping.join(' and ')}` : undefined;
}

function hasLengthLimit(written: Record<string, unknown> = {}): boolean {
  return 'x-max-length' in written || 'x-max-length-bytes' in written;
}

function bindingKey({ routing_key: pattern }: Binding): string {
  const wildcards = { one: '*', some: '*.#', any: '#' };
  return pattern.levels.map(({ kind, text }) => (kind === 'literal' ? text : wildcards[kind])).join('.');
}

async function found(check: Promise<unknown>): Promise<boolean> {
  try {
    await check;
    return true;
  } catch (error) {
    if (isMissing(error)) return false;
    throw error;
  }
}
