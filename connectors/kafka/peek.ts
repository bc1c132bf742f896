import { EventEmitter, once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  BridgeError,
  copyMessage,
  type Log,
  type LogStream,
  lengthOf,
  type Message,
  type Position,
} from '../../src/plugin.ts';
import type { Cluster } from './client/cluster.ts';
import { earliestOffsets } from './client/offsets.ts';
import { logName } from './client/wire.ts';
import { Fetcher } from './fetch/fetcher.ts';
import { ELECTION_POLL_MS, LeaderMonitor } from './leaders.ts';
import type { KafkaSettings } from './settings.ts';
import { Subscription } from './subscription.ts';

/** About how many recent messages are shown, and how far back each partition is read at least. */
const RECENT_MESSAGES = 500;
const MIN_PER_PARTITION = 20;
/** The other partitions' messages get this long to catch up with the first. */
const GATHER_MS = 50;
/** Roughly what a copy takes beside its value. */
const COPY_BYTES = 512;

/** Copies of messages that wait to be shown. */
class SampleBuffer extends EventEmitter<{ filled: []; emptied: [] }> {
  private readonly queues: Message[][] = [];
  private bytes = 0;

  constructor(
    private readonly maxBytes: number,
    private readonly log: Log,
  ) {
    super();
  }

  streamFrom(first: Position): LogStream {
    const queue: Message[] = [];
    this.queues.push(queue);
    const stream = {
      next: first,
      offer: (message: Message): boolean => {
        if (this.bytes > this.maxBytes) return false;
        this.bytes += COPY_BYTES + lengthOf(message.value);
        queue.push(copyMessage(message));
        this.emit('filled');
        return stream.advance(message.position + 1);
      },
      offerAll(messages: readonly Message[], first: number, end: number): number {
        let next = first;
        while (next < end && stream.offer(messages[next])) next++;
        return next;
      },
      reject: (message: Message, reason: string): boolean => {
        this.log.warn(reason);
        return stream.advance(message.position + 1);
      },
      advance(next: Position): boolean {
        stream.next = next;
        return true;
      },
      reportEnd(): void {},
    };
    return stream;
  }

  async room(): Promise<void> {
    if (this.bytes > this.maxBytes) await once(this, 'emptied');
  }

  /** One from each partition in turn, so that the first few already show all of them. */
  takeAll(): Message[] {
    const ranked = this.queues.flatMap((queue) =>
      queue.splice(0).map((message, rank) => ({ message, rank })),
    );
    this.bytes = 0;
    this.emit('emptied');
    return ranked.sort((a, b) => a.rank - b.rank).map(({ message }) => message);
  }
}

/** Recent messages and then new ones. It joins no group. */
export async function* peek(settings: KafkaSettings, signal: AbortSignal): AsyncGenerator<Message> {
  if (signal.aborted) return;
  const cluster = settings.newCluster();
  const close = (): void => cluster.close();
  const samples = new SampleBuffer(settings.fetching.bufferBytes, settings.log);
  const failure = new AbortController();
  const ended = AbortSignal.any([signal, failure.signal]);
  let fetcher: Fetcher | undefined;
  signal.addEventListener('abort', close);
  try {
    fetcher = await fetchRecent(settings, cluster, samples);
    const overtaken = new Error('Kafka deleted messages while they were being read; try again');
    fetcher.outOfRange.then(
      () => failure.abort(overtaken),
      (error) => failure.abort(error),
    );
    while (!signal.aborted) {
      const messages = samples.takeAll();
      if (messages.length === 0) {
        await once(samples, 'filled', { signal: ended }).catch(() => ended.throwIfAborted());
        await sleep(GATHER_MS);
      }
      for (const message of messages) if (!signal.aborted) yield message;
    }
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    signal.removeEventListener('abort', close);
    fetcher?.stop();
    close();
  }
}

async function fetchRecent(
  settings: KafkaSettings,
  cluster: Cluster,
  samples: SampleBuffer,
): Promise<Fetcher> {
  const subscription = new Subscription(settings.options);
  const problems = await subscription.refresh(cluster);
  if (subscription.logs.length === 0)
    throw new BridgeError('KAFKA_NO_TOPIC', problems.join(' '), { retry: false });
  const { log } = settings;
  const monitor = new LeaderMonitor(cluster, subscription.logs);
  for (await monitor.check(); monitor.isElecting; await monitor.check()) {
    await sleep(ELECTION_POLL_MS);
    await subscription.refresh(cluster);
  }
  const { readable: logs, ends, outage } = monitor;
  if (outage && logs.length === 0) throw new BridgeError('KAFKA_NO_LEADER', outage, { retry: true });
  for (const problem of outage ? [...problems, outage] : problems) log.warn(problem);
  const earliest = await earliestOffsets(cluster, logs);
  const depth = Math.max(MIN_PER_PARTITION, Math.ceil(RECENT_MESSAGES / logs.length));
  const streams = logs.map((id, index) =>
    samples.streamFrom(Math.max(earliest[index], (ends.get(logName(id)) ?? 0) - depth)),
  );
  const onFailure = (problem: string): void => log.warn(problem);
  return new Fetcher(cluster, { logs, streams, room: () => samples.room(), onFailure }, settings.fetching);
}
