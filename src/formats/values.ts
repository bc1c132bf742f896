// Plain values, such as a plug-in's results and a schema's defaults: into cells, out of cells, and as JSON text.

import type { Cell, Cells, Frame } from '../core/cells.ts';
import { BadMessage } from '../core/errors.ts';
import { DEFAULT_LIMITS, type Limits } from '../core/limits.ts';
import { Kind, type Projection, type Slot } from '../core/slots.ts';
import { Numeral } from '../core/types.ts';
import { FrameBudget, numberTooLong, tooDeep } from './limits.ts';
import { TypedValue, typedJson } from './typed-value.ts';

export { TypedValue };

const JSON_NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?(e[+-]?\d+)?$/i;
const DECIMAL_NUMBER = /^-?\d+(\.\d+)?(e[+-]?\d+)?$/i;

/** Fills the wanted cells of a frame whose cells are all absent. `undefined` is an absent value. */
export function fillCells(
  value: unknown,
  projection: Projection,
  cells: Cells,
  frame: Frame,
  limits: Limits,
): void {
  new ValueWalk(cells, limits).fill(value, projection, frame, 0);
}

class ValueWalk {
  private readonly budget: FrameBudget;

  constructor(
    private readonly cells: Cells,
    private readonly limits: Limits,
  ) {
    this.budget = new FrameBudget(limits);
  }

  fill(given: unknown, projection: Projection, frame: Frame, depth: number): void {
    const value = given instanceof TypedValue ? given.value : given;
    if (value === undefined) return;
    const { cells } = this;
    const cell = frame + projection.slot;
    if (value === null) {
      cells.kinds[cell] = Kind.Null;
      return;
    }
    if (!this.fillScalar(value, cell)) {
      if (depth >= this.limits.nesting) throw tooDeep(this.limits);
      if (isList(value)) this.fillList(value, projection, frame, depth + 1);
      else this.fillObject(value as object, projection, frame, depth + 1);
    }
    if (given instanceof TypedValue) cells.setLogicalType(cell, given.logicalType);
    if (projection.jsonSlot !== undefined)
      cells.setText(frame + projection.jsonSlot, jsonText(given, this.limits, depth));
  }

  /** False when the value has children. */
  private fillScalar(value: unknown, cell: Cell): boolean {
    const { cells } = this;
    if (typeof value === 'string') {
      cells.setText(cell, wellFormed(value));
    } else if (typeof value === 'number') {
      const isInteger = Number.isSafeInteger(value) && !Object.is(value, -0);
      cells.setNumber(cell, isInteger ? Kind.Integer : Kind.Double, value);
    } else if (typeof value === 'boolean') {
      cells.setNumber(cell, Kind.Boolean, Number(value));
    } else if (typeof value === 'bigint') {
      if (Number.isSafeInteger(Number(value))) cells.setNumber(cell, Kind.Integer, Number(value));
      else cells.setBig(cell, value);
    } else if (typeof value !== 'object') {
      throw notData(value);
    } else if (value instanceof Uint8Array) {
      // A parser may reuse its buffers for the next message of the chunk.
      cells.setCopy(cell, Kind.Bytes, bufferOf(value), 0, value.length);
    } else if (value instanceof Date) {
      cells.setNumber(cell, Kind.Integer, validDate(value).getTime());
      cells.setLogicalType(cell, { is: 'instant', unit: 'ms' });
    } else if (value instanceof Numeral) {
      this.fillNumeral(value.text, cell);
    } else {
      return false;
    }
    return true;
  }

  private fillNumeral(text: string, cell: Cell): void {
    const { cells } = this;
    if (text.length > this.limits.numberLength) throw numberTooLong(this.limits);
    cells.setText(cell, text);
    // Any other spelling stays text, which the column converts or refuses.
    if (DECIMAL_NUMBER.test(text)) cells.setNumber(cell, Kind.Digits, Number(text));
  }

  private fillList(list: ArrayLike<unknown>, projection: Projection, frame: Frame, depth: number): void {
    const { cells } = this;
    const cell = frame + projection.slot;
    cells.setContainer(cell, Kind.Array);
    for (const [index, element] of projection.elements) this.fill(list[index], element, frame, depth);
    if (projection.each === undefined) return;
    for (let index = 0; index < list.length; index++) {
      this.fill(
        list[index] ?? null,
        projection.each,
        this.budget.addChild(cells, cell, projection.each),
        depth,
      );
    }
  }

