import { once } from 'node:events';
import { describeError, type Intake } from '../../src/plugin.ts';
import type { Cluster } from './client/cluster.ts';
import { logName } from './client/wire.ts';
import { GenerationReader } from './generation-reader.ts';
import type { Application } from './group/assignor.ts';
import { Coordinator } from './group/coordinator.ts';
import type { Member } from './group/member.ts';
import type { Setup } from './setup.ts';
import type { Subscription } from './subscription.ts';

const LEAVE_MS = 2000;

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
        const reader = await Promise.race([this.join(), this.stopped]);
        if (reader !== 'stop') await reader.run(this.stopped);
      }
    } finally {
      signal.removeEventListener('abort', stop);
      stop();
      this.intake.reportOutage(undefined);
      const giveUp = setTimeout(() => this.cluster.close(), LEAVE_MS);
      await this.standing.member.leave(this.coordinator).catch((error) => this.debug(error));
      clearTimeout(giveUp);
      this.cluster.close();
    }
  }

  private async join(): Promise<GenerationReader> {
    const { member, subscription } = this.standing;
    for (const problem of await subscription.refresh(this.cluster)) this.setup.fetching.log.warn(problem);
    const { topics } = subscription;
    const apply = (): Application => ({
      badge: this.intake.memberMetadata(),
      topics,
      singleReader: this.setup.singleReader,
    });
    const generation = await member.join(this.coordinator, apply, this.life.signal);
    const partitions = generation.share.logs.map(logName);
    this.setup.fetching.log.debug(`joined Kafka group "${this.coordinator.groupId}"`, { partitions });
    return new GenerationReader(this.setup, this.cluster, subscription, topics, generation, this.intake);
  }

  private debug(error: unknown): void {
    this.setup.fetching.log.debug(describeError(error));
  }
}
