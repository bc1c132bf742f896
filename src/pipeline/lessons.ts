import { BadMessage } from '../core/errors.ts';
import type { Refusal } from '../deephaven/errors.ts';
import type { Changes } from '../table/batch.ts';
import type { Load } from './load.ts';

/** Thrown when a write certainly changed nothing, and its messages must be mapped again in the light of a lesson. */
export class StartOver {}

/** What failed writes have taught about the messages that are not yet acknowledged. */
export class Lessons {
  /** By position. */
  readonly refused: Map<string, BadMessage> = new Map();
  /** A load takes at most this many messages. */
  messageLimit: number = Number.POSITIVE_INFINITY;
  /** A message has asked to keep a value, so the table's rows must be remembered. */
  keepsValues: boolean = false;

  learnFrom(refusal: Refusal, load: Load, changes: Changes): void {
    const blame = (row: number, reason: string, column?: string): void => {
      const bad = new BadMessage(`Deephaven refused it: ${reason}`, column);
      this.refused.set(load.originOf(changes.rawRowOf(row)), bad);
    };
    for (const { row, reason, column } of refusal.rows) blame(row, reason, column);
    if (refusal.rows.length > 0) return;
    // The server names no row when too many are bad.
    if (load.mapped === 1) blame(0, refusal.message);
    else this.shrink(load);
  }

  shrink(load: Load, fraction: number = 1 / 2): void {
    this.messageLimit = Math.max(1, Math.floor(load.messages * fraction));
  }

  noteSuccess(load: Load): void {
    if (this.refused.size > 0) for (const { position } of load.letters) this.refused.delete(position);
    if (load.messages >= this.messageLimit && load.letters.length === 0) this.messageLimit *= 2;
  }
}