  private fillObject(object: object, projection: Projection, frame: Frame, depth: number): void {
    const { cells } = this;
    const cell = frame + projection.slot;
    cells.setContainer(cell, Kind.Object);
    const members = object instanceof Map ? byName(object) : (object as Record<string, unknown>);
    for (const [name, field] of projection.fields) this.fill(memberOf(members, name), field, frame, depth);
    if (projection.each === undefined || !projection.eachMember) return;
    for (const [name, member] of entriesOf(members)) {
      const child = this.budget.addChild(cells, cell, projection.each);
      if (projection.each.nameSlot !== undefined)
        cells.setText(child + projection.each.nameSlot, wellFormed(name));
      this.fill(member, projection.each, child, depth);
    }
  }
}

/** Exact JSON. Bytes become base64, and NaN and the infinities become strings. */
export function jsonText(value: unknown, limits: Limits = DEFAULT_LIMITS, depth: number = 0): string {
  if (value === null || value === undefined) return 'null';
  if (typeof value === 'string') return JSON.stringify(value);
  if (typeof value === 'boolean' || typeof value === 'bigint') return String(value);
  if (typeof value === 'number') {
    if (!Number.isFinite(value)) return `"${value}"`;
    return Object.is(value, -0) ? '-0' : String(value);
  }
  if (typeof value !== 'object') throw notData(value);
  if (value instanceof Numeral) return JSON_NUMBER.test(value.text) ? value.text : JSON.stringify(value.text);
  if (value instanceof Uint8Array) return `"${bufferOf(value).toString('base64')}"`;
  if (value instanceof Date) return `"${validDate(value).toISOString()}"`;
  if (value instanceof TypedValue) {
    const { value: plain, logicalType } = value;
    const isNumber = logicalType.is === 'float32' ? Number.isFinite(plain) : Number.isInteger(plain);
    return isNumber || typeof plain === 'bigint' || plain instanceof Uint8Array
      ? typedJson(plain as number | bigint | Uint8Array, logicalType)
      : jsonText(plain, limits, depth);
  }
  if (depth >= limits.nesting) throw tooDeep(limits);
  if (isList(value)) return `[${Array.from(value, (element) => jsonText(element, limits, depth + 1))}]`;
  const members = entriesOf(value instanceof Map ? byName(value) : (value as Record<string, unknown>));
  return `{${members.map(([name, member]) => `${JSON.stringify(name)}:${jsonText(member, limits, depth + 1)}`)}}`;
}

type Members = ReadonlyMap<string, unknown> | Record<string, unknown>;

/** Paths and JSON name members by text, whatever the type of a map's keys. */
function byName(map: ReadonlyMap<unknown, unknown>): Members {
  for (const key of map.keys()) {
    if (typeof key !== 'string') return new Map(Array.from(map, ([name, value]) => [String(name), value]));
  }
  return map as Members;
}

function memberOf(members: Members, name: string): unknown {
  if (members instanceof Map) return members.get(name);
  return Object.hasOwn(members, name) ? (members as Record<string, unknown>)[name] : undefined;
}

function entriesOf(members: Members): [string, unknown][] {
  const entries = members instanceof Map ? [...members] : Object.entries(members);
  return entries.filter(([, value]) => value !== undefined);
}

function isList(value: unknown): value is ArrayLike<unknown> {
  return Array.isArray(value) || ArrayBuffer.isView(value);
}

function bufferOf(bytes: Uint8Array): Buffer {
  return Buffer.isBuffer(bytes) ? bytes : Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}

function wellFormed(text: string): string {
  if (!text.isWellFormed()) throw new BadMessage('a string holds half of a surrogate pair');
  return text;
}

function validDate(date: Date): Date {
  if (Number.isNaN(date.getTime())) throw new BadMessage('the format returned an invalid Date');
  return date;
}

function notData(value: unknown): BadMessage {
  return new BadMessage(`the format returned a ${typeof value}, which is not data`);
}

/** Sees each slot first, names too. It may give a value in place of the usual one. */
type VisitSlot = (slot: Slot) => unknown;

/** The value in a frame whose projection has `each` and names at every depth. */
export function plainValue(cells: Cells, frame: Frame, projection: Projection, visit: VisitSlot): unknown {
  const cell = frame + projection.slot;
  const slot = cells.load(cell);
  const value =
    visit(slot) ??
    (slot.kind < Kind.Object ? scalarIn(slot) : containerIn(cells, cell, projection.each, visit));
  return slot.logicalType ? new TypedValue(value, slot.logicalType) : value;
}

function scalarIn(slot: Slot): unknown {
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
    default:
      return slot.number;
  }
}

function containerIn(cells: Cells, cell: Cell, each: Projection | undefined, visit: VisitSlot): unknown {
  const isArray = cells.kindOf(cell) === Kind.Array;
  if (each === undefined) return isArray ? [] : new Map();
  if (isArray) return cells.children(cell).map((child) => plainValue(cells, child, each, visit));
  return new Map(
    cells.children(cell).map((child) => {
      const name = cells.load(child + each.name());
      visit(name);
      return [name.text(), plainValue(cells, child, each, visit)];
    }),
  );
}
