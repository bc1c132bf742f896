import { BridgeError, type Commit, type LogId } from '../../../src/plugin.ts';
import type { Cluster } from '../client/cluster.ts';
import { errorName } from '../client/kafkajs.ts';
import type { Link } from '../client/link.ts';
import { inOrderOf } from '../client/offsets.ts';
import { byTopic } from '../client/wire.ts';
import type { Address } from '../options.ts';

const PATIENCE_MS = 3000;
const MOVING = ['GROUP_LOAD_IN_PROGRESS', 'GROUP_COORDINATOR_NOT_AVAILABLE', 'NOT_COORDINATOR_FOR_GROUP'];

/** The broker that runs a group, wherever it moves. */
export class Coordinator {
  readonly groupId: string;
  private readonly cluster: Cluster;
  private address: Address | undefined;
  private link: Link | undefined;

  constructor(cluster: Cluster, groupId: string) {
    this.cluster = cluster;
    this.groupId = groupId;
  }

  /** Gives up at once when no broker at all answers. */
  async ask<Result>(request: (link: Link) => Promise<Result>, patienceMs = PATIENCE_MS): Promise<Result> {
    const mayPass = (error: unknown): boolean => {
      const isUnreachable = error instanceof BridgeError && error.code === 'KAFKA_UNREACHABLE';
      if (!isUnreachable && !MOVING.includes(errorName(error) ?? '')) return false;
      this.address = undefined;
      return !this.cluster.isDown;
    };
    try {
      return await this.cluster.persist(patienceMs, async () => request(await this.connect()), mayPass);
    } catch (cause) {
      if (!MOVING.includes(errorName(cause) ?? '')) throw cause;
      const problem = `Kafka has no coordinator for group "${this.groupId}" yet; if that lasts, check that offsets.topic.replication.factor is no more than the number of brokers`;
      throw new BridgeError('KAFKA_NO_COORDINATOR', problem, { retry: true, cause });
    }
  }

  /** Ends a request that the broker is holding, and with it any wait behind it. */
  hangUp(): void {
    this.link?.close(new BridgeError('KAFKA_HUNG_UP', 'The request was given up', { retry: true }));
  }

  async committed(logs: readonly LogId[]): Promise<(Commit | undefined)[]> {
    if (logs.length === 0) return [];
    const request = { groupId: this.groupId, topics: byTopic(logs) };
    const { responses } = await this.ask((link) => link.send('OffsetFetch', request));
    return inOrderOf(logs, responses).map(({ offset, metadata }) =>
      Number(offset) < 0 ? undefined : { next: Number(offset), note: metadata ?? '' },
    );
  }

  private async connect(): Promise<Link> {
    if (!this.address) {
      const broker = await this.cluster.anyBroker();
      this.address = (await broker.send('GroupCoordinator', { groupId: this.groupId })).coordinator;
    }
    this.link = this.cluster.link(this.address, 'group');
    return this.link;
  }
}
