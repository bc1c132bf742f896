import { BridgeError } from '../core/errors.ts';
import type { ServerLife } from '../deephaven/attach/server-life.ts';

/** Longer than the time between two confirmations, and shorter than a server takes to start. */
const TRUSTED_MS = 1500;

/** Tells other replicas which server this one writes to, and until when that server surely lived. */
export function badgeOf(server: ServerLife, confirmedAt: number): string {
  return `${server.id} ${Math.min(Date.now(), confirmedAt + TRUSTED_MS)}`;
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
