// JSON text for binary formats: the decoder reads the whole value into cells, and those are spelt out.
import type { Frame } from '../../core/cells.ts';
import { Kind, Projection, type Slot } from '../../core/slots.ts';
import { numberTooLong } from '../limits.ts';
import { jsonText, plainValue } from '../values.ts';
import type { ByteCursor } from './cursor.ts';

/** Wants every member and element, at every depth. It is its own child. */
export const EVERYTHING: Projection = new Projection();
EVERYTHING.each = EVERYTHING;
EVERYTHING.eachMember = true;
EVERYTHING.name();

/** Turns `everything`, the latest frame, into the text of a slot of `frame`, and drops it. */
export function setJsonText(cursor: ByteCursor, everything: Frame, frame: Frame, jsonSlot: number): void {
  const { cells } = cursor;
  const value = plainValue(cells, everything, EVERYTHING, (slot) => checkSize(slot, cursor));
  cells.release(everything);
  if (value !== null && value !== undefined) cells.setText(frame + jsonSlot, jsonText(value, cursor.limits));
}

function checkSize({ kind, start, end, logicalType }: Slot, { budget, limits }: ByteCursor): undefined {
  const bytes = kind === Kind.Text || kind === Kind.Bytes ? end - start : 0;
  const scale = logicalType?.is === 'decimal' ? logicalType.scale : 0;
  if (logicalType && Math.max(bytes * Math.log10(256), scale) > limits.numberLength)
    throw numberTooLong(limits);
  budget.addText(Math.max(bytes, scale));
}
