// A group's members must fill the same tables, and a table must get a topic from one group. Otherwise each gets a part.
import { BridgeError } from '../core/errors.ts';
import type { CheckpointSet } from './checkpoints.ts';
import type { CheckpointOf } from './records.ts';
import type { ServerEpoch } from './server-epoch.ts';
import type { TableHandle } from './table-handle.ts';

/** What a member of a consumer group tells the others. Times are in epoch milliseconds. */
export interface GroupMember {
  readonly server: string;
  /** Until when that server surely ran. */
  readonly seenAt: number;
  readonly startedAt: number;
  readonly tables: string;
  /** Since when that server has run. Version 1 did not tell. */
  readonly serverSince?: number;
}

export function formatMember({ server, seenAt, startedAt, tables, serverSince }: GroupMember): string {
  return [server, seenAt, startedAt, tables, serverSince ?? Number.NaN].join(' ');
}

function parseMember(text: string): GroupMember {
  const [server, seenAt, startedAt, tables = '', serverSince] = text.split(' ');
  return {
    server,
    seenAt: Number(seenAt),
    startedAt: Number(startedAt),
    tables,
    serverSince: Number(serverSince),
  };
}

export function requireSameTarget(self: GroupMember, server: ServerEpoch, peers: readonly string[]): void {
  const members = peers.map(parseMember);
  for (const peer of members) {
    // A later peer stops by itself if what a member on this server told the group shows it that both servers ran at once.
    const peerStops = members.some(
      ({ server: told, startedAt, seenAt }) =>
        told === server.epoch && startedAt < peer.startedAt && seenAt > (peer.serverSince ?? Number.NaN),
    );
    // Another server counts only if it ran beside ours. Otherwise it was ours before a restart.
    if (peer.server !== server.epoch && peer.seenAt > server.since && !peerStops) {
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

/**
 * The first group that copies a topic into a table keeps it, for as long as the table's epoch lasts.
 * A table that compares or merges rows takes no other group at all, whose rows this one would not know.
 * Gives the claims that this group has yet to record, and throws if another group has come first.
 */
export function missingClaims(
  { epoch, header }: TableHandle,
  { group, topics, singleReader }: { group: string; topics: ReadonlySet<string>; singleReader: boolean },
  found: CheckpointSet,
): CheckpointOf<'reader'>[] {
  const readers = found.of('reader', epoch).filter(({ topic }) => singleReader || topics.has(topic));
  const rival = readers.find((reader) => reader.group !== group);
  if (rival) {
    const message = `the group ${rival.group} already copies ${rival.topic} into the table ${header.name}; use that group or another table, or run dh-bridge reset to hand the table to this group`;
    throw new BridgeError('TABLE_IN_USE', message, { retry: false });
  }
  return [...topics]
    .filter((topic) => !readers.some((reader) => reader.topic === topic))
    .map((topic) => ({ kind: 'reader', epoch, topic, group }));
}
