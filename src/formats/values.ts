// Plain values, such as a plug-in's results and a schema's defaults: into slots, out of slots, and as JSON text.
import { BadMessage } from '../core/errors.ts';
import { DEFAULT_LIMITS, type Limits } from '../core/limits.ts';
import { type Frame, Kind, type Projection, type Slot } from '../core/slots.ts';
import { Numeral } from '../core/types.ts';
import { FrameBudget, numberTooLong, tooDeep } from './limits.ts';
import { TypedValue, typedJson } from './typed-value.ts';

export { TypedValue };

const JSON_NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?(e[+-]?\d+)?$/i;
const DECIMAL_NUMBER = /^-?\d+(\.\d+)?(e[+-]?\d+)?$/i;

/** Fills the wanted slots of a frame whose slots are all absent. `undefined` is an absent value. */
export function fillSlots(value: unknown, projection: Projection, frame: Frame, limits: Limits): void {
  new ValueWalk(limits).fill(value, projection, frame, 0);
}

class ValueWalk {
  private readonly budget: FrameBudget;

  constructor(private readonly limits: Limits) {
    this.budget = new FrameBudget(limits);
  }

  fill(given: unknown, projection: Projection, frame: Frame, depth: number): void {
    const value = given instanceof TypedValue ? given.value : given;
    if (value === undefined) return;
    const slot = frame[projection.slot];
    if (value === null) {
      slot.kind = Kind.Null;
      return;
    }
    if (given instanceof TypedValue) slot.logicalType = given.logicalType;
    if (!this.fillScalar(value, slot)) {
      if (depth >= this.limits.nesting) throw tooDeep(this.limits);
      if (isList(value)) this.fillList(value, projection, frame, depth + 1);
      else this.fillObject(value as object, projection, frame, depth + 1);
    }
    if (projection.jsonSlot !== undefined)
      frame[projection.jsonSlot].setText(jsonText(given, this.limits, depth));
  }

  /** False when the value has children. */
  private fillScalar(value: unknown, slot: Slot): boolean {
    if (typeof value === 'string') {
      slot.setText(wellFormed(value));
    } else if (typeof value === 'number') {
      const isInteger = Number.isSafeInteger(value) && !Object.is(value, -0);
      slot.setNumber(isInteger ? Kind.Integer : Kind.Double, value);
    } else if (typeof value === 'boolean') {
      slot.setNumber(Kind.Boolean, Number(value));
    } else if (typeof value === 'bigint') {
      if (Number.isSafeInteger(Number(value))) slot.setNumber(Kind.Integer, Number(value));
      else slot.setBig(value);
    } else if (typeof value !== 'object') {
      throw notData(value);
    } else if (value instanceof Uint8Array) {
      slot.setSpan(Kind.Bytes, bufferOf(value), 0, value.length);
    } else if (value instanceof Date) {
      slot.setNumber(Kind.Integer, validDate(value).getTime());
      slot.logicalType = { is: 'instant', unit: 'ms' };
    } else if (value instanceof Numeral) {
      this.fillNumeral(value.text, slot);
    } else {
      return false;
    }
    return true;
  }

  private fillNumeral(text: string, slot: Slot): void {
    if (text.length > this.limits.numberLength) throw numberTooLong(this.limits);
    slot.setText(text);
    // Any other spelling stays text, which the column converts or refuses.
    if (DECIMAL_NUMBER.test(text)) slot.setNumber(Kind.Digits, Number(text));
  }

  private fillList(list: ArrayLike<unknown>, projection: Projection, frame: Frame, depth: number): void {
    const slot = frame[projection.slot];
    slot.kind = Kind.Array;
    for (const [index, element] of projection.elements) this.fill(list[index], element, frame, depth);
    if (projection.each === undefined) return;
    const children = slot.resetChildren(projection.each);
    for (let index = 0; index < list.length; index++) {
      this.fill(list[index] ?? null, projection.each, this.budget.addTo(children), depth);
    }
  }

  private fillObject(object: object, projection: Projection, frame: Frame, depth: number): void {
    const slot = frame[projection.slot];
    slot.kind = Kind.Object;
    const members = object instanceof Map ? byName(object) : (object as Record<string, unknown>);
    for (const [name, field] of projection.fields) this.fill(memberOf(members, name), field, frame, depth);
    if (projection.each === undefined) return;
    const children = slot.resetChildren(projection.each);
    if (!projection.eachMember) return;
    for (const [name, member] of entriesOf(members)) {
      const child = this.budget.addTo(children);
      if (projection.each.nameSlot !== undefined) child[projection.each.nameSlot].setText(wellFormed(name));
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
export function plainValue(frame: Frame, projection: Projection, visit: VisitSlot): unknown {
  const slot = frame[projection.slot];
  const value = visit(slot) ?? bareValue(slot, projection.each, visit);
  return slot.logicalType ? new TypedValue(value, slot.logicalType) : value;
}

function bareValue(slot: Slot, each: Projection | undefined, visit: VisitSlot): unknown {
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
      return each ? mapChildren(slot, (child) => plainValue(child, each, visit)) : [];
    case Kind.Object:
      return new Map(
        each &&
          mapChildren(slot, (child) => {
            const name = child[each.name()];
            visit(name);
            return [name.text(), plainValue(child, each, visit)] as const;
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
