// A keyed table allows one consumer. The others wait here.
import { createHash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Log } from '../../src/plugin.ts';
import { ACCESS_REFUSED, RESOURCE_LOCKED, replyCode, replyText } from './errors.ts';
import type { Queue } from './queue.ts';

const POLL_MS = 500;

type Consume = (exclusive: boolean) => Promise<void>;

/** Starts consuming once nobody else does. */
export async function consumeAlone(
  queue: Queue,
  isQuorum: boolean,
  consume: Consume,
  log: Log,
): Promise<void> {
  if (await tryConsume(queue, isQuorum, consume)) return;
  log.info(`Standing by: the queue "${queue.name}" has another consumer, and a keyed table allows only one.`);
  do {
    // Jittered, so that two standbys do not keep asking at the same moment.
    await sleep(POLL_MS * (1 + Math.random()), undefined, { signal: queue.connection.ended });
  } while (!(await tryConsume(queue, isQuorum, consume)));
  log.info(`Took over the queue "${queue.name}".`);
}

async function tryConsume(queue: Queue, isQuorum: boolean, consume: Consume): Promise<boolean> {
  const isFree = async (): Promise<boolean> => (await queue.counts()).consumerCount === 0;
  if (!(await isFree())) return false;
  if (isQuorum && (await isLockedByAnother(queue))) return false;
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
async function isLockedByAnother({ connection, name: queue }: Queue): Promise<boolean> {
  const name = queue.length <= 60 ? queue : createHash('sha256').update(queue).digest('hex');
  try {
    const lock = { exclusive: true, durable: false, arguments: { 'x-queue-type': 'classic' } };
    await connection.request((channel) => channel.assertQueue(`${name}.dh-bridge-lock`, lock));
    return false;
  } catch (error) {
    if (replyCode(error) === RESOURCE_LOCKED) return true;
    // A user who may declare nothing relies on the count of consumers alone.
    if (replyCode(error) === ACCESS_REFUSED) return false;
    throw error;
  }
}
