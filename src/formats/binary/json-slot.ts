// JSON text for binary formats: the decoder reads the whole value into slots, and those are spelt out.
import type { Limits } from '../../core/limits.ts';
import { type Frame, Frames, Kind, Projection, type Slot } from '../../core/slots.ts';
import { numberTooLong } from '../limits.ts';
import { jsonText, TypedValue } from '../values.ts';

/** Wants every member and element, at every depth. It is its own child. */
export const EVERYTHING: Projection = new Projection();
EVERYTHING.each = EVERYTHING;
EVERYTHING.eachMember = true;
const NAME_SLOT: number = EVERYTHING.name();

export class JsonSlot {
  private readonly index: number;
  private readonly limits: Limits;
  private readonly scratch: Frames = new Frames(EVERYTHING);

  constructor(index: number, limits: Limits) {
    this.index = index;
    this.limits = limits;
  }

  /** An empty frame, to be filled as `EVERYTHING` wants. */
  begin(): Frame {
    this.scratch.reset();
    return this.scratch.add();
  }

  /** Puts the text of that frame into this slot of `frame`. */
  finish(frame: Frame): void {
    const value = this.plainValue(this.scratch.at(0)[EVERYTHING.slot]);
    if (value === null || value === undefined) return;
    frame[this.index].setText(jsonText(value, this.limits));
  }

  private plainValue(slot: Slot): unknown {
    if (!slot.logicalType) return this.bareValue(slot);
    const digits = slot.kind === Kind.Bytes ? (slot.end - slot.start) * Math.log10(256) : 0;
    const scale = slot.logicalType.is === 'decimal' ? slot.logicalType.scale : 0;
    if (Math.max(digits, scale) > this.limits.numberLength) throw numberTooLong(this.limits);
    return new TypedValue(this.bareValue(slot), slot.logicalType);
  }

  private bareValue(slot: Slot): unknown {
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
        return mapChildren(slot, (child) => this.plainValue(child[EVERYTHING.slot]));
      case Kind.Object:
        return new Map(
          mapChildren(
            slot,
            (child) => [child[NAME_SLOT].text(), this.plainValue(child[EVERYTHING.slot])] as const,
          ),
        );
      default:
        return slot.number;
    }
  }
}

function mapChildren<Result>({ children }: Slot, convert: (child: Frame) => Result): Result[] {
  const results: Result[] = [];
  for (let index = 0; children && index < children.count; index++) results.push(convert(children.at(index)));
  return results;
}
