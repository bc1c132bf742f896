import type { Channel, ConsumeMessage, Message as Delivery } from 'amqplib';
import {
  BridgeError,
  type CloseMode,
  type Intake,
  type Position,
  type QueueStream,
} from '../../src/plugin.ts';
import { Backpressure } from '../common/backpressure.ts';
import type { TopicMatcher } from '../common/topic-matcher.ts';
import { unlessAborted } from '../common/waiting.ts';
import type { Connection } from './connection.ts';
import { replyText } from './errors.ts';
import { RabbitMqMessage } from './message.ts';

const PERSISTENT = 2;

/** RabbitMQ hangs up on a client that reads nothing for 30 seconds. */
const LONGEST_PAUSE_MS = 10_000;

export interface ConsumerSpec {
  readonly queue: string;
  readonly prefetch: number;
  readonly matcher: TopicMatcher;
  readonly bufferBytes: number;
  readonly heartbeatMs: number;
}

/** Carries the deliveries of one channel into the pipeline, and its acknowledgements back. */
export class Consumer {
  readonly stream: QueueStream;
  /** Resolves when it takes no more: with why the broker ended it, or with nothing if it has to start over. */
  readonly stopped: Promise<BridgeError | undefined>;
  private readonly connection: Connection;
  private readonly spec: ConsumerSpec;
  private readonly backpressure: Backpressure;
  private channel: Channel | undefined;
  private stop: (why?: BridgeError) => void = () => {};
  private taking: boolean = true;
  private pauseLimit: NodeJS.Timeout | undefined;
  private lastTransient: Position = 0;
  private safeThrough: Position = 0;

  constructor(connection: Connection, intake: Intake, spec: ConsumerSpec) {
    this.connection = connection;
    this.spec = spec;
    this.stopped = new Promise((resolve) => {
      this.stop = resolve;
    });
    this.stream = intake.open({
      name: spec.queue,
      window: spec.prefetch,
      acknowledge: (through): void => this.acknowledge(through),
    });
    this.backpressure = new Backpressure(intake, this.stream, spec.bufferBytes, this);
  }

  /** Whether the pipeline holds a message that a classic queue forgets when the broker restarts. */
  get holdsTransient(): boolean {
    return this.lastTransient > this.safeThrough;
  }

  async start(exclusive: boolean): Promise<void> {
    const { queue, prefetch } = this.spec;
    const channel = await this.connection.channel();
    await unlessAborted(channel.prefetch(prefetch), this.connection.ended);
    // Deliveries can come before the answer to `consume` is seen.
    this.channel = channel;
    channel.on('close', () => {
      if (this.channel === channel) this.channel = undefined;
    });
    const consuming = channel.consume(queue, (delivery) => this.take(delivery), { exclusive });
    await unlessAborted(consuming, this.connection.ended);
    channel.on('error', (error) => this.endedByBroker(`closed the channel: ${replyText(error)}`));
  }

  /**
   * Later deliveries stay unacknowledged, and go back when the channel closes. The consumer is not
   * cancelled, because a standby would take that as its turn while rows are still being written.
   */
  close(how: CloseMode): Promise<void> {
    this.taking = false;
    this.resume();
    return this.stream.close(how);
  }

  pause(): void {
    if (!this.taking) return;
    this.connection.frames.pause();
    this.pauseLimit = setTimeout(() => this.stop(), Math.min(LONGEST_PAUSE_MS, this.spec.heartbeatMs / 2));
  }

  resume(): void {
    clearTimeout(this.pauseLimit);
    this.connection.frames.resume();
  }

  private take(delivery: ConsumeMessage | null): void {
    if (delivery === null) {
      this.endedByBroker(
        'cancelled the consumer, as it does when the queue is deleted or its node goes down',
      );
    } else if (this.taking) {
      if (delivery.properties.deliveryMode !== PERSISTENT) this.lastTransient = delivery.fields.deliveryTag;
      this.backpressure.push(new RabbitMqMessage(delivery, this.spec.matcher), delivery.content.length);
    }
  }

  private acknowledge(through: Position): void {
    this.safeThrough = through;
    this.channel?.ack({ fields: { deliveryTag: through } } as Delivery, true);
  }

  private endedByBroker(how: string): void {
    const message = `RabbitMQ at ${this.connection.address.label} ${how}.`;
    this.stop(new BridgeError('RABBITMQ_CONSUMER_ENDED', message, { retry: true }));
  }
}
