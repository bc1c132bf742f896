// The four ways in which a field holds values: one scalar, one message, a list and a map.
import type { Frame } from '../../core/cells.ts';
import { Kind, Projection, Slot } from '../../core/slots.ts';
import type { Read } from '../binary/cursor.ts';
import { MessageLayout, type Occurrence } from './layout.ts';
import type { Scalar } from './scalars.ts';
import { Wire, type WireCursor } from './wire.ts';

/** `found` is undefined when the field does not occur. */
export type ReadField = (cursor: WireCursor, frame: Frame, found: Occurrence | undefined) => void;
/** Reads a message's content, from the cursor to its end. */
export type ReadBody = Read<WireCursor>;
/** Reads the value that follows `tag`, and leaves the cursor after it. */
export type ReadValue = (cursor: WireCursor, frame: Frame, tag: number) => void;

export function scalarField(
  { read }: Scalar,
  { slot }: Projection,
  readDefault: Read | undefined,
): ReadField {
  return (cursor, frame, found) => {
    if (found === undefined) return readDefault?.(cursor, frame);
    cursor.at = found.lastValue;
    read(cursor, frame + slot);
  };
}

function readWithin(
  cursor: WireCursor,
  frame: Frame,
  readBody: ReadBody,
  bytes: Buffer,
  start: number,
  end: number,
): void {
  const { bytes: outerBytes, at, end: outerEnd } = cursor;
  cursor.descend();
  cursor.moveTo(bytes, start, end);
  readBody(cursor, frame);
  cursor.moveTo(outerBytes, at, outerEnd);
  cursor.depth--;
}

export function messageValue(readBody: ReadBody): ReadValue {
  return (cursor, frame, tag) =>
    readWithin(cursor, frame, readBody, cursor.bytes, cursor.passBody(tag), cursor.bodyEnd);
}

/** A map's values have no presence: one that is left out is an empty message. */
export function messageField(readBody: ReadBody, hasPresence: boolean): ReadField {
  const readValue = messageValue(readBody);
  return (cursor, frame, found) => {
    if (found === undefined) {
      if (!hasPresence) readWithin(cursor, frame, readBody, cursor.bytes, cursor.end, cursor.end);
      return;
    }
    cursor.at = found.firstTag;
    if (found.count === 1) return readValue(cursor, frame, cursor.tag());
    const joined = cursor.joinBodies(found.number, found.count);
    readWithin(cursor, frame, readBody, joined, 0, joined.length);
  };
}

export function listField(
  projection: Projection,
  wire: number,
  valueReader: (projection: Projection) => ReadValue,
): ReadField {
  const each = projection.each && valueReader(projection.each);
  const picks = new Map([...projection.elements].map(([index, element]) => [index, valueReader(element)]));
  const readItem = (cursor: WireCursor, frame: Frame, tag: number, index: number): void => {
    const start = cursor.at;
    const pick = picks.size > 0 ? picks.get(index) : undefined;
    if (each && projection.each)
      each(cursor, cursor.budget.addChild(cursor.cells, frame + projection.slot, projection.each), tag);
    if (each && !pick) return;
    cursor.at = start;
    if (pick) pick(cursor, frame, tag);
    else cursor.skip(tag);
  };
  return (cursor, frame, found) => {
    cursor.cells.setContainer(frame + projection.slot, Kind.Array);
    if (found === undefined) return;
    cursor.at = found.firstTag;
    let index = 0;
    for (let left = found.count; left > 0; left--) {
      const tag = cursor.seek(found.number);
      if ((tag & 7) === wire) {
        readItem(cursor, frame, tag, index++);
        continue;
      }
      const packedEnd = cursor.length() + cursor.at;
      while (cursor.at < packedEnd) readItem(cursor, frame, wire, index++);
      if (cursor.at > packedEnd) throw cursor.cutOff();
    }
  };
}

export function mapField(
  projection: Projection,
  key: Scalar,
  valueWire: number,
  valueReader: (projection: Projection) => ReadField,
): ReadField {
  const entry = new MessageLayout([
    { name: 'key', number: 1, wire: key.wire, repeated: false, place: 0 },
    { name: 'value', number: 2, wire: valueWire, repeated: false, place: 1 },
  ]);
  const each = projection.each && projection.eachMember ? valueReader(projection.each) : undefined;
  const nameSlot = projection.each?.nameSlot;
  const picks = new Map([...projection.fields].map(([name, member]) => [name, valueReader(member)]));
  const name = new Slot();
  const readEntry = messageValue((cursor, frame) => {
    const [foundKey, foundValue] = entry.scan(cursor);
    const value = foundValue.number === 0 ? undefined : foundValue;
    readKey(cursor, key, foundKey, name);
    const pick = picks.size > 0 ? picks.get(name.text()) : undefined;
    if (each && projection.each) {
      const child = cursor.budget.addChild(cursor.cells, frame + projection.slot, projection.each);
      if (nameSlot !== undefined) cursor.cells.store(child + nameSlot, name);
      each(cursor, child, value);
    }
    pick?.(cursor, frame, value);
  });
  return (cursor, frame, found) => {
    cursor.cells.setContainer(frame + projection.slot, Kind.Object);
    if (found === undefined || (!each && picks.size === 0)) return;
    cursor.at = found.firstTag;
    for (let left = found.count; left > 0; left--) readEntry(cursor, frame, cursor.seek(found.number));
  };
}

const KEY: Projection = new Projection();

/** Members are named by text, whatever the type of the keys. */
function readKey(cursor: WireCursor, key: Scalar, found: Occurrence, name: Slot): void {
  if (found.number === 0) {
    name.setText(String(key.zero));
    return;
  }
  cursor.at = found.lastValue;
  const { cells } = cursor;
  const cell = cells.addFrame(KEY);
  key.read(cursor, cell);
  cells.load(cell, name);
  cells.release(cell);
  if (key.wire === Wire.Sized) return;
  if (name.kind === Kind.Boolean) name.setText(String(name.number === 1));
  else name.setText(String(name.kind === Kind.BigInteger ? name.big : name.number));
}
