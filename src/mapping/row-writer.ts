import { BadMessage } from '../core/errors.ts';
import type { Batch } from '../table/batch.ts';
import { Operation } from '../table/keyed/row-ops.ts';
import { ColumnWriter, type RowFailures } from './column-writer.ts';
import type { KeyHeader } from './envelopes/debezium-key-header.ts';
import type { ExpansionLimit } from './expansion-limit.ts';
import type { Explode } from './explode.ts';
import type { MappedField } from './field.ts';
import { CHUNK_MESSAGES, NOT_REPEATED, RowAction, type RowPlan, RowWord } from './row-plan.ts';
import { MOST_SLICE_ROWS, RowSlice } from './row-slice.ts';

/** If each row copied its whole chunk, a slice would take this much before its size is looked at. */
const MOST_SLICE_BYTES: number = 2 ** 27;
const AFTER_ALL_ROWS: number = 2 ** 30 - 1;

export function within(part: string, { reason, column }: BadMessage): BadMessage {
  return new BadMessage(`in ${part}, ${reason}`, column);
}

/** Appends a plan's rows to a batch, column by column, and leaves out each message that has a bad value. */
export class RowWriter implements RowFailures {
  /** By message of the chunk. */
  readonly refusals: (BadMessage | undefined)[] = Array.from({ length: CHUNK_MESSAGES });
  readonly rowCounts: Int32Array = new Int32Array(CHUNK_MESSAGES);
  /** The message of the value that was converted last outside a converter's loop. */
  lastMessage: number = 0;
  /** By message, the row that its refusal comes from. Of several, the first row's first column counts. */
  private readonly refusedRows: Int32Array = new Int32Array(CHUNK_MESSAGES).fill(AFTER_ALL_ROWS);
  private hasRefusals: boolean = false;
  private hasBadRows: boolean = false;
  private readonly slice: RowSlice;
  private readonly columns: readonly ColumnWriter[];

  constructor(
    private readonly plan: RowPlan,
    fields: readonly MappedField[],
    keyHeader: KeyHeader | undefined,
    private readonly explode: Explode | undefined,
    private readonly expansion: ExpansionLimit,
  ) {
    this.slice = new RowSlice(plan);
    this.columns = fields.map((field) => new ColumnWriter(field, this.slice, this, keyHeader));
  }

  beginChunk(): void {
    this.plan.clear();
    this.lastMessage = 0;
    if (this.hasRefusals) {
      this.refusals.fill(undefined);
      this.refusedRows.fill(AFTER_ALL_ROWS);
    }
    this.hasBadRows = this.hasRefusals = false;
  }

  /** The rows that come before a refusal are still converted, because one of them may hold an earlier one. */
  endMessage(message: number, rows: number, refusal: BadMessage | undefined): void {
    this.rowCounts[message] = refusal === undefined ? rows : 0;
    if (refusal === undefined) return;
    this.refusals[message] = refusal;
    this.hasRefusals = true;
    if (rows > 0) this.hasBadRows = true;
  }

  /** Few chunks have a bad value, so all rows are converted at once, and if need be the good ones again. */
  write(batch: Batch, chunkBytes: number): void {
    const { plan } = this;
    const start = batch.length;
    if (!plan.hasRepeats) this.convert(batch, 0, plan.length);
    else if (!this.convertWithinLimit(batch, chunkBytes)) this.refuseOversized(batch, start);
    while (this.hasBadRows) {
      this.hasBadRows = false;
      batch.truncate(start);
      plan.filter(
        (row) =>
          this.refusals[plan.get(row, RowWord.Message)] === undefined &&
          plan.get(row, RowWord.Action) !== RowAction.Nothing,
      );
      this.convert(batch, 0, plan.length);
    }
  }

  matters(row: number): boolean {
    this.lastMessage = this.plan.get(row, RowWord.Message);
    return row < this.refusedRows[this.lastMessage];
  }

  refuse(row: number, refusal: BadMessage): void {
    const { plan, explode } = this;
    const action = plan.get(row, RowWord.Action);
    const item = plan.get(row, RowWord.Item);
    this.hasBadRows = true;
    if (action >= RowAction.OtherKey) {
      const message = plan.get(row, RowWord.Message);
      if (action !== RowAction.Nothing && this.refusals[message] === undefined) this.rowCounts[message]--;
      plan.set(row, RowWord.Action, RowAction.Nothing);
    } else if (explode === undefined || item === NOT_REPEATED) {
      this.refuseMessage(row, refusal);
    } else {
      plan.restore(row);
      this.refuseMessage(row, within(explode.describe(plan.get(row, RowWord.Branch), item), refusal));
    }
  }

  private refuseMessage(row: number, refusal: BadMessage): void {
    const message = this.plan.get(row, RowWord.Message);
    const record = this.plan.get(row, RowWord.Record);
    this.refusals[message] = record === NOT_REPEATED ? refusal : within(`record ${record + 1}`, refusal);
    this.hasRefusals = true;
    this.refusedRows[message] = row;
    this.rowCounts[message] = 0;
  }

  private isRepeated(row: number): boolean {
    const { plan } = this;
    return plan.get(row, RowWord.Record) !== NOT_REPEATED || plan.get(row, RowWord.Item) !== NOT_REPEATED;
  }

  /** False as soon as the chunk's rows take more than one message's may. */
  private convertWithinLimit(batch: Batch, chunkBytes: number): boolean {
    const { length } = this.plan;
    const startBytes = batch.byteLength;
    const step = Math.min(Math.ceil(MOST_SLICE_BYTES / (chunkBytes + batch.rowBytes)), MOST_SLICE_ROWS);
    for (let first = 0; first < length; first += step) {
      this.convert(batch, first, Math.min(first + step, length));
      if (this.expansion.checkBytes(batch.byteLength - startBytes) !== undefined) return false;
    }
    return true;
  }

  /** Measures each message alone, a row at a time. */
  private refuseOversized(batch: Batch, start: number): void {
    const { plan } = this;
    let startBytes = 0;
    for (let row = 0; row < plan.length; row++) {
      if (row === 0 || plan.get(row, RowWord.Message) !== plan.get(row - 1, RowWord.Message)) {
        batch.truncate(start);
        startBytes = batch.byteLength;
      }
      if (!this.matters(row)) continue;
      this.convert(batch, row, row + 1);
      const excess = this.expansion.checkBytes(batch.byteLength - startBytes);
      if (excess !== undefined && this.isRepeated(row) && this.matters(row)) this.refuseMessage(row, excess);
    }
    this.hasBadRows = true;
  }

  private convert(batch: Batch, from: number, to: number): void {
    const { slice, columns } = this;
    for (let first = from; first < to; first += MOST_SLICE_ROWS) {
      slice.load(first, Math.min(to - first, MOST_SLICE_ROWS));
      for (let index = 0; index < columns.length; index++) columns[index].write(batch);
      if (slice.hasOnlyUpserts) batch.endRows(slice.count);
      else
        for (let row = first; row < first + slice.count; row++)
          endRow(batch, this.plan.get(row, RowWord.Action));
    }
  }
}

function endRow(batch: Batch, action: number): void {
  if (action === RowAction.Clear) batch.clearOnly();
  if (action === RowAction.Upsert || action === RowAction.Clear) batch.endRow();
  else if (action >= RowAction.OtherKey) batch.endOtherKey();
  else if (action === RowAction.Truncate) batch.endScope(Operation.Truncate);
  else if (action >= RowAction.Replace) batch.endScope(Operation.Replace);
  else batch.endDelete();
}
