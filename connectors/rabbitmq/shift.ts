// A consumer's time on one connection: how it begins, and what becomes of the messages it holds at the end.
import { setTimeout as sleep } from 'node:timers/promises';
import { describeError, type Intake, type SourceContext } from '../../src/plugin.ts';
import type { TopicMatcher } from '../common/topic-matcher.ts';
import { unlessAborted } from '../common/waiting.ts';
import { Connection } from './connection.ts';
import { Consumer } from './consumer.ts';
import type { RabbitMqOptions } from './options.ts';
import { Queue, type QueueFacts } from './queue.ts';
import { consumeAlone } from './standby.ts';

const BACKLOG_POLL_MS = 2000;
const PROBE_MS = 2000;

export interface Shift {
  readonly connection: Connection;
  readonly queue: Queue;
  readonly facts: QueueFacts;
  readonly intake: Intake;
  readonly options: RabbitMqOptions;
  readonly context: SourceContext;
  readonly matcher: TopicMatcher;
}

/** Consumes until the connection or the consumer is ended, and rejects with the reason. */
export async function runShift(shift: Shift): Promise<never> {
  const { connection, queue, facts, options, context, matcher } = shift;
  const keyed = context.tableKind === 'keyed';
  const willRedeliver = (): Promise<boolean> => comesAgain(shift, consumer);
  const consumer: Consumer = new Consumer(connection, shift.intake, {
    options,
    context,
    matcher,
    willRedeliver,
  });
  const consume = (exclusive: boolean): Promise<void> => consumer.start(exclusive);
  try {
    await (keyed ? consumeAlone({ connection, queue, facts, log: context.log, consume }) : consume(false));
    reportBacklog(shift, consumer).catch((error) =>
      context.log.debug(`No more backlog: ${describeError(error)}`),
    );
    throw await unlessAborted(consumer.stopped, connection.ended);
  } finally {
    // Writing what is held can only repeat rows. It also delays the next delivery until Deephaven is back.
    await (keyed ? closeKeyed(shift, consumer) : consumer.close('drain'));
  }
}

async function reportBacklog({ connection, queue }: Shift, consumer: Consumer): Promise<never> {
  const channel = await connection.channel();
  for (;;) {
    consumer.stream.reportBacklog((await channel.checkQueue(queue.name)).messageCount);
    await sleep(BACKLOG_POLL_MS, undefined, { signal: connection.ended, ref: false });
  }
}

/** Once a standby can have the queue, what is held here could overwrite newer rows, so it is dropped if it comes again. */
async function closeKeyed(shift: Shift, consumer: Consumer): Promise<void> {
  const { connection, facts } = shift;
  // The hold on a classic queue ends with the consumer, and the lock on a quorum queue with the connection.
  if (!connection.failure && (facts.isQuorum || !consumer.isCancelled)) {
    const drained = consumer.close('drain').then(() => true);
    if (await Promise.race([drained, connection.failed])) return;
  }
  await consumer.close((await comesAgain(shift, consumer)) ? 'lost' : 'drain');
}

async function comesAgain({ connection, facts, options }: Shift, consumer: Consumer): Promise<boolean> {
  const survivesRestart = facts.isQuorum || !consumer.holdsTransient;
  const reason = describeError(connection.failure);
  if (/shutdown/.test(reason)) return survivesRestart;
  let probe: Connection | undefined;
  try {
    probe = await Connection.open(options, AbortSignal.timeout(PROBE_MS));
    return await new Queue(probe, options).exists();
  } catch {
    // Silence is more likely the network than the broker, and then a standby has taken over by now.
    return survivesRestart || /Heartbeat timeout/.test(reason);
  } finally {
    void probe?.close();
  }
}
