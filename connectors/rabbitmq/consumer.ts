import type { Channel, Message } from 'amqplib';
import {
  BridgeError,
  type CloseMode,
  describeError,
  type Intake,
  lengthOf,
  type Position,
  type QueueStream,
  type SourceContext,
} from '../../src/plugin.ts';
import { Backpressure } from '../common/backpressure.ts';
import type { TopicMatcher } from '../common/topic-matcher.ts';
import { unlessAborted } from '../common/waiting.ts';
import type { AmqpConnection } from './connection.ts';
import type { Delivery } from './delivery.ts';
import { DeliveryBuffer } from './delivery-buffer.ts';
import { replyText } from './errors.ts';
import { isPersistent } from './headers.ts';
import { RabbitMqMessage } from './message.ts';
import { maxPrefetch, type RabbitMqOptions } from './options.ts';
import { PrefetchTuner } from './prefetch.ts';
import { Spool } from './spool.ts';

/** RabbitMQ hangs up on a client that reads nothing for 30 seconds. */
const LONGEST_PAUSE_MS = 10_000;
/** With this many messages waiting, and a window as large, a short delay holds nothing up. */
const LONG_BACKLOG = 4096;

export interface AmqpConsumerSpec {
  readonly options: RabbitMqOptions;
  readonly context: SourceContext;
  readonly matcher: TopicMatcher;
  readonly isQuorum: boolean;
}

/** Carries the deliveries of one channel into the pipeline, and its acknowledgements back. */
export class AmqpConsumer {
  readonly stream: QueueStream;
  /** Resolves, with the reason, when it can take no more although the connection is still there. */
  readonly stopped: Promise<BridgeError>;
  isCancelled: boolean = false;
  private readonly buffer: DeliveryBuffer;
  private readonly tuner: PrefetchTuner | undefined;
  private channel: Channel | undefined;
  private consumerTag: string = '';
  private stop: (why: BridgeError) => void = () => {};
  private taking: boolean = true;
  /** The last request for a consumer, and how many replacements are under way. */
  private subscribed: Promise<void> = Promise.resolve();
  private replacements: number = 0;
  /** What the broker is known to have ready. */
  private backlog: number = 0;
  private lastTransient: Position = 0;
  private safeThrough: Position = 0;
  private acknowledgedThrough: Position = 0;

  constructor(
    private readonly connection: AmqpConnection,
    intake: Intake,
    private readonly spec: AmqpConsumerSpec,
    /** Asked once the consumer has ended: whether the broker delivers its unacknowledged messages again. */
    private readonly willRedeliver: () => Promise<boolean>,
  ) {
    const { options, context, matcher } = spec;
    // A keyed table's window is fixed: its consumer is exclusive and cannot be replaced, and a quorum
    // queue keeps its order only if it can redeliver a whole window at once.
    if (options.prefetch === undefined && context.tableKind !== 'keyed') {
      this.tuner = new PrefetchTuner(this.prefetch, context.windowBytes ?? context.bufferBytes);
    }
    this.stopped = new Promise((resolve) => {
      this.stop = resolve;
    });
    const window = (): number => this.prefetch;
    this.stream = intake.open({
      name: options.queue,
      get window(): number {
        return window();
      },
      acknowledge: (through): void => this.acknowledge(through),
      confirm: (): Promise<void> => this.confirm(),
    });
    this.buffer = new DeliveryBuffer(
      connection.frames,
      new Spool(context.stateDirectory),
      Math.min(LONGEST_PAUSE_MS, options.heartbeat / 2),
      (delivery) => backpressure.push(new RabbitMqMessage(delivery, matcher), lengthOf(delivery.body)),
      (error) => this.spoolFailed(error),
    );
    const backpressure = new Backpressure(intake, this.stream, context.bufferBytes, this.buffer);
    connection.frames.mayCoalesce = (): boolean => Math.min(this.backlog, this.prefetch) >= LONG_BACKLOG;
  }

  /** Whether the pipeline holds a message that a classic queue forgets when the broker restarts. */
  get holdsTransient(): boolean {
    return this.lastTransient > this.safeThrough;
  }

