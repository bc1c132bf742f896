import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Assignment, describeError, type Intake, isFatal } from '../../src/plugin.ts';
import { assignmentSpec } from './assignment.ts';
import type { Cluster } from './client/cluster.ts';
import { logName } from './client/wire.ts';
import { type Destination, Fetcher } from './fetch/fetcher.ts';
import type { Application } from './group/assignor.ts';
import { Coordinator } from './group/coordinator.ts';
import type { Generation } from './group/generation.ts';
import type { Member } from './group/member.ts';
import type { Setup } from './setup.ts';
import type { Subscription } from './subscription.ts';

/** How long a drain may keep the group waiting. */
const DRAIN_MS = 3000;
const LEAVE_MS = 2000;
/** How often to look while a named topic is missing. */
const EAGER_INTERVAL_MS = 1000;
/** Keeps a partition that is out of range again at once from spinning. */
const REASSIGN_PAUSE_MS = 100;

type Ending = 'stop' | 'join again' | 'assign again';

/** What a source keeps from one connection to the next. */
export interface Standing {
  readonly member: Member;
  readonly subscription: Subscription;
}

/** One connection of a source: joins the group, and reads its share of each generation. */
export class Consumer {
  private readonly cluster: Cluster;
  private readonly coordinator: Coordinator;
  /** Aborted by the runtime, or when `run` ends. */
  private readonly life = new AbortController();
  private readonly stopped = once(this.life.signal, 'abort').then(() => 'stop' as const);

  constructor(
    private readonly setup: Setup,
    private readonly standing: Standing,
    private readonly intake: Intake,
  ) {
    this.cluster = setup.newCluster();
    this.coordinator = new Coordinator(this.cluster, setup.options.group);
  }

  async run(signal: AbortSignal): Promise<void> {
    const stop = (): void => this.life.abort();
    signal.addEventListener('abort', stop);
    try {
      while (!signal.aborted) {
        const joined = await Promise.race([this.join(), this.stopped]);
        if (joined !== 'stop') await this.serve(joined.generation, joined.topics);
      }
    } finally {
      signal.removeEventListener('abort', stop);
      stop();
      const giveUp = setTimeout(() => this.cluster.close(), LEAVE_MS);
      await this.standing.member.leave(this.coordinator).catch((error) => this.debug(error));
      clearTimeout(giveUp);
      this.cluster.close();
    }
  }

  private async join(): Promise<{ generation: Generation; topics: string }> {
    const { member, subscription } = this.standing;
    await this.lookAtTopics();
    const { topics } = subscription;
    const apply = (): Application => ({ badge: this.intake.memberMetadata(), topics });
    const generation = await member.join(this.coordinator, apply, this.life.signal);
    const partitions = generation.share.logs.map(logName);
    this.setup.fetching.log.debug(`joined Kafka group "${this.coordinator.groupId}"`, { partitions });
    return { generation, topics: JSON.stringify(topics) };
  }

  private async serve(generation: Generation, topics: string): Promise<void> {
    try {
      while ((await this.readShare(generation, topics)) === 'assign again' && !generation.isOver) {
        if ((await Promise.race([sleep(REASSIGN_PAUSE_MS), this.stopped])) === 'stop') break;
      }
    } finally {
      generation.end();
    }
    if (generation.failure && !this.life.signal.aborted) throw generation.failure;
  }

  private async readShare(generation: Generation, topics: string): Promise<Ending> {
    const { setup, cluster, intake } = this;
    const spec = assignmentSpec(setup, cluster, this.coordinator, generation);
    const assignment = intake.assign(spec);
    const destination: Destination = {
      logs: spec.logs,
      streams: assignment.streams,
      room: () => intake.room(),
    };
    const fetcher = new Fetcher(cluster, destination, setup.fetching);
    const reading = new AbortController();
    try {
      const changed = this.watchTopics(topics, fetcher, reading.signal);
      return await Promise.race([
        this.stopped,
        Promise.race([generation.rebalancing, generation.over, changed]).then(() => 'join again' as const),
        fetcher.outOfRange.then(() => 'assign again' as const),
      ]);
    } finally {
      reading.abort();
      fetcher.stop();
      await this.close(assignment, generation);
    }
  }

  /** A last drain takes as long as it needs, unless the group begins to wait for it. */
  private async close(assignment: Assignment, generation: Generation): Promise<void> {
    if (!generation.isOver) {
      const closed = new AbortController();
      const urgent = this.life.signal.aborted ? generation.rebalancing : Promise.resolve();
      const tooLong = urgent.then(() => sleep(DRAIN_MS, undefined, { signal: closed.signal }));
      const drained = assignment.close('drain').then(() => 'drained');
      const outcome = await Promise.race([drained, tooLong, generation.over]);
      closed.abort();
      if (outcome === 'drained') return;
    }
    await assignment.close('lost');
  }

  /** Resolves once the topics are no longer those that this member joined with. */
  private async watchTopics(joinedWith: string, fetcher: Fetcher, signal: AbortSignal): Promise<void> {
    const { subscription } = this.standing;
    while (JSON.stringify(subscription.topics) === joinedWith) {
      const isWanting = subscription.absent.some((wanted) => typeof wanted === 'string');
      const interval = Math.min(
        this.setup.options.metadata_interval,
        isWanting ? EAGER_INTERVAL_MS : Number.POSITIVE_INFINITY,
      );
      await sleep(interval, undefined, { signal });
      try {
        await this.lookAtTopics();
        await fetcher.tend();
      } catch (error) {
        // The heartbeat tells when an outage is more than one broker's.
        if (isFatal(error)) throw error;
        this.debug(error);
      }
    }
  }

  private async lookAtTopics(): Promise<void> {
    const { subscription } = this.standing;
    await subscription.refresh(this.cluster);
    for (const problem of await subscription.newProblems(this.cluster)) this.setup.fetching.log.warn(problem);
  }

  private debug(error: unknown): void {
    this.setup.fetching.log.debug(describeError(error));
  }
}
