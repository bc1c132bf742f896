// Consumes a simulated queue as connectors/rabbitmq and connectors/mqtt consume theirs.
import { sleep } from '../../src/core/clock.ts';
import { PlainMessage } from '../../src/core/message.ts';
import type { Intake, QueueStream, Source } from '../../src/core/source.ts';
import type { Network } from './network.ts';
import { Connection, type Queue } from './queue-broker.ts';
import type { Published } from './workload.ts';

const STANDBY_POLL_MS = 500;

export interface QueueSourceOptions {
  /** An MQTT session goes to the newest connection, and shows that it has been used. */
  readonly protocol: 'rabbitmq' | 'mqtt';
  readonly window: number;
  readonly isKeyed: boolean;
  readonly stateDirectory: object;
  /** Called for each message before it is pushed. */
  onMessage(message: Published): void;
}

export class QueueSource implements Source {
  constructor(
    private readonly queue: Queue,
    private readonly network: Network,
    private readonly options: QueueSourceOptions,
  ) {}

  async run(intake: Intake, signal: AbortSignal): Promise<void> {
    const { queue, network, options } = this;
    let stream: QueueStream | undefined;
    let isTaking = true;
    let onClose = () => {};
    const closed = new Promise<never>((_, reject) => {
      onClose = () => reject(new Error('the connection to the broker failed'));
    });
    closed.catch(() => {});
    const onDelivery = (message: Published, position: number) => {
      if (!isTaking) return;
      options.onMessage(message);
      const { value, time: timestamp } = message;
      stream?.push(
        new PlainMessage({ position, topic: 'events', value, timestamp, received: network.process.now() }),
      );
    };
    const connection = new Connection(queue, network, { ...options, onDelivery, onClose });
    const ask = <Answer>(name: string, act: () => Answer) =>
      Promise.race([new Promise<Answer>((resolve) => connection.send(name, act, resolve)), closed]);
    const stopped = new Promise<void>((resolve) => signal.addEventListener('abort', () => resolve()));
    try {
      await this.subscribe(intake, ask);
      if (signal.aborted) return;
      stream = intake.open({
        name: queue.name,
        window: options.window,
        acknowledge: (through) => connection.send('acknowledge', () => connection.acknowledge(through)),
        confirm: () => ask('confirm', () => {}),
      });
      while (!signal.aborted && !(await ask('consume', () => this.tryToConsume(connection)))) {
        await sleep(network.process, STANDBY_POLL_MS * (1 + network.process.random()));
      }
      await Promise.race([stopped, closed]);
      isTaking = false;
      const drained = stream.close('drain');
      await (options.isKeyed ? Promise.race([drained, closed]) : drained);
    } catch (error) {
      isTaking = false;
      // Writing what is held can only repeat rows, except in a keyed table, where it could overwrite newer ones.
      await stream?.close(options.isKeyed ? 'lost' : 'drain');
      if (!signal.aborted) throw error;
    } finally {
      await ask('close', () => connection.close()).catch(() => {});
    }
  }

  private async subscribe(intake: Intake, ask: <Answer>(name: string, act: () => Answer) => Promise<Answer>) {
    const { queue } = this;
    const name = `the queue "${queue.name}"`;
    const state = await ask('inspect', () => {
      if (!queue.exists) return 'missing';
      return this.options.protocol === 'mqtt' && queue.wasConsumed ? 'resumed' : 'present';
    });
    await intake.reportSubscription({ name, state });
    if (state !== 'missing') return;
    await ask('declare', () => {
      queue.exists = true;
    });
    await intake.reportSubscription({ name, state: 'present' });
  }

  /** Runs in the broker. */
  private tryToConsume(connection: Connection): boolean {
    const { queue, options } = this;
    if (options.protocol === 'mqtt') for (const former of queue.consumers) former.close();
    if (!queue.exists) connection.close();
    if (!queue.exists || (options.isKeyed && queue.consumers.size > 0)) return false;
    connection.consume();
    return true;
  }
}
