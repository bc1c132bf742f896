// JSON text for binary formats: the decoder reads the whole value into slots, and those are spelt out.
import { type Frame, Frames, Kind, Projection, type Slot } from '../../core/slots.ts';
import { numberTooLong } from '../limits.ts';
import { jsonText, plainValue } from '../values.ts';
import type { ByteCursor } from './cursor.ts';

/** Wants every member and element, at every depth. It is its own child. */
export const EVERYTHING: Projection = new Projection();
EVERYTHING.each = EVERYTHING;
EVERYTHING.eachMember = true;
EVERYTHING.name();

export class JsonSlot {
  private readonly scratch: Frames = new Frames(EVERYTHING);

  constructor(private readonly index: number) {}

  /** An empty frame, to be filled as `EVERYTHING` wants. */
  begin(): Frame {
    this.scratch.reset();
    return this.scratch.add();
  }

  /** Puts the text of that frame into this slot of `frame`. */
  finish(cursor: ByteCursor, frame: Frame): void {
    const value = plainValue(this.scratch.at(0), EVERYTHING, (slot) => checkSize(slot, cursor));
    if (value === null || value === undefined) return;
    frame[this.index].setText(jsonText(value, cursor.limits));
  }
}

function checkSize({ kind, start, end, logicalType }: Slot, { budget, limits }: ByteCursor): undefined {
  const bytes = kind === Kind.Text || kind === Kind.Bytes ? end - start : 0;
  const scale = logicalType?.is === 'decimal' ? logicalType.scale : 0;
  if (logicalType && Math.max(bytes * Math.log10(256), scale) > limits.numberLength)
    throw numberTooLong(limits);
  budget.addText(Math.max(bytes, scale));
}
