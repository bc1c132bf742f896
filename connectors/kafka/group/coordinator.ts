import { BridgeError, type Commit, type LogId } from '../../../src/plugin.ts';
import type { Cluster } from '../client/cluster.ts';
import { errorName } from '../client/kafkajs.ts';
import type { Link } from '../client/link.ts';
import { inOrderOf } from '../client/offsets.ts';
import { byTopic } from '../client/wire.ts';
import type { BrokerAddress } from '../options.ts';

const RETRY_MS = 3000;
const MOVING = ['GROUP_LOAD_IN_PROGRESS', 'GROUP_COORDINATOR_NOT_AVAILABLE', 'NOT_COORDINATOR_FOR_GROUP'];

function mayHaveMoved(error: unknown): boolean {
  return (
    (error instanceof BridgeError && error.code === 'KAFKA_UNREACHABLE') ||
    MOVING.includes(errorName(error) ?? '')
  );
}

/** The broker that runs a group, wherever it moves. */
export class Coordinator {
  private address: BrokerAddress | undefined;
  private link: Link | undefined;

  constructor(
    readonly cluster: Cluster,
    readonly groupId: string,
  ) {}

  /** Gives up at once when no broker at all answers. */
  async ask<Result>(request: (link: Link) => Promise<Result>, retryMs = RETRY_MS): Promise<Result> {
    const attempt = async (): Promise<Result> => {
      try {
        return await request(await this.connect());
      } catch (error) {
        if (mayHaveMoved(error)) this.address = undefined;
        throw error;
      }
    };
    try {
      return await this.cluster.retry(attempt, retryMs, (error) => {
        if (!mayHaveMoved(error) || this.cluster.isDown) throw error;
      });
    } catch (cause) {
      if (!MOVING.includes(errorName(cause) ?? '')) throw cause;
      const problem = `Kafka has no coordinator for group "${this.groupId}" yet; if that lasts, check that offsets.topic.replication.factor is no more than the number of brokers`;
      throw new BridgeError('KAFKA_NO_COORDINATOR', problem, { retry: true, cause });
    }
  }

  /** Closes the connection, since a request that the broker holds would block all later ones. */
  disconnect(): void {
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
