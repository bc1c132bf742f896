import { BadMessage } from '../core/errors.ts';
import { Kind } from '../core/slots.ts';
import type { Batch } from '../table/batch.ts';
import { ScalarColumn } from '../table/columns.ts';
import { Operation } from '../table/keyed/row-ops.ts';
import { ABSENT_CELL, NULL_CELL, OTHER_CELL, Selection } from './convert/selection.ts';
import type { Value } from './convert/value.ts';
import type { KeyHeader } from './envelopes/debezium-key-header.ts';
import type { MappedField } from './field.ts';
import { type ReadStage, stageOf } from './path-resolver.ts';
import { RowAction, type RowPlan, RowWord } from './row-plan.ts';
import type { RowSlice, ScopeFrames } from './row-slice.ts';

/** Hears of the rows whose values are refused. */
export interface RowFailures {
  /** False once an earlier value has refused the row's message. */
  matters(row: number): boolean;
  refuse(row: number, refusal: BadMessage): void;
}

/**
 * Fills one column from a slice of rows. The converter's loop takes the common values, and each row at which it stops
 * goes through the field's rules and the exact conversion.
 */
export class ColumnWriter {
  private readonly plan: RowPlan;
  /** The first path's value, unless `null_if` has to see each one. */
  private readonly value: Value | undefined;
  private readonly scope: ScopeFrames | undefined;
  private readonly stage: number;
  private readonly activeWord: number | undefined;
  private readonly selection: Selection;
  /** Whether a value that is present needs only to be converted. */
  private readonly isDirect: boolean;
  private readonly marksKept: boolean;

  constructor(
    private readonly field: MappedField,
    private readonly slice: RowSlice,
    private readonly failures: RowFailures,
    private readonly keyHeader: KeyHeader | undefined,
  ) {
    const { plan } = slice;
    const first = field.values.at(0);
    this.plan = plan;
    this.value = first?.nullIf === undefined && first?.ref.cells === field.cells ? first : undefined;
    this.scope = this.value && slice.scopes[plan.scopes.indexOf(this.value.ref.scope)];
    this.stage = first ? stageOf(field.paths[0]) : 0;
    this.activeWord = field.when && plan.activeWord(field);
    this.isDirect = !field.when && !field.mayBePlaceholder;
    const absentIsNull = field.need === undefined && field.values.length === 1 && !field.fallback;
    this.selection = new Selection(field.cells, field.need === undefined, absentIsNull);
    this.marksKept = absentIsNull && field.keepsAbsent;
  }

  /** After a refusal the column may be out of step with the others, until the batch is truncated. */
  write(batch: Batch): void {
    const { slice, value, scope, selection } = this;
    const { first, count } = slice;
    if (count > 1 && this.isRun() && this.writeRun(batch)) return;
    const appendMany = value?.appendMany;
    if (value === undefined || scope === undefined || appendMany === undefined) {
      for (let row = first; row < first + count; row++) this.writeRow(row, batch);
      return;
    }
    if (this.isDirect && slice.hasOnlyUpserts && scope.hasOneLayout)
      selection.set(scope.frames, value.ref.slotIndexes[scope.layout], count);
    else this.gather(value, scope);
    const column = batch.columns[this.field.index];
    const start = column.length;
    for (
      let index = appendMany(selection, 0, column);
      index < count;
      index = appendMany(selection, index + 1, column)
    )
      this.writeRow(first + index, batch);
    if (this.marksKept) this.markKept(batch, start);
  }

  /** Whether all rows have the same value, as with a `const`, or the topic of a Kafka partition. */
  private isRun(): boolean {
    const { slice, value, scope } = this;
    if (!this.isDirect || !slice.hasOnlyUpserts) return false;
    if (value === undefined || scope === undefined) return this.field.values.length === 0;
    const cell = scope.frames[0] + value.ref.slotIndexes[scope.layout];
    return scope.hasOneFrame && scope.hasOneLayout && value.ref.cells.kindOf(cell) > Kind.Null;
  }

