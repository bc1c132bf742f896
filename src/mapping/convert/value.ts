import { Kind } from '../../core/slots.ts';
import type { Column } from '../../table/columns.ts';
import type { LiteralSet } from '../literals.ts';
import type { SlotRef } from '../scope.ts';
import type { Converter, Problem } from './converter.ts';

/** A place, read as a type. */
export class Value {
  readonly ref: SlotRef;
  /** Bound once, since finding the method among so many classes would cost more than most conversions. */
  readonly convert: Converter['append'];
  private readonly nullIf: LiteralSet | undefined;

  constructor(ref: SlotRef, converter: Converter, nullIf: LiteralSet | undefined) {
    this.ref = ref;
    this.convert = converter.append.bind(converter);
    this.nullIf = nullIf;
  }

  isNull(): boolean {
    const slot = this.ref.slot;
    return slot.kind <= Kind.Null || this.nullIf?.has(slot) === true;
  }

  appendTo(column: Column): Problem {
    if (!this.isNull()) return this.convert(this.ref.slot, column);
    column.appendNull();
    return undefined;
  }
}
