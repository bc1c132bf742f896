import type { Cells } from '../../core/cells.ts';
import { BadMessage } from '../../core/errors.ts';
import { ByteCursor } from '../binary/cursor.ts';

const WIRE = { Varint: 0, Fixed64: 1, Sized: 2, StartGroup: 3, EndGroup: 4, Fixed32: 5 } as const;
export const Wire = WIRE;

/** Reads tags and the extents of values. `end` is that of the innermost message. */
export class WireCursor extends ByteCursor {
  /** Where the content of the last message or group that was passed ends. */
  bodyEnd: number = 0;
  /** Whether the message has had a field that its schema lacks. */
  sawUnknownField: boolean = false;
  private joinedBytes: number = 0;

  override startMessage(cells: Cells): void {
    super.startMessage(cells);
    this.sawUnknownField = false;
    this.joinedBytes = 0;
  }

  /** A field's number, times eight, plus its wire type. */
  tag(): number {
    const tag = this.varint();
    if (tag >>> 3 === 0 || this.high !== 0) throw this.malformed('a field has no valid number');
    return tag;
  }

  length(): number {
    const length = this.varint();
    if (length < 0 || this.high !== 0) throw this.cutOff();
    return length;
  }

  skip(tag: number): void {
    const wire = tag & 7;
    if (wire === WIRE.Varint) this.skipVarint();
    else if (wire === WIRE.Sized) this.take(this.length());
    else if (wire === WIRE.Fixed64) this.take(8);
    else if (wire === WIRE.Fixed32) this.take(4);
    else if (wire === WIRE.StartGroup) this.skipGroup(tag);
    else throw this.malformed('a field has no valid wire type');
  }

  /** Passes a message or a group, and gives where its content starts. */
  passBody(tag: number): number {
    if ((tag & 7) === WIRE.StartGroup) {
      const start = this.at;
      this.skipGroup(tag);
      return start;
    }
    const start = this.take(this.length());
    this.bodyEnd = this.at;
    return start;
  }

  /** Finds the next field with this number, which must exist, and gives its tag. */
  seek(number: number): number {
    for (;;) {
      const tag = this.tag();
      if (tag >>> 3 === number) return tag;
      this.skip(tag);
    }
  }

  /** A message that is written in several parts means the same as those parts joined. */
  joinBodies(number: number, count: number): Buffer {
    const room = this.end - this.at;
    this.joinedBytes += room;
    if (this.joinedBytes > this.limits.decompressedBytes) {
      throw new BadMessage('the message repeats its nested messages too often (limits.decompressed_size)');
    }
    this.cells.heldBytes += room;
    const joined = Buffer.allocUnsafe(room);
    let length = 0;
    for (let index = 0; index < count; index++) {
      length += this.bytes.copy(joined, length, this.passBody(this.seek(number)), this.bodyEnd);
    }
    return joined.subarray(0, length);
  }

  private skipGroup(startTag: number): void {
    this.descend();
    for (;;) {
      if (this.at >= this.end) throw this.cutOff();
      this.bodyEnd = this.at;
      const tag = this.tag();
      if (tag === startTag - WIRE.StartGroup + WIRE.EndGroup) break;
      this.skip(tag);
    }
    this.depth--;
  }
}