  /** False if it appended nothing. A value that is refused is then refused for each row. */
  private writeRun(batch: Batch): boolean {
    const column = batch.columns[this.field.index];
    if (!(column instanceof ScalarColumn)) return false;
    const start = column.length;
    this.writeRow(this.slice.first, batch);
    if (column.length === start) return false;
    column.repeatLast(this.slice.count - 1);
    return true;
  }

  /** Selects each row's own cell, or one that stands for what the row gives in this column. */
  private gather({ ref }: Value, { frames, word }: ScopeFrames): void {
    const { field, activeWord } = this;
    const { words, width } = this.plan;
    const { first, count, gathered } = this.slice;
    const { slotIndexes } = ref;
    for (let index = 0, at = first * width; index < count; index++, at += width) {
      const action = words[at + RowWord.Action];
      let cell = frames[index] + slotIndexes[words[at + word + 1]];
      if (action > RowAction.DeleteOfOldRow) cell = OTHER_CELL;
      else if (action !== RowAction.Upsert) cell = this.cellOfDelete(cell, words[at + RowWord.Stage]);
      else if (activeWord !== undefined && words[at + activeWord] === 0) cell = ABSENT_CELL;
      else if (field.mayBePlaceholder && field.mayHoldPlaceholder(cell)) cell = OTHER_CELL;
      gathered[index] = cell;
    }
    this.selection.set(gathered, 0, count);
  }

  private cellOfDelete(own: number, stage: number): number {
    const { isKey, isVersion } = this.field;
    if (isKey) return stage >= this.stage ? own : OTHER_CELL;
    return isVersion ? OTHER_CELL : NULL_CELL;
  }

  /** The loop has appended null for each absent value, where a merge keeps the key's earlier one. */
  private markKept(batch: Batch, start: number): void {
    const { frames, slot, count, cells } = this.selection;
    for (let index = 0; index < count; index++)
      if (cells.kinds[frames[index] + slot] === Kind.Absent) batch.markKept(start + index, this.field.index);
  }

  private writeRow(row: number, batch: Batch): void {
    if (!this.failures.matters(row)) return;
    try {
      const refusal = this.append(row, batch);
      if (refusal !== undefined) this.failures.refuse(row, refusal);
    } catch (error) {
      if (!(error instanceof BadMessage)) throw error;
      this.failures.refuse(row, error);
    }
  }

  private append(row: number, batch: Batch): BadMessage | undefined {
    const { plan, field, value, scope } = this;
    const action = plan.get(row, RowWord.Action);
    if (action === RowAction.Upsert && this.isDirect && value !== undefined && scope !== undefined) {
      value.ref.scope.bind(plan.get(row, scope.word), plan.get(row, scope.word + 1));
      const slot = value.ref.load();
      if (slot.kind > Kind.Null) {
        const problem = value.convert(slot, batch.columns[field.index]);
        return problem === undefined ? undefined : field.refuse(value, problem);
      }
    }
    plan.restore(row);
    if (this.activeWord !== undefined) field.isActive = plan.get(row, this.activeWord) === 1;
    const stage = plan.get(row, RowWord.Stage) as ReadStage;
    switch (action) {
      case RowAction.Upsert:
        return field.write(batch);
      case RowAction.Delete:
      case RowAction.DeleteOfOldRow:
        return field.writeInDelete(batch, stage, action === RowAction.Delete);
      case RowAction.Clear:
        return field.writeInClear(batch);
      case RowAction.Replace:
      case RowAction.ReplaceOldRow:
        return field.writeInScope(batch, Operation.Replace, action === RowAction.Replace);
      case RowAction.Truncate:
        return field.writeInScope(batch, Operation.Truncate, false);
      default:
        return field.writeInOtherKey(
          batch,
          action === RowAction.OtherKeyInHeader ? this.keyHeader : undefined,
        );
    }
  }
}
