import { BadMessage } from '../core/errors.ts';
import type { Refusal, RefusedRow } from '../deephaven/errors.ts';
import type { Changes } from '../table/batch.ts';
import type { Load } from './load.ts';

/** Thrown when a write certainly changed nothing, and its messages must be mapped again in the light of a lesson. */
export class StartOver {}

/** Thrown for a cancelled write that will now be tried smaller. Its fate is unknown, but it is no outage. */
export class Narrowed {}

/** With many more bad rows than this, the server's answer overflows and it breaks the call off instead. */
const LISTABLE_ROWS = 100;
/** A server that stops also breaks a call off, but not this often in a row at the same message. */
const CANCELLATIONS_TO_BLAME = 4;

/** What failed writes have taught about the messages that are not yet acknowledged. */
export class Lessons {
  /** By position. */
  readonly refused: Map<string, BadMessage> = new Map();
  /** A load takes at most this many messages. */
  messageLimit: number = Number.POSITIVE_INFINITY;
  /** A message has asked to keep a value, so the table's rows must be remembered. */
  keepsValues: boolean = false;
  private cancellations: number = 0;

  learnFromRefusal(refusal: Refusal, load: Load, changes: Changes): void {
    // A merged row has values from several messages, so its last need not be the bad one.
    const isNamed = refusal.rows.length > 0 && !load.batch.keepsValues;
    // A keyed load shows one bad row for each key at a time, so further rounds should be cheap.
    const isRepeat = load.letters.some(({ position }) => this.refused.has(position));
    if (load.mapped === 1) {
      this.blame(load, 0, refusal.rows[0] ?? { reason: refusal.message });
      return;
    }
    for (const refused of isNamed ? refusal.rows : [])
      this.blame(load, changes.rawRowOf(refused.row), refused);
    if (!isNamed || isRepeat) this.shrinkToListable(load, changes);
  }

  /** False if the write was too small to have overflowed the answer, so that something else cancelled it. */
  learnFromCancellation(load: Load, changes: Changes): boolean {
    if (changes.adds.length <= LISTABLE_ROWS) return false;
    if (load.mapped === 1 && ++this.cancellations >= CANCELLATIONS_TO_BLAME) {
      this.blame(load, 0, { reason: 'more of its rows are invalid than the server can list' });
    }
    this.shrinkToListable(load, changes);
    return true;
  }

  shrink(load: Load, fraction: number): void {
    this.messageLimit = Math.max(1, Math.floor(load.messages * fraction));
  }

  noteSuccess(load: Load): void {
    this.cancellations = 0;
    const refusedBefore = this.refused.size;
    if (refusedBefore > 0) for (const { position } of load.letters) this.refused.delete(position);
    if (load.messages >= this.messageLimit && this.refused.size === refusedBefore) this.messageLimit *= 2;
  }

  private blame(load: Load, row: number, { reason, column }: Omit<RefusedRow, 'row'>): void {
    this.refused.set(load.originOf(row), new BadMessage(`Deephaven refused it: ${reason}`, column));
  }

  private shrinkToListable(load: Load, { adds }: Changes): void {
    this.shrink(load, Math.min(1 / 2, LISTABLE_ROWS / adds.length));
  }
}
