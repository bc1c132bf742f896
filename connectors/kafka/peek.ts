import { EventEmitter, once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { BridgeError, copyMessage, type LogStream, type Message, type Position } from '../../src/plugin.ts';
import type { Cluster } from './client/cluster.ts';
import { earliestOffsets, endOffsets } from './client/offsets.ts';
import { Fetcher } from './fetch/fetcher.ts';
import type { Setup } from './setup.ts';
import { Subscription } from './subscription.ts';

/** About how many recent messages are shown, and how far back each partition is read at least. */
const RECENT_MESSAGES = 500;
const MIN_PER_PARTITION = 20;
/** The other partitions' messages get this long to catch up with the first. */
const GATHER_MS = 50;
/** Roughly what a copy takes beside its value. */
const COPY_BYTES = 512;

/** Copies of messages that wait to be shown. */
class Tray extends EventEmitter<{ filled: []; emptied: [] }> {
  private readonly piles: Message[][] = [];
  private bytes = 0;

  constructor(private readonly maxBytes: number) {
    super();
  }

  streamFrom(first: Position): LogStream {
    const pile: Message[] = [];
    this.piles.push(pile);
    const stream = {
      next: first,
      offer: (message: Message): boolean => {
        if (this.bytes > this.maxBytes) return false;
        this.bytes += COPY_BYTES + (message.value ? message.value.end - message.value.start : 0);
        pile.push(copyMessage(message));
        this.emit('filled');
        return stream.advance(message.position + 1);
      },
      reject: () => true,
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
    const ranked = this.piles.flatMap((pile) => pile.splice(0).map((message, rank) => ({ message, rank })));
    this.bytes = 0;
    this.emit('emptied');
    return ranked.sort((a, b) => a.rank - b.rank).map(({ message }) => message);
  }
}

/** Recent messages and then new ones. It joins no group. */
export async function* peek(setup: Setup, signal: AbortSignal): AsyncGenerator<Message> {
  if (signal.aborted) return;
  const cluster = setup.newCluster();
  const close = (): void => cluster.close();
  const tray = new Tray(setup.fetching.bufferBytes);
  const failure = new AbortController();
  const ended = AbortSignal.any([signal, failure.signal]);
  let fetcher: Fetcher | undefined;
  signal.addEventListener('abort', close);
  try {
    fetcher = await fetchRecent(setup, cluster, tray);
    const overtaken = new Error('Kafka deleted messages while they were being read; try again');
    fetcher.outOfRange.then(
      () => failure.abort(overtaken),
      (error) => failure.abort(error),
    );
    while (!signal.aborted) {
      const messages = tray.takeAll();
      if (messages.length === 0) {
        await once(tray, 'filled', { signal: ended }).catch(() => ended.throwIfAborted());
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

async function fetchRecent(setup: Setup, cluster: Cluster, tray: Tray): Promise<Fetcher> {
  const subscription = new Subscription(setup.options);
  await subscription.refresh(cluster);
  const { logs } = subscription;
  const problems = await subscription.newProblems(cluster);
  if (logs.length === 0) throw new BridgeError('KAFKA_NO_TOPIC', problems.join(' '), { retry: false });
  for (const problem of problems) setup.fetching.log.warn(problem);
  const [earliest, ends] = await Promise.all([earliestOffsets(cluster, logs), endOffsets(cluster, logs)]);
  const depth = Math.max(MIN_PER_PARTITION, Math.ceil(RECENT_MESSAGES / logs.length));
  const streams = logs.map((_, index) => tray.streamFrom(Math.max(earliest[index], ends[index] - depth)));
  return new Fetcher(cluster, { logs, streams, room: () => tray.room() }, setup.fetching);
}
