import type { Limits } from '../../core/limits.ts';
import { Slot } from '../../core/slots.ts';
import type { Column } from '../../table/columns.ts';
import type { ColumnOptions } from '../options.ts';
import type { Selection } from './selection.ts';
import { isScalar } from './spelling.ts';

/**
 * Why a value is refused, as a phrase that follows "which", or undefined if it is not.
 * Problems are returned and not thrown, since one throw costs as much as mapping ten messages.
 */
export type ConversionProblem = string | undefined;

/** The one conversion to a type. */
export interface Converter<Target extends Column = Column> {
  /** The slot is neither absent nor null. After a problem, the column may hold half a list. */
  append(slot: Slot, column: Target): ConversionProblem;
  /**
   * Appends the selected values from index `from` on, as long as they are of the common kinds and fit.
   * Gives the index of the first that it left for `append`, or the selection's count.
   */
  appendMany?(selection: Selection, from: number, column: Target): number;
}

/** What a column's converters need to know, at every depth of its type. */
export interface ConversionSettings extends Pick<ColumnOptions, 'format' | 'zone' | 'scale' | 'null_if'> {
  readonly isKey: boolean;
  /** The message comes from Kafka Connect or Debezium, whose conventions then apply. */
  readonly fromConnect: boolean;
  readonly limits: Limits;
}

const loaded: Slot = new Slot();

/** An `appendMany` for a type whose conversion takes long enough to be worth a call for each value. */
export function appendScalars<Target extends Column>(
  converter: Converter<Target>,
  selection: Selection,
  from: number,
  column: Target,
): number {
  const { frames, slot, count, cells } = selection;
  for (let index = from; index < count; index++) {
    const value = cells.load(frames[index] + slot, loaded);
    if (selection.givesNull(value.kind)) column.appendNull();
    else if (!isScalar(value) || converter.append(value, column) !== undefined) return index;
  }
  return count;
}
