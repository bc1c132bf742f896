// Fields come in any order and may repeat, so a message is scanned once before its wanted fields are read.
import type { Field, Type } from 'protobufjs';
import { fieldsOf, wireOf } from './reflect.ts';
import { Wire, type WireCursor } from './wire.ts';

/** Where a field occurs in one message. The members of a oneof share one, which the last of them takes. */
export class Occurrence {
  /** The field's number, or 0 when it does not occur. */
  number: number = 0;
  count: number = 0;
  firstTag: number = 0;
  lastValue: number = 0;
}

interface FieldShape {
  readonly name: string;
  readonly number: number;
  readonly wire: number;
  readonly repeated: boolean;
  /** Its index among the occurrences, or UNTRACKED. */
  readonly place: number;
}

export const UNTRACKED = -1;
/** Numbers below this are looked up in an array. */
const DENSE_NUMBERS = 2048;

export class MessageLayout {
  private readonly dense: (FieldShape | undefined)[];
  private readonly byNumber: ReadonlyMap<number, FieldShape>;
  private readonly places: number;
  /** One list for each depth, since a message can hold its own type. */
  private readonly occurrences: (Occurrence[] | undefined)[] = [];

  constructor(fields: readonly FieldShape[]) {
    const highest = fields.reduce((most, field) => Math.max(most, field.number), 0);
    this.byNumber = new Map(fields.map((field) => [field.number, field]));
    this.dense = Array.from({ length: Math.min(highest + 1, DENSE_NUMBERS) }, (_, number) =>
      this.byNumber.get(number),
    );
    this.places = fields.reduce((most, field) => Math.max(most, field.place + 1), 0);
  }

  /** Scans from the cursor to its end. */
  scan(cursor: WireCursor): readonly Occurrence[] {
    const { dense } = this;
    const occurrences = this.occurrences[cursor.depth] ?? this.addDepth(cursor.depth);
    for (let place = 0; place < occurrences.length; place++) occurrences[place].number = 0;
    while (cursor.at < cursor.end) {
      const tagStart = cursor.at;
      const tag = cursor.tag();
      const number = tag >>> 3;
      const field = number < dense.length ? dense[number] : this.byNumber.get(number);
      if (field !== undefined) {
        if ((tag & 7) !== field.wire) checkPacked(cursor, field, tag);
        if (field.place !== UNTRACKED) note(occurrences[field.place], number, tagStart, cursor.at);
      } else {
        cursor.sawUnknownField = true;
      }
      cursor.skip(tag);
    }
    if (cursor.at > cursor.end) throw cursor.cutOff();
    return occurrences;
  }

  private addDepth(depth: number): Occurrence[] {
    const occurrences = Array.from({ length: this.places }, () => new Occurrence());
    this.occurrences[depth] = occurrences;
    return occurrences;
  }
}

export function layoutOf(type: Type, placeOf: (field: Field) => number): MessageLayout {
  return new MessageLayout(
    fieldsOf(type).map((field) => ({
      name: field.name,
      number: field.id,
      wire: field.map ? Wire.Sized : wireOf(field),
      repeated: field.repeated,
      place: placeOf(field),
    })),
  );
}

function note(found: Occurrence, number: number, tagStart: number, valueStart: number): void {
  if (found.number !== number) {
    found.number = number;
    found.count = 0;
    found.firstTag = tagStart;
  }
  found.count++;
  found.lastValue = valueStart;
}

/** Protobuf's own readers skip a field of the wrong wire type, which would turn its value into a zero. */
function checkPacked(cursor: WireCursor, field: FieldShape, tag: number): void {
  if (field.repeated && (tag & 7) === Wire.Sized && field.wire !== Wire.StartGroup) return;
  throw cursor.malformed(`the field ${field.name} holds another type than the schema says`);
}
