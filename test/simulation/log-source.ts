// Reads the simulated log as connectors/kafka reads Kafka.
import { hasCode } from '../../src/core/errors.ts';
import { PlainMessage } from '../../src/core/message.ts';
import type {
  Assignment,
  AssignmentSpec,
  Intake,
  LogState,
  LogStream,
  Source,
} from '../../src/core/source.ts';
import {
  type Group,
  type LogBroker,
  type LogRecord,
  type Membership,
  SESSION_TIMEOUT_MS,
  STALE_GENERATION,
  staleGeneration,
  TOPIC,
} from './log-broker.ts';
import type { Network } from './network.ts';
import type { Published } from './workload.ts';

const HEARTBEAT_MS = 1000;
const FETCH_WAIT_MS = 1000;

const JOIN_TIMEOUT_MS = 35_000;
const DRAIN_MS = 3000;
const MESSAGES_PER_OFFER = 8;
const RETRY_MS = 300;

export interface LogSourceOptions {
  readonly group: string;
  readonly start: 'earliest' | 'latest';
  readonly singleReader: boolean;
  /** Called for each message before it is offered. */
  onMessage(message: Published): void;
}

export class LogSource implements Source {
  readonly positionColumnPrefix = 'Kafka';
  readonly topics = [TOPIC];
  readonly group: Group;

  constructor(
    readonly broker: LogBroker,
    readonly network: Network,
    readonly options: LogSourceOptions,
  ) {
    this.group = broker.group(options.group);
  }

  async run(intake: Intake, signal: AbortSignal): Promise<void> {
    const { network, group } = this;
    const id = network.process.name;
    const stopped = new Promise<'stop'>((resolve) => signal.addEventListener('abort', () => resolve('stop')));
    try {
      while (!signal.aborted) {
        const member = { metadata: intake.memberMetadata(), singleReader: this.options.singleReader };
        const joining = network.call<Membership>('join', (answer) => group.join(id, { ...member, answer }));
        const joined = await Promise.race([joining, stopped, this.sleep(JOIN_TIMEOUT_MS)]);
        if (joined === 'stop') break;
        if (!joined) throw new Error('the group did not answer');
        const generation = new Generation(this, joined);
        try {
          while (
            (await this.read(intake, generation, stopped, signal)) === 'assign again' &&
            !generation.isOver
          ) {
            if ((await Promise.race([this.sleep(100), stopped])) === 'stop') break;
          }
        } finally {
          generation.end();
        }
        if (generation.failure && !signal.aborted) throw generation.failure;
      }
    } finally {
      await network.call<void>('leave', (answer) => answer(group.leave(id))).catch(() => {});
    }
  }

  sleep(delayMs: number): Promise<void> {
    return new Promise((resolve) => this.network.process.schedule(delayMs, resolve));
  }

  private async read(intake: Intake, generation: Generation, stopped: Promise<'stop'>, signal: AbortSignal) {
    const reader = new Reader(this, generation);
    const assignment = intake.assign(reader.spec());
    try {
      const ending = [
        generation.rebalancing,
        generation.over,
        reader.historyChanged,
        reader.run(intake, assignment.streams),
      ];
      return await Promise.race([stopped, ...ending]);
    } finally {
      reader.isStopped = true;
      await this.close(assignment, generation, signal);
    }
  }

  private async close(assignment: Assignment, generation: Generation, signal: AbortSignal): Promise<void> {
    if (!generation.isOver) {
      const urgent = signal.aborted ? generation.rebalancing : Promise.resolve();
      const drained = assignment.close('drain').then(() => 'drained');
      const tooLong = urgent.then(() => this.sleep(DRAIN_MS));
      if ((await Promise.race([drained, tooLong, generation.over])) === 'drained') return;
    }
    await assignment.close('lost');
  }
}

class Generation {
  isOver = false;
  failure: unknown;
  private announceRebalance = () => {};
  private announceEnd = () => {};
  readonly rebalancing = new Promise<void>((resolve) => {
    this.announceRebalance = resolve;
  });
  readonly over = new Promise<void>((resolve) => {
    this.announceEnd = resolve;
  });

  constructor(
    private readonly source: LogSource,
    readonly membership: Membership,
  ) {
    this.keepAlive().catch((error) => {
      if (!this.isOver) this.failure = error;
      this.end();
    });
  }

  end(): void {
    this.isOver = true;
    this.announceEnd();
  }

  async heartbeat(): Promise<void> {
    if (await this.ask('heartbeat', () => this.source.group.isRebalancing)) this.announceRebalance();
  }

  /** A request that the broker takes only from a member. It is repeated for as long as a session lasts. */
  async ask<Answer>(name: string, act: () => Answer): Promise<Answer> {
    const { network, group } = this.source;
    const deadline = network.process.monotonic() + SESSION_TIMEOUT_MS;
    for (;;) {
      if (this.isOver) throw staleGeneration();
      try {
        return await network.call<Answer>(name, (answer, fail) => {
          if (group.heartbeat(network.process.name, this.membership.generation)) answer(act());
          else fail(staleGeneration());
        });
      } catch (error) {
        if (hasCode(error, STALE_GENERATION)) this.end();
        if (this.isOver || network.process.monotonic() > deadline) throw error;
      }
      await this.source.sleep(RETRY_MS);
    }
  }

