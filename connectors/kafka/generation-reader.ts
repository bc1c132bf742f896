import { addAbortListener } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { type Assignment, describeError, type Intake, isFatal } from '../../src/plugin.ts';
import { assignmentSpec } from './assignment.ts';
import type { Cluster, PinnedLog } from './client/cluster.ts';
import { Fetcher } from './fetch/fetcher.ts';
import type { TopicView } from './group/assignor.ts';
import type { Generation } from './group/generation.ts';
import { ELECTION_POLL_MS, LeaderMonitor } from './leaders.ts';
import type { KafkaSettings } from './settings.ts';
import type { Subscription } from './subscription.ts';

/** How long a drain may keep the group waiting. */
const DRAIN_MS = 3000;
/** How often to look while a named topic is missing or a partition stays unreadable. */
const EAGER_INTERVAL_MS = 1000;

/** The partitions of the next assignment, or undefined when the member must join the group again or stop. */
type NextLogs = readonly PinnedLog[] | undefined;

/** Reads a member's partitions for one generation, in a new assignment whenever a leader comes, goes or changes. */
export class GenerationReader {
  private readonly monitor: LeaderMonitor;
  /** Aborted when a request to a leader fails, which brings the next look at the cluster forward. */
  private leaderFailed = new AbortController();
  private isStopping = false;

  constructor(
    private readonly settings: KafkaSettings,
    private readonly cluster: Cluster,
    private readonly subscription: Subscription,
    private readonly joinedWith: readonly TopicView[],
    private readonly generation: Generation,
    private readonly intake: Intake,
  ) {
    this.monitor = new LeaderMonitor(cluster, generation.assignment.logs);
  }

  async run(signal: AbortSignal): Promise<void> {
    const { generation } = this;
    // The signal outlives every generation, so nothing of this one may stay attached to it.
    let listener: Disposable | undefined;
    const stopping = new Promise<void>((resolve) => {
      listener = addAbortListener(signal, () => {
        this.isStopping = true;
        resolve();
      });
    });
    const ended = Promise.race([stopping, generation.rebalancing, generation.over]).then(() => undefined);
    try {
      let logs = await Promise.race([ended, this.findLeaders()]);
      while (logs && !generation.isOver && !this.isStopping) logs = await this.read(logs, ended);
    } finally {
      listener?.[Symbol.dispose]();
      generation.end();
    }
    if (generation.failure && !this.isStopping) throw generation.failure;
  }

  private get outage(): string | undefined {
    const [topic] = this.generation.assignment.unread ?? [];
    if (topic === undefined) return this.monitor.outage;
    return `Kafka topic "${topic}" is not read, because this table needs a single reader and that replica does not name the topic; give all replicas the same topics`;
  }

  /** Waits until no election is under way. */
  private async findLeaders(): Promise<NextLogs> {
    while (!this.generation.isOver && (await this.lookAtCluster())) {
      if (!this.monitor.isElecting) return this.monitor.readable;
      await sleep(ELECTION_POLL_MS);
    }
    return undefined;
  }

  private async read(logs: readonly PinnedLog[], ended: Promise<undefined>): Promise<NextLogs> {
    const { settings, cluster, intake } = this;
    const onFailure = (problem: string): void => {
      settings.log.debug(problem);
      this.leaderFailed.abort();
    };
    const assignment = intake.assign(
      assignmentSpec(settings, cluster, this.generation, this.joinedWith, logs, onFailure),
    );
    intake.reportOutage(this.outage);
    const destination = { logs, streams: assignment.streams, room: () => intake.room(), onFailure };
    const fetcher = new Fetcher(cluster, destination, settings.fetching);
    const watching = new AbortController();
    try {
      return await Promise.race([
        ended,
        this.watch(logs, fetcher, watching.signal),
        // The pause keeps a partition that is out of range again at once from spinning.
        fetcher.outOfRange.then(() => sleep(ELECTION_POLL_MS)).then(() => this.findLeaders()),
      ]);
    } finally {
      watching.abort();
      this.leaderFailed.abort();
      fetcher.stop();
      await this.close(assignment);
    }
  }

  /** A last drain takes as long as it needs, unless the group begins to wait for it. */
  private async close(assignment: Assignment): Promise<void> {
    const { generation } = this;
    if (!generation.isOver) {
      const closed = new AbortController();
      const urgent = this.isStopping ? generation.rebalancing : Promise.resolve();
      const tooLong = urgent.then(() => sleep(DRAIN_MS, undefined, { signal: closed.signal }));
      const drained = assignment.close('drain').then(() => 'drained');
      const outcome = await Promise.race([drained, tooLong, generation.over]);
      closed.abort();
      if (outcome === 'drained') return;
    }
    await assignment.close('lost');
  }

  /** Resolves once the topics, the readable partitions or their leaders have changed. */
  private async watch(logs: readonly PinnedLog[], fetcher: Fetcher, signal: AbortSignal): Promise<NextLogs> {
    const { monitor } = this;
    for (;;) {
      await this.waitToLook(fetcher, signal);
      try {
        if (!(await this.lookAtCluster())) return undefined;
        const ends = monitor.endsOfUnchanged(logs);
        const isUnchanged = ends.size === logs.length && ends.size === monitor.readable.length;
        if (!isUnchanged && !monitor.isElecting) return monitor.readable;
        fetcher.resume(ends);
      } catch (error) {
        // The heartbeat tells when an outage is more than one broker's.
        if (isFatal(error)) throw error;
        this.settings.log.debug(describeError(error));
      }
      signal.throwIfAborted();
      // During an election a partition may be back and not yet assigned, so no outage ends then.
      const outage = this.outage ?? fetcher.outage;
      if (outage || !monitor.isElecting) this.intake.reportOutage(outage);
    }
  }

  private async waitToLook(fetcher: Fetcher, signal: AbortSignal): Promise<void> {
    const isEager =
      this.monitor.outage || this.subscription.absent.some((wanted) => typeof wanted === 'string');
    const longest = Math.min(
      this.settings.options.metadata_interval,
      isEager ? EAGER_INTERVAL_MS : Number.POSITIVE_INFINITY,
    );
    const shortest = Math.min(longest, fetcher.outage ? EAGER_INTERVAL_MS : ELECTION_POLL_MS);
    this.leaderFailed = new AbortController();
    await sleep(shortest, undefined, { signal });
    if (this.monitor.isElecting || fetcher.hasSuspended) return;
    await sleep(longest - shortest, undefined, { signal: this.leaderFailed.signal }).catch(() =>
      signal.throwIfAborted(),
    );
  }

  /** False once the topics are no longer those that this member joined with. */
  private async lookAtCluster(): Promise<boolean> {
    const { subscription, cluster } = this;
    for (const problem of await subscription.refresh(cluster)) this.settings.log.warn(problem);
    if (!isDeepStrictEqual(subscription.topics, this.joinedWith)) return false;
    await this.monitor.check();
    return true;
  }
}
