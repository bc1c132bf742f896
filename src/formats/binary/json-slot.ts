// JSON text for binary formats: the decoder reads the whole value into slots, and those are spelt out.
import { type Frame, Frames, Kind, Projection, type Slot } from '../../core/slots.ts';
import { numberTooLong } from '../limits.ts';
import { jsonText, TypedValue } from '../values.ts';
import type { Cursor } from './cursor.ts';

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
  finish(cursor: Cursor, frame: Frame): void {
    const value = plainValue(this.scratch.at(0), EVERYTHING, (slot) => checkSize(slot, cursor));
    if (value === null || value === undefined) return;
    frame[this.index].setText(jsonText(value, cursor.limits));
  }
}

function checkSize({ kind, start, end, logicalType }: Slot, { budget, limits }: Cursor): void {
  const bytes = kind === Kind.Text || kind === Kind.Bytes ? end - start : 0;
  const scale = logicalType?.is === 'decimal' ? logicalType.scale : 0;
  if (logicalType && Math.max(bytes * Math.log10(256), scale) > limits.numberLength)
    throw numberTooLong(limits);
  budget.addText(Math.max(bytes, scale));
}

/** The value in a frame whose projection has `each` and names at every depth. `check` sees each slot first. */
export function plainValue(frame: Frame, projection: Projection, check?: (slot: Slot) => void): unknown {
  const slot = frame[projection.slot];
  check?.(slot);
  const value = bareValue(slot, projection.each, check);
  return slot.logicalType ? new TypedValue(value, slot.logicalType) : value;
}

function bareValue(slot: Slot, each: Projection | undefined, check?: (slot: Slot) => void): unknown {
  switch (slot.kind) {
    case Kind.Absent:
      return undefined;
    case Kind.Null:
      return null;
    case Kind.Boolean:
      return slot.number === 1;
    case Kind.BigInteger:
      return slot.big;
    case Kind.Text:
      return slot.text();
    case Kind.Bytes:
      return slot.bytes.subarray(slot.start, slot.end);
    case Kind.Array:
      return each ? mapChildren(slot, (child) => plainValue(child, each, check)) : [];
    case Kind.Object:
      return new Map(
        each &&
          mapChildren(slot, (child) => {
            const name = child[each.name()];
            check?.(name);
            return [name.text(), plainValue(child, each, check)] as const;
          }),
      );
    default:
      return slot.number;
  }
}

function mapChildren<Result>({ children }: Slot, convert: (child: Frame) => Result): Result[] {
  const results: Result[] = [];
  for (let index = 0; children && index < children.count; index++) results.push(convert(children.at(index)));
  return results;
}
