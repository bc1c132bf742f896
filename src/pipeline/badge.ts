import { BridgeError } from '../core/errors.ts';

/** One life of one Deephaven server. */
export interface ServerLife {
  readonly id: string;
  readonly since: number;
}

/** Tells other replicas which server this one writes to at this moment. */
export function badgeOf(server: ServerLife | undefined): string {
  return server ? `${server.id} ${Date.now()}` : '';
}

/** A peer's other server counts only if it was alive during the life of ours. Otherwise it was ours before a restart. */
export function requireSameServer(server: ServerLife, peers: readonly string[]): void {
  const isStranger = (badge: string): boolean => {
    const [id, seenAt] = badge.split(' ');
    return id !== server.id && Number(seenAt) > server.since;
  };
  if (!peers.some(isStranger)) return;
  throw new BridgeError(
    'GROUP_SPLIT',
    'another member of this consumer group writes to a different Deephaven server, so each server would get only a part of the messages; give each server a group of its own',
    { retry: false },
  );
}
