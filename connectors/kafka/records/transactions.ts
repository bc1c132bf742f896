import type { Position } from '../../../src/plugin.ts';

export interface AbortedTransaction {
  readonly producerId: number;
  readonly firstOffset: Position;
}

/** Follows which producers are inside an aborted transaction, as the batches of one fetch go by in order. */
export class AbortedProducers {
  private readonly ahead: AbortedTransaction[];
  private readonly inside = new Set<number>();

  constructor(transactions: readonly AbortedTransaction[]) {
    this.ahead = transactions.toSorted((a, b) => b.firstOffset - a.firstOffset);
  }

  /** Call for every transactional batch, markers included. */
  isAborted(producerId: number, offsetAfter: Position, isMarker: boolean): boolean {
    const { ahead, inside } = this;
    while (ahead.length > 0 && ahead[ahead.length - 1].firstOffset < offsetAfter) {
      inside.add(ahead[ahead.length - 1].producerId);
      ahead.pop();
    }
    // A producer has one transaction open at a time, so its next marker is that transaction's.
    return isMarker ? inside.delete(producerId) : inside.has(producerId);
  }
}
