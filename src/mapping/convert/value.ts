import { Kind, type Slot } from '../../core/slots.ts';
import type { Column } from '../../table/columns.ts';
import type { LiteralSet } from '../literals.ts';
import type { SlotRef } from '../scope.ts';
import type { ConversionProblem, Converter } from './converter.ts';

/** A path's cell, with the conversion to a column's type. */
export class Value {
  /** Bound once, since finding the method among so many classes would cost more than most conversions. */
  readonly convert: Converter['append'];
  readonly appendMany: Converter['appendMany'];

  constructor(
    readonly ref: SlotRef,
    converter: Converter,
    readonly nullIf: LiteralSet | undefined,
  ) {
    this.convert = converter.append.bind(converter);
    this.appendMany = converter.appendMany?.bind(converter);
  }

  isNull(slot: Slot): boolean {
    return slot.kind <= Kind.Null || this.nullIf?.has(slot) === true;
  }

  appendTo(column: Column): ConversionProblem {
    const slot = this.ref.load();
    if (!this.isNull(slot)) return this.convert(slot, column);
    column.appendNull();
    return undefined;
  }
}
