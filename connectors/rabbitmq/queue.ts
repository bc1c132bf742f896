import type { Replies } from 'amqplib';
import { BridgeError } from '../../src/plugin.ts';
import type { AmqpConnection } from './connection.ts';
import {
  ACCESS_REFUSED,
  actualArgument,
  NOT_FOUND,
  PRECONDITION_FAILED,
  replyCode,
  replyText,
} from './errors.ts';
import type { Binding, RabbitMqOptions } from './options.ts';

/** What could be found out about an existing queue. */
export interface QueueInfo {
  readonly isQuorum: boolean;
  /** Whether handing a message back may count toward dropping it. */
  readonly mayLimitDeliveries: boolean;
  readonly warnings: readonly string[];
  /** Why it must not be consumed, if so. */
  readonly refusal?: BridgeError;
}

/** A queue's `x-delivery-limit`. Undefined if it has none, or the broker does not tell. */
type DeliveryLimit = number | undefined;

const DELIVERY_LIMIT = 'x-delivery-limit';
/** Stands for no limit before RabbitMQ 4, and still does after an upgrade, which gives 20 to a queue with none. */
const UNREACHABLE_LIMIT = 2 ** 31 - 1;
const MAX_PROBES = 16;
const DROPPING_ARGUMENTS = ['x-message-ttl', 'x-expires', 'x-max-length', 'x-max-length-bytes'];

function isMissing(error: unknown): boolean {
  // A classic queue whose node is down is "not found" too, but keeps its messages.
  return replyCode(error) === NOT_FOUND && /^no (queue|exchange)/.test(replyText(error));
}

/** The configured queue, as seen over one connection. */
export class Queue {
  readonly name: string;

  constructor(
    readonly connection: AmqpConnection,
    private readonly options: RabbitMqOptions,
  ) {
    this.name = options.queue;
  }

  counts(): Promise<Replies.AssertQueue> {
    return this.connection.request((channel) => channel.checkQueue(this.name));
  }

  exists(): Promise<boolean> {
    return found(this.counts());
  }

  async declare(): Promise<void> {
    await this.connection.request((channel) =>
      channel.assertQueue(this.name, { arguments: this.declared() }),
    );
  }

  /** Binds this queue, or another one in the same way. */
  async bind(binding: Binding, queue: string = this.name): Promise<void> {
    const { exchange, exchange_type: type } = binding;
    if (type && !(await this.hasExchange(exchange))) {
      await this.connection.request((channel) => channel.assertExchange(exchange, type, { durable: true }));
    }
    await this.connection.request((channel) =>
      channel.bindQueue(queue, exchange, bindingKey(binding), binding.arguments),
    );
  }

  hasExchange(name: string): Promise<boolean> {
    return found(this.connection.request((channel) => channel.checkExchange(name)));
  }

  /** AMQP cannot describe a queue, but its refusals do. The queue must exist. */
  async examine(): Promise<QueueInfo> {
    const { declare } = this.options;
    let difference = declare && (await this.differenceFrom(this.declared()));
    const asDeclared = declare !== undefined && difference === undefined;
    const isQuorum = asDeclared ? declare.type === 'quorum' : await this.isQuorum();
    let limit: DeliveryLimit;
    if (isQuorum) limit = asDeclared ? Number(this.declared()[DELIVERY_LIMIT]) : await this.deliveryLimit();
    const isNegative = typeof limit === 'number' && limit < 0;
    const isUnlimited = !isQuorum || limit === UNREACHABLE_LIMIT || (isNegative && !this.isBefore4);
    if (difference && isQuorum && isUnlimited && this.declared()[DELIVERY_LIMIT] === this.noLimit) {
      difference = await this.differenceFrom({ ...this.declared(), [DELIVERY_LIMIT]: limit });
    }

    const warnings: string[] = [];
    if (difference)
      warnings.push(`The queue "${this.name}" is used as it is, not as in declare: ${difference}.`);
    if (!isUnlimited && !asDeclared && (typeof limit === 'number' || !this.isBefore4)) {
      warnings.push(this.limitWarning(limit));
    }
    const refusal = isNegative && this.isBefore4 ? this.negativeLimitError(limit) : undefined;
    return { isQuorum, mayLimitDeliveries: !isUnlimited, warnings, refusal };
  }

