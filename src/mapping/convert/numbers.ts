import { Kind, type Slot } from '../../core/slots.ts';
import { typedJson } from '../../formats/typed-value.ts';
import { setLong } from '../../table/columns/long.ts';
import type { LongColumn, NumberColumn } from '../../table/columns.ts';
import type { ConversionProblem, ConversionSettings, Converter } from './converter.ts';
import { ExactNumber, NOT_A_NUMBER } from './exact-number.ts';
import type { Selection } from './selection.ts';
import { isNumeric, TextBuffer, Words } from './spelling.ts';

// Constants of this file, which V8 folds into its loops.
const {
  Boolean: BOOLEAN,
  Integer: INTEGER,
  BigInteger: BIG_INTEGER,
  Double: DOUBLE,
  Digits: DIGITS,
  Text: TEXT,
  Bytes: BYTES,
} = Kind;

const NOT_WHOLE = 'is not a whole number; use type: double or decimal';
const LONG_MAX: bigint = 2n ** 63n - 1n;
const LONG_MAX_BILLIONS = 9_223_372_036;
const LONG_DIGITS = 19;

export const NON_FINITE_WORDS: Words = new Words({
  nan: Number.NaN,
  '-nan': Number.NaN,
  inf: Infinity,
  '+inf': Infinity,
  '-inf': -Infinity,
  infinity: Infinity,
  '+infinity': Infinity,
  '-infinity': -Infinity,
});

/** Whether `billions * 10^9 + rest` is a 64-bit value other than Deephaven's null marker. */
export function fitsLong(billions: number, rest: number): boolean {
  if (Math.abs(billions) < LONG_MAX_BILLIONS) return true;
  if (Math.abs(billions) > LONG_MAX_BILLIONS + 1) return false;
  const value = BigInt(billions) * 1_000_000_000n + BigInt(rest);
  return value >= -LONG_MAX && value <= LONG_MAX;
}

/** Adds to a reader's problem the setting that would accept the value. */
export function withNumberHint(problem: string, slot: Slot): string {
  if (problem !== NOT_A_NUMBER) return problem;
  if (slot.kind === BOOLEAN) return `${problem}; use type: boolean`;
  if (slot.kind === DOUBLE) return `${problem} that this type holds; use type: double`;
  if (slot.kind === TEXT) return `${problem}; list it in null_if, or use type: string`;
  return `${problem}; use type: ${slot.kind === BYTES ? 'bytes' : 'json'}`;
}

function outOfRange(isNullMarker: boolean, type: string, wider: string): string {
  const cause = isNullMarker ? `is Deephaven's null marker for ${type}` : `is out of range for ${type}`;
  return `${cause}; use type: ${wider}, or list it in null_if`;
}

function isPlainInteger(slot: Slot): boolean {
  return slot.kind === INTEGER && (slot.logicalType === undefined || slot.logicalType.is !== 'decimal');
}

function readWhole(slot: Slot, exact: ExactNumber): ConversionProblem {
  const problem = exact.read(slot);
  if (problem !== undefined) return withNumberHint(problem, slot);
  return exact.fractionDigits() > 0 ? NOT_WHOLE : undefined;
}

const INTEGER_MAX: Readonly<Record<'byte' | 'short' | 'int', number>> = {
  byte: 2 ** 7 - 1,
  short: 2 ** 15 - 1,
  int: 2 ** 31 - 1,
};

export class IntegerConverter implements Converter<NumberColumn> {
  private readonly type: string;
  private readonly max: number;
  private readonly exact: ExactNumber;

  constructor(type: keyof typeof INTEGER_MAX, settings: ConversionSettings) {
    this.type = type;
    this.max = INTEGER_MAX[type];
    this.exact = new ExactNumber(settings.limits.numberLength);
  }

  append(slot: Slot, column: NumberColumn): ConversionProblem {
    let value = slot.number;
    if (!isPlainInteger(slot)) {
      const problem = readWhole(slot, this.exact);
      if (problem !== undefined) return problem;
      value = this.exact.toDouble();
    }
    if (Math.abs(value) > this.max) return this.refuse(value);
    column.append(value);
    return undefined;
  }

  appendMany(selection: Selection, from: number, column: NumberColumn): number {
    const { frames, slot, count } = selection;
    const { kinds, numbers } = selection.cells;
    const { max } = this;
    column.reserve(count - from);
    const { values } = column;
    let row = column.length;
    let index = from;
    for (; index < count; index++, row++) {
      const cell = frames[index] + slot;
      const kind = kinds[cell];
      const value = numbers[cell];
      if (kind === INTEGER && Math.abs(value) <= max) values[row] = value;
      else if (selection.givesNull(kind)) values[row] = column.noteNull();
      else break;
    }
    column.length = row;
    return index;
  }

  private refuse(value: number): string {
    const size = Math.abs(value);
    const wider = Object.entries(INTEGER_MAX).find(([, max]) => size <= max)?.[0];
    return outOfRange(value === -this.max - 1, this.type, wider ?? (size < 2 ** 63 ? 'long' : 'decimal'));
  }
}

export class LongConverter implements Converter<LongColumn> {
  private readonly exact: ExactNumber;

  constructor(settings: ConversionSettings) {
    this.exact = new ExactNumber(settings.limits.numberLength);
  }

  append(slot: Slot, column: LongColumn): ConversionProblem {
    if (!isPlainInteger(slot)) return this.appendWide(slot, column);
    column.append(slot.number);
    return undefined;
  }

