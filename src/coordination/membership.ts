// A group's members must fill the same tables, and a table must get a topic from one group. Otherwise each gets a part.
import { BridgeError } from '../core/errors.ts';
import { withLease } from './lease.ts';
import type { ServerEpoch } from './server-epoch.ts';
import type { TableHandle } from './table-handle.ts';

/** What a member of a consumer group tells the others. Times are in epoch milliseconds. */
export interface GroupMember {
  readonly server: string;
  /** Until when that server surely ran. */
  readonly seenAt: number;
  readonly startedAt: number;
  readonly tables: string;
}

export function formatMember({ server, seenAt, startedAt, tables }: GroupMember): string {
  return [server, seenAt, startedAt, tables].join(' ');
}

function parseMember(text: string): GroupMember {
  const [server, seenAt, startedAt, tables = ''] = text.split(' ');
  return { server, seenAt: Number(seenAt), startedAt: Number(startedAt), tables };
}

export function requireSameTarget(self: GroupMember, server: ServerEpoch, peers: readonly string[]): void {
  for (const peer of peers.map(parseMember)) {
    // Another server counts only if it ran beside ours. Otherwise it was ours before a restart.
    if (peer.server !== server.epoch && peer.seenAt > server.since) {
      const message =
        'another member of this consumer group writes to a different Deephaven server, so each server would get only a part of the messages; give each server a group of its own';
      throw new BridgeError('GROUP_SPLIT', message, { retry: false });
    }
    const cameFirst =
      peer.startedAt === self.startedAt ? peer.tables < self.tables : peer.startedAt < self.startedAt;
    if (peer.tables && peer.tables !== self.tables && cameFirst) {
      const message = `another member of this consumer group fills the table ${peer.tables}, so each table would get only a part of the messages; give this pipeline a source.group of its own`;
      throw new BridgeError('GROUP_SPLIT', message, { retry: false });
    }
  }
}

/** The first group that copies a topic into a table keeps it, for as long as the table's epoch lasts. */
export async function requireSoleReader(
  table: TableHandle,
  group: string,
  topics: ReadonlySet<string>,
  signal: AbortSignal,
): Promise<void> {
  const { checkpoints, epoch, header } = table;
  const unclaimed = async (): Promise<string[]> => {
    const readers = (await checkpoints.read()).of('reader', epoch).filter(({ topic }) => topics.has(topic));
    const rival = readers.find((reader) => reader.group !== group);
    if (!rival) return [...topics].filter((topic) => !readers.some((reader) => reader.topic === topic));
    const message = `the group ${rival.group} already copies ${rival.topic} into the table ${header.name}; use that group or another table, or run dh-bridge reset to hand the table to this group`;
    throw new BridgeError('TABLE_IN_USE', message, { retry: false });
  };
  await withLease(
    table.client,
    table.clock,
    `${header.name}/readers`,
    {
      find: async () => (await unclaimed()).length === 0 || undefined,
      async make(lease): Promise<true> {
        const readers = (await unclaimed()).map(
          (topic) => ({ kind: 'reader', epoch, topic, group }) as const,
        );
        await Promise.all([lease.confirm(), table.check()]);
        await checkpoints.write(readers);
        await checkpoints.barrier();
        return true;
      },
    },
    signal,
  );
}