  /** RabbitMQ 4 gave quorum queues a default delivery limit, and made a negative one mean none. */
  private get isBefore4(): boolean {
    return !(Number.parseInt(this.connection.version, 10) >= 4);
  }

  private get noLimit(): number {
    return this.isBefore4 ? UNREACHABLE_LIMIT : -1;
  }

  private limitWarning(limit: DeliveryLimit): string {
    const drops = `The quorum queue "${this.name}" may drop a message that is delivered again`;
    return typeof limit === 'number'
      ? `${drops} more than ${limit} times, as in a crash loop. Give it a dead-letter exchange, or use a queue with x-delivery-limit ${this.noLimit}.`
      : `${drops} more than 20 times, as in a crash loop. Give it a policy with delivery-limit -1, or a dead-letter exchange.`;
  }

  private negativeLimitError(limit: DeliveryLimit): BridgeError {
    const message = `The queue "${this.name}" has x-delivery-limit ${limit}, with which RabbitMQ ${this.connection.version} drops every unacknowledged message when its consumer stops. Upgrade to RabbitMQ 4, or let the bridge declare a queue of another name and shovel the messages into it.`;
    return new BridgeError('RABBITMQ_UNSAFE_QUEUE', message, { retry: false });
  }

  private declared(): Record<string, unknown> {
    const { type, arguments: written } = this.options.declare ?? {};
    const limit = Number(written?.[DELIVERY_LIMIT] ?? -1);
    return {
      'x-queue-type': type,
      // By default a full queue drops its oldest messages, and their publishers never know.
      ...(hasLengthLimit(written) && { 'x-overflow': 'reject-publish' }),
      ...written,
      ...(type === 'quorum' && limit < 0 && { [DELIVERY_LIMIT]: this.noLimit }),
    };
  }

  /** A refused declaration names one argument that differs, so each is corrected until the limit's turn comes. */
  private async deliveryLimit(): Promise<DeliveryLimit> {
    const guess: Record<string, unknown> = {
      ...this.declared(),
      'x-queue-type': 'quorum',
      [DELIVERY_LIMIT]: -1,
    };
    for (let probes = 0; probes < MAX_PROBES; probes++) {
      const refusal = await this.differenceFrom(guess);
      if (refusal === undefined) return -1;
      const actual = actualArgument(refusal);
      if (!actual) break;
      if (actual.name === DELIVERY_LIMIT) return actual.value as DeliveryLimit;
      guess[actual.name] = actual.value;
    }
    return undefined;
  }

  private async differenceFrom(expected: Record<string, unknown>): Promise<string | undefined> {
    try {
      await this.connection.request((channel) => channel.assertQueue(this.name, { arguments: expected }));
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
      await this.connection.request((channel) => channel.consume(this.name, () => {}, probe));
      return false;
    } catch (error) {
      if (replyCode(error) !== PRECONDITION_FAILED) throw error;
      const words = replyText(error);
      if (!/for stream queue|prefetch count is not set/.test(words)) {
        const type = /rabbit_(classic|quorum)_queue$/.exec(words)?.[1];
        // A refusal is cut at 255 bytes, so a long name leaves no room for the type.
        return type
          ? type === 'quorum'
          : (await this.differenceFrom({ 'x-queue-type': 'classic' })) !== undefined;
      }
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
  if (DELIVERY_LIMIT in written && Number(written[DELIVERY_LIMIT]) >= 0) dropping.push(DELIVERY_LIMIT);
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