  private async keepAlive(): Promise<never> {
    for (;;) {
      await this.source.sleep(HEARTBEAT_MS);
      await this.heartbeat();
    }
  }
}

interface Fetched {
  readonly records: readonly LogRecord[];
  readonly next: number;
  readonly end: number;
}

/** One assignment. */
class Reader {
  isStopped = false;
  private readonly partitions: readonly number[];
  /** All that is described and offered must belong to this history. */
  private readonly history: string;
  private readonly identity: string;
  private noticeChange = () => {};
  readonly historyChanged = new Promise<'assign again'>((resolve) => {
    this.noticeChange = () => resolve('assign again');
  });

  constructor(
    private readonly source: LogSource,
    private readonly generation: Generation,
  ) {
    this.partitions = generation.membership.partitions;
    this.identity = source.broker.identity;
    this.history = this.currentHistory();
  }

  spec(): AssignmentSpec {
    const { source, generation, partitions } = this;
    const { broker, network, group } = source;
    const ask = <Answer>(name: string, each: (partition: number, index: number) => Answer) =>
      network.call<Answer[]>(name, (answer, fail) => {
        if (this.history === this.currentHistory()) return answer(partitions.map(each));
        fail(new Error('a partition has another leader'));
        network.notify(this.noticeChange);
      });
    return {
      logs: partitions.map((partition) => ({ topic: TOPIC, partition })),
      group: source.options.group,
      peers: generation.membership.peers,
      describe: async () => {
        const states = await ask('describe', (partition) => this.describe(partition));
        await generation.heartbeat();

        return states;
      },
      ...(broker.features.leaderEpochs && {
        divergences: (epochs) =>
          ask('divergences', (partition, index) =>
            epochs[index] === undefined
              ? undefined
              : broker.partitions[partition].divergence(Number(epochs[index])),
          ),
      }),
      positionsAt: (time) => ask('positionsAt', (partition) => broker.partitions[partition].positionAt(time)),
      commit: (commits) =>
        generation.ask('commit', () => {
          if (broker.identity !== this.identity) return;
          for (const [index, commit] of commits.entries())
            if (commit) group.commit(partitions[index], commit);
        }),
    };
  }

  /** Resolves when the logs must be assigned again. */
  async run(intake: Intake, streams: readonly LogStream[]): Promise<'assign again'> {
    if (streams.length === 0) await new Promise(() => {});
    for (await intake.room(); !this.isStopped; ) {
      const positions = streams.map(({ next }) => next);
      const parts = await this.fetch(positions).catch(() => this.source.sleep(RETRY_MS).then(() => []));
      await intake.room();
      if (!parts) break;
      for (const [index, part] of parts.entries())
        await this.offer(intake, streams[index], positions[index], part);
    }
    return 'assign again';
  }

  private async offer(intake: Intake, stream: LogStream, from: number, { records, next, end }: Fetched) {
    let expected = from;
    for (let index = 0; !this.isStopped && stream.next === expected; ) {
      stream.reportEnd(end);
      if (index === records.length && (expected === next || stream.advance(next))) return;
      const messages = records
        .slice(index, index + MESSAGES_PER_OFFER)
        .map((record) => this.messageOf(record));
      const taken = stream.offerAll(messages, 0, messages.length);
      index += taken;
      if (taken > 0) expected = stream.next;
      if (taken === 0 || taken < messages.length) await intake.room();
    }
  }

  private messageOf({ offset, message }: LogRecord): PlainMessage {
    this.source.options.onMessage(message);
    const { value, partition, time } = message;
    const received = this.source.network.process.now();
    return new PlainMessage({ position: offset, topic: TOPIC, partition, value, timestamp: time, received });
  }

  /** Undefined if a position is out of range, or the history has changed. */
  private fetch(positions: readonly number[]): Promise<Fetched[] | undefined> {
    const { broker, network } = this.source;
    const read = () => {
      const logs = this.partitions.map((partition) => broker.partitions[partition]);
      const isOutOfRange = logs.some(
        (log, at) => positions[at] < log.earliest || positions[at] > log.highWatermark,
      );
      if (isOutOfRange || this.history !== this.currentHistory()) return undefined;
      return logs.map(({ records, end }, index) => {
        const unread = records.filter(({ offset }) => offset >= positions[index] && offset < end);
        const next = unread[broker.fetchRecords]?.offset ?? Math.max(end, positions[index]);
        return { records: unread.slice(0, broker.fetchRecords), next, end };
      });
    };
    return network.call('fetch', (answer) => {
      const parts = read();
      const isEmpty = parts?.every(({ next }, index) => next === positions[index]);
      if (isEmpty) broker.awaitChange(FETCH_WAIT_MS, () => answer(read()));
      else answer(parts);
    });
  }

  private describe(partition: number): LogState {
    const { broker, group, options } = this.source;
    const { earliest, end, highWatermark, epoch } = broker.partitions[partition];
    return {
      earliest,
      end,
      highWatermark,
      leaderEpoch: broker.features.leaderEpochs ? String(epoch) : undefined,
      start: options.start === 'earliest' ? earliest : end,
      committed: group.commits.get(partition),
      identity: broker.identity,
    };
  }

  private currentHistory(): string {
    const { identity, features, partitions } = this.source.broker;
    return features.leaderEpochs
      ? `${identity} ${this.partitions.map((at) => partitions[at].epoch)}`
      : identity;
  }
}
