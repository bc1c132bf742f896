import { setTimeout as sleep } from 'node:timers/promises';
import { describeError, type Intake } from '../../src/plugin.ts';
import { unlessAborted } from '../common/waiting.ts';
import { AmqpConnection } from './connection.ts';
import { AmqpConsumer, type AmqpConsumerSpec } from './consumer.ts';
import { Queue } from './queue.ts';
import { consumeAlone } from './standby.ts';

const BACKLOG_POLL_MS = 2000;
const PROBE_MS = 2000;

/** A consumer's time on one connection: how it begins, and what becomes of the messages it holds at the end. */
export class ConsumerSession {
  private readonly connection: AmqpConnection;
  private readonly consumer: AmqpConsumer;

  constructor(
    private readonly queue: Queue,
    private readonly spec: AmqpConsumerSpec,
    intake: Intake,
  ) {
    this.connection = queue.connection;
    this.consumer = new AmqpConsumer(queue.connection, intake, spec, () => this.willRedeliver());
  }

  /** Consumes until the connection or the consumer is ended, and rejects with the reason. */
  async run(): Promise<never> {
    const { tableKind, log } = this.spec.context;
    const keyed = tableKind === 'keyed';
    const consume = (exclusive: boolean): Promise<void> => this.consumer.start(exclusive);
    try {
      await (keyed ? consumeAlone(this.queue, this.spec.isQuorum, consume, log) : consume(false));
      this.reportBacklog().catch((error) => log.debug(`No more backlog: ${describeError(error)}`));
      throw await unlessAborted(this.consumer.stopped, this.connection.ended);
    } finally {
      // Without keys, writing what is held can only repeat rows. Waiting for that write also keeps
      // reconnects from using up delivery attempts while Deephaven is away.
      await (keyed ? this.closeKeyed() : this.consumer.close('drain'));
    }
  }

  private async reportBacklog(): Promise<never> {
    const channel = await this.connection.channel();
    for (;;) {
      this.consumer.reportBacklog((await channel.checkQueue(this.queue.name)).messageCount);
      await sleep(BACKLOG_POLL_MS, undefined, { signal: this.connection.ended, ref: false });
    }
  }

  /** Once a standby can have the queue, held messages could overwrite its newer rows, so they are dropped. */
  private async closeKeyed(): Promise<void> {
    const { connection, consumer } = this;
    // A classic queue is exclusive for as long as the consumer lasts, and a quorum queue as the connection does.
    if (!connection.failure && (this.spec.isQuorum || !consumer.isCancelled)) {
      const drained = consumer.close('drain').then(() => true);
      if (await Promise.race([drained, connection.failed])) return;
    }
    await consumer.close((await this.willRedeliver()) ? 'lost' : 'drain');
  }

  /** False if the held messages are the only copies: the queue was deleted, or forgot them in a restart. */
  private async willRedeliver(): Promise<boolean> {
    const survivesRestart = this.spec.isQuorum || !this.consumer.holdsTransient;
    const reason = describeError(this.connection.failure);
    if (/shutdown/.test(reason)) return survivesRestart;
    let probe: AmqpConnection | undefined;
    try {
      probe = await AmqpConnection.open(this.spec.options, AbortSignal.timeout(PROBE_MS));
      return await new Queue(probe, this.spec.options).exists();
    } catch {
      // A missed heartbeat more likely means a network fault than a restart.
      return survivesRestart || /Heartbeat timeout/.test(reason);
    } finally {
      void probe?.close();
    }
  }
}
