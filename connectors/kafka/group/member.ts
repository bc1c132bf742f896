import { BridgeError } from '../../../src/plugin.ts';
import { explainRefusal } from '../client/diagnosis.ts';
import { errorName, errorOfCode } from '../client/kafkajs.ts';
import {
  assignPartitions,
  decodeAssignment,
  decodeSubscription,
  encodeAssignment,
  encodeSubscription,
  type MemberSubscription,
  PROTOCOL,
} from './assignor.ts';
import type { Coordinator } from './coordinator.ts';
import { Generation } from './generation.ts';

/** How long the group waits for a member that is alive but has not joined again. */
const REBALANCE_TIMEOUT_MS = 30_000;
const JOIN_AGAIN = ['MEMBER_ID_REQUIRED', 'UNKNOWN_MEMBER_ID', 'REBALANCE_IN_PROGRESS', 'ILLEGAL_GENERATION'];

/** This process in the group. It keeps its id across connections, or the group would wait for the old id to expire. */
export class GroupMembership {
  private id = '';
  private ownedIn: number | undefined;

  constructor(private readonly sessionTimeoutMs: number) {}

  async join(
    coordinator: Coordinator,
    subscribe: () => MemberSubscription,
    signal: AbortSignal,
  ): Promise<Generation> {
    for (;;) {
      try {
        return await this.tryToJoin(coordinator, { ...subscribe(), ownedIn: this.ownedIn }, signal);
      } catch (cause) {
        const name = errorName(cause) ?? '';
        if (name === 'UNKNOWN_MEMBER_ID') this.id = '';
        if (name === 'INCONSISTENT_GROUP_PROTOCOL') {
          const problem = `Another kind of consumer is active in Kafka group "${coordinator.groupId}"; stop it, or give source.group a name of its own`;
          throw new BridgeError('KAFKA_GROUP_IN_USE', problem, { retry: true, cause });
        }
        if (!JOIN_AGAIN.includes(name)) throw cause;
      }
    }
  }

  /** Lets the others take over at once. Failing that, they do when the session has run out. */
  async leave(coordinator: Coordinator): Promise<void> {
    const memberId = this.id;
    if (!memberId) return;
    coordinator.disconnect();
    await coordinator.ask((link) => link.send('LeaveGroup', { groupId: coordinator.groupId, memberId }), 0);
    this.id = '';
  }

  private async tryToJoin(
    coordinator: Coordinator,
    subscription: MemberSubscription,
    signal: AbortSignal,
  ): Promise<Generation> {
    const { groupId } = coordinator;
    const waitMs = Math.max(REBALANCE_TIMEOUT_MS, this.sessionTimeoutMs);
    const { generationId, memberId, members } = await coordinator.ask(async (link) => {
      signal.throwIfAborted();
      const joined = await link.send(
        'JoinGroup',
        {
          groupId,
          memberId: this.id,
          sessionTimeout: this.sessionTimeoutMs,
          rebalanceTimeout: REBALANCE_TIMEOUT_MS,
          protocolType: 'consumer',
          groupProtocols: [{ name: PROTOCOL, metadata: encodeSubscription(subscription) }],
        },
        { unchecked: true, waitMs },
      );
      this.id = joined.memberId || this.id;
      if (joined.errorCode !== 0) throw explainRefusal(errorOfCode(joined.errorCode));
      return joined;
    });
    // The same order each time moves fewer partitions.
    members.sort((a, b) => a.memberId.localeCompare(b.memberId));
    const groupAssignment = assignPartitions(
      members.map(({ memberMetadata }) => decodeSubscription(memberMetadata)),
    ).map((assignment, index) => ({
      memberId: members[index].memberId,
      memberAssignment: encodeAssignment(assignment),
    }));
    const syncSentAt = performance.now();
    const { memberAssignment } = await coordinator.ask((link) =>
      link.send('SyncGroup', { groupId, generationId, memberId, groupAssignment }, { waitMs }),
    );
    signal.throwIfAborted();
    const group = { groupId, memberId, groupGenerationId: generationId };
    const assignment = decodeAssignment(memberAssignment);
    this.ownedIn = assignment.logs.length > 0 ? generationId : undefined;
    return new Generation(coordinator, group, assignment, this.sessionTimeoutMs, syncSentAt);
  }
}
