import { setTimeout as sleep } from 'node:timers/promises';
import type { Intake } from '../../src/plugin.ts';
import { type Connection, RetainHandling } from './connection.ts';
import type { MqttConsumer } from './consumer.ts';
import type { RetainedPolicy } from './options.ts';
import type { RetainedFilter } from './retained.ts';
import type { MqttSession } from './session.ts';

/** Some brokers send retained messages at a limited rate, with pauses shorter than this. */
const RETAINED_PAUSE_MS = 1000;

interface Subscriber {
  readonly connection: Connection;
  readonly intake: Intake;
  readonly consumer: MqttConsumer;
  readonly retained: RetainedFilter | undefined;
}

/** Subscribes, and asks for the retained messages that the policy wants. */
export async function subscribe(
  session: MqttSession,
  policy: RetainedPolicy,
  { connection, intake, consumer, retained }: Subscriber,
): Promise<void> {
  const { filters, held, unbroken } = session;
  const rap = retained?.isFlagged ?? false;
  const retainHandling = (filter: string): number => {
    if (policy === 'never') return RetainHandling.Never;
    return policy === 'always' && !held.includes(filter) ? RetainHandling.Always : RetainHandling.IfNew;
  };
  retained?.expectAnswers(filters.filter((filter) => !held.includes(filter)));
  await session.restore(connection, intake, (filter) =>
    connection.subscribe(filter, { rap, rh: retainHandling(filter) }),
  );

  const again = policy === 'always' ? filters.filter((filter) => held.includes(filter)) : [];
  if (again.length > 0) {
    // A retained message of QoS 0 would overtake older ones that are still queued.
    await consumer.caughtUp();
    retained?.expectAnswers(again, unbroken);
    await Promise.all(
      again.map((filter) => connection.subscribe(filter, { rap, rh: RetainHandling.Always })),
    );
  }
  if (!retained) return;
  // No packet marks the last retained message.
  for (let topics = -1; topics < retained.answeredTopics; await consumer.caughtUp()) {
    topics = retained.answeredTopics;
    await sleep(RETAINED_PAUSE_MS, undefined, { signal: connection.ended });
  }
  retained.endAnswers();
}
