// Finds the messages that a validating table refuses. It refuses a whole write, and names about a hundred rows at most.
import { BadMessage } from '../core/errors.ts';
import type { Refusal, RefusedRow } from '../deephaven/errors.ts';
import type { Batch, Changes } from '../table/batch.ts';
import { keyColumns } from '../table/keyed/key-columns.ts';
import { Rows } from '../table/rows.ts';
import type { PendingBatch } from './pending-batch.ts';

/** With many more bad rows than this, the server's answer overflows and it breaks the call off instead. */
const LISTABLE_ROWS = 100;
/** A server that stops also breaks a call off, but not this often in a row at the same message. */
const CANCELLATIONS_TO_BLAME = 4;

/** What failed writes have shown about the messages that are not yet settled. */
export class Refusals {
  readonly byPosition: Map<string, BadMessage> = new Map();
  /** A batch takes at most this many messages. */
  messageLimit: number = Number.POSITIVE_INFINITY;
  private cancellations: number = 0;

  /** `tryAdd` sends further rows to the table, and gives its refusal. */
  async noteRefusal(
    refusal: Refusal,
    batch: PendingBatch,
    changes: Changes,
    tryAdd: (rows: Rows) => Promise<Refusal | undefined>,
  ): Promise<void> {
    const { rows } = batch;
    if (batch.mapped === 1) return this.blame(batch, 0, refusal.rows[0] ?? { reason: refusal.message });
    const isFolded = rows.keepsValues || changes.adds.length + changes.deletes.length < rows.length;
    const fitsProbe = rows.length + changes.adds.length <= LISTABLE_ROWS;
    if (isFolded && fitsProbe && (await this.probe(batch, changes, tryAdd))) return;
    // A merged row has values from several messages, so its last need not be the bad one.
    const named = rows.keepsValues ? [] : refusal.rows;
    // Folding shows one bad row of each key at a time, so a batch that fails again is made small enough to probe.
    const isRepeat = batch.letters.some(({ position }) => this.byPosition.has(position));
    for (const refused of named) this.blame(batch, changes.rawRowOf(refused.row), refused);
    if (named.length === 0 || isRepeat) this.shrinkToListable(batch, changes);
  }

  /** False if the write was too small to have overflowed the answer, so that something else cancelled it. */
  noteCancellation(batch: PendingBatch, changes: Changes): boolean {
    if (changes.adds.length <= LISTABLE_ROWS) return false;
    if (batch.mapped === 1 && ++this.cancellations >= CANCELLATIONS_TO_BLAME)
      this.blame(batch, 0, { reason: 'more of its rows are invalid than the server can list' });
    this.shrinkToListable(batch, changes);
    return true;
  }

  noteSuccess(batch: PendingBatch): void {
    this.cancellations = 0;
    const before = this.byPosition.size;
    if (before > 0) for (const { position } of batch.letters) this.byPosition.delete(position);
    if (batch.messages >= this.messageLimit && this.byPosition.size === before) this.messageLimit *= 2;
  }

  /** As `shrink`, but it never raises the limit. */
  cap(batch: PendingBatch, fraction: number): void {
    if (batch.messages * fraction < this.messageLimit) this.shrink(batch, fraction);
  }

  shrink(batch: PendingBatch, fraction: number): void {
    this.messageLimit = Math.max(1, Math.floor(batch.messages * fraction));
  }

  /**
   * Has the table judge a keyed batch's rows as they were before folding. The rows that it has just refused follow
   * them, so that it refuses this write too or, if it has changed its mind, ends with those. False if that names no message.
   */
  private async probe(
    batch: PendingBatch,
    { adds }: Changes,
    tryAdd: (rows: Rows) => Promise<Refusal | undefined>,
  ): Promise<boolean> {
    const { rows } = batch;
    const probed = rowsWithKeysOf(adds, rows);
    const probe = new Rows(adds.headers);
    probe.appendRows(rows.rows, probed);
    probe.appendRange(adds);
    // The nulls in a delete, and those that stand for kept values, are no fault of the message.
    const isOwn = ({ row, column }: RefusedRow): boolean =>
      row < probed.length &&
      adds.headers.every(
        ({ name }, index) => (column ?? name) !== name || rows.setsValue(probed[row], index),
      );
    const named = (await tryAdd(probe))?.rows.filter(isOwn) ?? [];
    for (const refused of named) this.blame(batch, probed[refused.row], refused);
    return named.length > 0;
  }

  private blame(batch: PendingBatch, row: number, { reason, column }: Omit<RefusedRow, 'row'>): void {
    this.byPosition.set(batch.originOf(row), new BadMessage(`Deephaven refused it: ${reason}`, column));
  }

  private shrinkToListable(batch: PendingBatch, { adds }: Changes): void {
    this.shrink(batch, Math.min(1 / 2, LISTABLE_ROWS / adds.length));
  }
}

/** Compares each pair, since a probe has few rows. */
function rowsWithKeysOf(adds: Rows, { rows, header }: Batch): Int32Array {
  const [own, added] = [rows, adds].map((each) => keyColumns(each, header.keys));
  const indexesOf = ({ length }: Rows): Int32Array => Int32Array.from({ length }, (_, row) => row);
  const addedRows = indexesOf(adds);
  return indexesOf(rows).filter((row) =>
    addedRows.some((other) => own.every((column, key) => column.equals(row, added[key], other))),
  );
}
