import {
  describeError,
  type Inspection,
  type Intake,
  type Message,
  type SourceContext,
} from '../../src/plugin.ts';
import { unlessAborted } from '../common/waiting.ts';
import { logName } from './client/wire.ts';
import { GenerationReader } from './generation-reader.ts';
import type { MemberSubscription } from './group/assignor.ts';
import { Coordinator } from './group/coordinator.ts';
import { GroupMembership } from './group/member.ts';
import type { KafkaOptions } from './options.ts';
import { peek } from './peek.ts';
import { KafkaSettings } from './settings.ts';
import { Subscription } from './subscription.ts';

const LEAVE_MS = 2000;

/** The part of the source that talks to Kafka, and so loads its libraries. */
export class KafkaSource {
  private readonly settings: KafkaSettings;
  private readonly member: GroupMembership;
  private readonly subscription: Subscription;

  constructor(options: KafkaOptions, context: SourceContext) {
    this.settings = new KafkaSettings(options, context);
    this.member = new GroupMembership(options.session_timeout);
    this.subscription = new Subscription(options);
  }

  /** One connection: joins the group, and reads this member's partitions in each generation. */
  async run(intake: Intake, signal: AbortSignal): Promise<void> {
    const cluster = this.settings.newCluster();
    const coordinator = new Coordinator(cluster, this.settings.options.group);
    try {
      while (!signal.aborted) {
        const reader = await unlessAborted(this.join(coordinator, intake, signal), signal).catch((error) => {
          if (!signal.aborted) throw error;
        });
        await reader?.run(signal);
      }
    } finally {
      intake.reportOutage(undefined);
      const giveUp = setTimeout(() => cluster.close(), LEAVE_MS);
      await this.member.leave(coordinator).catch((error) => this.settings.log.debug(describeError(error)));
      clearTimeout(giveUp);
      cluster.close();
    }
  }

  peek(signal: AbortSignal): AsyncIterable<Message> {
    return peek(this.settings, signal);
  }

  /** Logs in, and asks for the topics, the group's commits and every leader's offsets. */
  async inspect(signal: AbortSignal): Promise<Inspection> {
    const { settings } = this;
    signal.throwIfAborted();
    const cluster = settings.newCluster();
    const close = (): void => cluster.close();
    signal.addEventListener('abort', close);
    try {
      const subscription = new Subscription(settings.options);
      const warnings = await subscription.refresh(cluster);
      const { logs } = subscription;
      const commits = await new Coordinator(cluster, settings.options.group).committed(logs);
      const backlog = (await settings.bounds(cluster, logs))
        .map(({ earliest, start, end }, index) => end - Math.max(earliest, commits[index]?.next ?? start))
        .reduce((total, waiting) => total + Math.max(0, waiting), 0);
      return { backlog, warnings };
    } finally {
      signal.removeEventListener('abort', close);
      close();
    }
  }

  private async join(
    coordinator: Coordinator,
    intake: Intake,
    signal: AbortSignal,
  ): Promise<GenerationReader> {
    const { settings, subscription } = this;
    const { singleReader, log } = settings;
    for (const problem of await subscription.refresh(coordinator.cluster)) log.warn(problem);
    const { topics } = subscription;
    const subscribe = (): MemberSubscription => ({ metadata: intake.memberMetadata(), topics, singleReader });
    const generation = await this.member.join(coordinator, subscribe, signal);
    log.debug(`joined Kafka group "${coordinator.groupId}"`, {
      partitions: generation.assignment.logs.map(logName),
    });
    return new GenerationReader(settings, coordinator.cluster, subscription, topics, generation, intake);
  }
}