  private get prefetch(): number {
    return this.tuner?.count ?? maxPrefetch(this.spec.options, this.spec.context, this.spec.isQuorum);
  }

  reportBacklog(messages: number): void {
    this.backlog = messages;
    this.stream.reportBacklog(messages);
  }

  async start(exclusive: boolean): Promise<void> {
    const channel = await this.connection.channel();
    // Deliveries can come before the answer to `consume` is seen.
    this.channel = channel;
    channel.on('close', () => {
      if (this.channel === channel) this.channel = undefined;
    });
    this.connection.frames.onDelivery(channel, (delivery) => this.take(delivery));
    this.subscribed = this.consume(channel, exclusive);
    await unlessAborted(this.subscribed, this.connection.ended);
    channel.on('error', (error) => this.endedByBroker(`closed the channel: ${replyText(error)}`));
  }

  /**
   * Later deliveries stay unacknowledged, and go back when the channel closes. The consumer is not
   * cancelled, because a standby would take over while rows are still being written.
   */
  close(how: CloseMode): Promise<void> {
    this.taking = false;
    this.buffer.close();
    this.acknowledge(this.safeThrough);
    return this.stream.close(how);
  }

  private async consume(channel: Channel, exclusive: boolean): Promise<void> {
    await channel.prefetch(this.prefetch);
    const cancelled = (): void =>
      this.endedByBroker(
        'cancelled the consumer, as it does when the queue is deleted or its node goes down',
      );
    this.consumerTag = (await channel.consume(this.spec.options.queue, cancelled, { exclusive })).consumerTag;
  }

  private take(delivery: Delivery): void {
    if (!this.taking) return;
    this.backlog--;
    const { tag, properties, body } = delivery;
    if (!isPersistent(properties)) this.lastTransient = tag;
    if (this.tuner?.onDelivery(tag, lengthOf(body), this.acknowledgedThrough)) this.applyPrefetch();
    this.buffer.push(delivery);
  }

  private acknowledge(through: Position): void {
    this.safeThrough = through;
    // An acknowledgement would let the broker deliver to the consumer that is being replaced.
    if (through <= this.acknowledgedThrough || (this.replacements > 0 && this.taking)) return;
    this.acknowledgedThrough = through;
    this.channel?.ack({ fields: { deliveryTag: through } } as Message, true);
  }

  /** A prefetch count applies only to new consumers. The channel keeps the old one's deliveries. */
  private applyPrefetch(): void {
    const { channel } = this;
    if (!channel) return;
    this.replacements++;
    this.subscribed = this.subscribed
      .then(async () => {
        const former = this.consumerTag;
        // In this order, because an auto-delete queue goes with its last consumer.
        await this.consume(channel, false);
        await channel.cancel(former);
        this.replacements--;
        this.acknowledge(this.safeThrough);
      })
      .catch((error) => this.endedByBroker(`refused a new consumer: ${replyText(error)}`));
    void this.buffer.awaitAnswer(this.subscribed);
  }

  private async confirm(): Promise<void> {
    // The channel answers only while it is open, and so still has its deliveries.
    const answered = this.channel && this.buffer.awaitAnswer(this.channel.prefetch(this.prefetch));
    const isOpen = await answered?.then(
      () => true,
      () => false,
    );
    if ((isOpen && !this.isCancelled) || !(await this.willRedeliver())) return;
    throw new BridgeError('RABBITMQ_CONSUMER_ENDED', 'RabbitMQ has taken its messages back.', {
      retry: true,
    });
  }

  private endedByBroker(how: string): void {
    this.isCancelled = true;
    const message = `RabbitMQ at ${this.connection.address.label} ${how}.`;
    this.stop(new BridgeError('RABBITMQ_CONSUMER_ENDED', message, { retry: true }));
  }

  private spoolFailed(cause: unknown): void {
    this.taking = false;
    const message = `Cannot keep RabbitMQ's deliveries in state_dir during a pause: ${describeError(cause)}.`;
    this.stop(new BridgeError('RABBITMQ_SPOOL_FAILED', message, { retry: true, cause }));
  }
}