  appendMany(selection: Selection, from: number, column: LongColumn): number {
    const { frames, slot, count } = selection;
    const { kinds, numbers } = selection.cells;
    column.reserve(count - from);
    const { words } = column;
    let row = column.length;
    let index = from;
    for (; index < count; index++, row++) {
      const cell = frames[index] + slot;
      const kind = kinds[cell];
      const value = numbers[cell];
      if (kind === INTEGER) setLong(words, row, value);
      else if (selection.givesNull(kind)) column.setNull(row);
      else break;
    }
    column.length = row;
    return index;
  }

  private appendWide(slot: Slot, column: LongColumn): ConversionProblem {
    if (slot.kind === BIG_INTEGER && slot.logicalType?.is !== 'decimal') {
      if (slot.big > LONG_MAX || slot.big < -LONG_MAX) return this.refuse(slot.big);
      column.appendBig(slot.big);
      return undefined;
    }
    const { exact } = this;
    const problem = readWhole(slot, exact);
    if (problem !== undefined) return problem;
    const billions = exact.part(9, LONG_DIGITS);
    const rest = exact.part(0, 9);
    if (exact.magnitude > LONG_DIGITS || !fitsLong(billions, rest)) return this.refuse(exact.toBigInt());
    column.appendScaled(billions, 1e9, rest);
    return undefined;
  }

  private refuse(value: bigint): string {
    return outOfRange(value === -LONG_MAX - 1n, 'long', 'decimal');
  }
}

const FLOATING_TYPES = {
  float: { wider: 'double', wholeLimit: 2 ** 24, smallest: 1e-44, nullMarker: -3.4028234663852886e38 },
  double: {
    wider: 'decimal',
    wholeLimit: 2 ** 53,
    smallest: Number.MIN_VALUE,
    nullMarker: -Number.MAX_VALUE,
  },
} as const;

/** A fraction becomes the nearest value of the type. A whole number must survive, as it may be a count or an id. */
export class FloatingConverter implements Converter<NumberColumn> {
  private readonly type: 'float' | 'double';
  private readonly wholeLimit: number;
  private readonly smallest: number;
  private readonly exact: ExactNumber;

  constructor(type: 'float' | 'double', settings: ConversionSettings) {
    this.type = type;
    this.wholeLimit = FLOATING_TYPES[type].wholeLimit;
    this.smallest = FLOATING_TYPES[type].smallest;
    this.exact = new ExactNumber(settings.limits.numberLength);
  }

  append(slot: Slot, column: NumberColumn): ConversionProblem {
    let value = slot.number;
    if (!isNumeric(slot) || slot.kind === BIG_INTEGER || slot.logicalType?.is === 'decimal') {
      const problem = this.exact.read(slot);
      if (problem !== undefined) return this.appendWord(slot, column, problem);
      value = this.exact.toDouble();
    }
    const size = Math.abs(value);
    if (!(size >= this.smallest && size < this.wholeLimit)) {
      const problem = this.checkExtreme(value, slot);
      if (problem !== undefined) return problem;
    }
    column.append(value);
    return undefined;
  }

  appendMany(selection: Selection, from: number, column: NumberColumn): number {
    const { frames, slot, count } = selection;
    const { kinds, numbers } = selection.cells;
    const { smallest, wholeLimit } = this;
    column.reserve(count - from);
    const { values } = column;
    let row = column.length;
    let index = from;
    for (; index < count; index++, row++) {
      const cell = frames[index] + slot;
      const kind = kinds[cell];
      const value = numbers[cell];
      const size = Math.abs(value);
      // Digits that read as zero may be a number too small for a double.
      const isOrdinary = size < wholeLimit && (size >= smallest || (size === 0 && kind !== DIGITS));
      if ((kind === DIGITS || kind === DOUBLE || kind === INTEGER) && isOrdinary) values[row] = value;
      else if (selection.givesNull(kind)) values[row] = column.noteNull();
      else break;
    }
    column.length = row;
    return index;
  }

  private appendWord(slot: Slot, column: NumberColumn, problem: string): ConversionProblem {
    const value = slot.kind === TEXT ? NON_FINITE_WORDS.find(slot.bytes, slot.start, slot.end) : undefined;
    if (value === undefined) return withNumberHint(problem, slot);
    column.append(value);
    return undefined;
  }

  private checkExtreme(value: number, slot: Slot): ConversionProblem {
    const { exact, type } = this;
    const isBinary = slot.kind === DOUBLE;
    if ((isBinary || slot.kind === INTEGER) && (value === 0 || !Number.isFinite(value))) return undefined;
    const problem = isBinary ? undefined : exact.read(slot);
    if (problem !== undefined || (!isBinary && exact.count === 0)) return problem;

    const { wider, nullMarker } = FLOATING_TYPES[type];
    const stored = type === 'float' ? Math.fround(value) : value;
    if (stored === 0 || stored === nullMarker || !Number.isFinite(stored)) {
      return outOfRange(stored === nullMarker, type, wider);
    }
    if (isBinary || exact.exponent !== 0 || this.keepsDigits(stored)) return undefined;
    return `would lose digits as a ${type}; use type: long or ${wider}`;
  }

  /** Writers of JSON spell large floats as whole numbers, either in full or padded with zeros. */
  private keepsDigits(stored: number): boolean {
    if (BigInt(stored) === this.exact.toBigInt()) return true;
    const text = this.type === 'float' ? typedJson(stored, { is: 'float32' }) : String(stored);
    const shortest = new ExactNumber(Infinity);
    shortest.read(new TextBuffer().fill(text));
    return shortest.compare(this.exact) === 0;
  }
}
