// A keyed table allows one consumer. The others wait here.
import { createHash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Log } from '../../src/plugin.ts';
import type { Connection } from './connection.ts';
import { ACCESS_REFUSED, RESOURCE_LOCKED, replyCode, replyText } from './errors.ts';
import type { Queue, QueueFacts } from './queue.ts';

const POLL_MS = 500;

export interface Turn {
  readonly connection: Connection;
  readonly queue: Queue;
  readonly facts: QueueFacts;
  readonly log: Log;
  consume(exclusive: boolean): Promise<void>;
}

/** Starts consuming once nobody else does. */
export async function consumeAlone(turn: Turn): Promise<void> {
  const { connection, queue, log } = turn;
  if (await tryTurn(turn)) return;
  log.info(`Standing by: the queue "${queue.name}" has another consumer, and a keyed table allows only one.`);
  do {
    // Uneven, so that two standbys do not keep asking at the same moment.
    await sleep(POLL_MS * (1 + Math.random()), undefined, { signal: connection.ended });
  } while (!(await tryTurn(turn)));
  log.info(`Took over the queue "${queue.name}".`);
}

async function tryTurn({ connection, queue, facts, consume }: Turn): Promise<boolean> {
  const isFree = async (): Promise<boolean> => (await queue.counts()).consumerCount === 0;
  if (!(await isFree())) return false;
  if (facts.isQuorum && (await isLockedByAnother(connection, queue.name))) return false;
  try {
    await consume(true);
  } catch (error) {
    if (!replyText(error).includes('exclusive use')) throw error;
    if (!(await isFree())) return false;
    // A classic queue with x-single-active-consumer refuses every exclusive consumer, and needs none.
    await consume(false);
  }
  return true;
}

/** Quorum queues ignore `exclusive`, so the lock is an empty queue that goes when its connection does. */
async function isLockedByAnother(connection: Connection, queue: string): Promise<boolean> {
  const name = queue.length <= 60 ? queue : createHash('sha256').update(queue).digest('hex');
  try {
    const lock = { exclusive: true, durable: false, arguments: { 'x-queue-type': 'classic' } };
    await connection.ask((channel) => channel.assertQueue(`${name}.dh-bridge-lock`, lock));
    return false;
  } catch (error) {
    if (replyCode(error) === RESOURCE_LOCKED) return true;
    // A user who may declare nothing relies on the count of consumers alone.
    if (replyCode(error) === ACCESS_REFUSED) return false;
    throw error;
  }
}
