import { Kind } from '../../core/slots.ts';
import type { Column } from '../../table/columns.ts';
import type { LiteralSet } from '../literals.ts';
import type { SlotRef } from '../scope.ts';
import type { ConversionProblem, Converter } from './converter.ts';

/** A path's slot, with the conversion to a column's type. */
export class Value {
  /** Bound once, since finding the method among so many classes would cost more than most conversions. */
  readonly convert: Converter['append'];

  constructor(
    readonly ref: SlotRef,
    converter: Converter,
    private readonly nullIf: LiteralSet | undefined,
  ) {
    this.convert = converter.append.bind(converter);
  }

  isNull(): boolean {
    const slot = this.ref.slot;
    return slot.kind <= Kind.Null || this.nullIf?.has(slot) === true;
  }

  appendTo(column: Column): ConversionProblem {
    if (!this.isNull()) return this.convert(this.ref.slot, column);
    column.appendNull();
    return undefined;
  }
}
