import { Kind, type Slot } from '../../core/slots.ts';
import { isUtf8Span } from '../../formats/utf8.ts';
import { MOST_GUESSED } from '../../table/columns/interner.ts';
import type { BooleanColumn, CharColumn, StringColumn } from '../../table/columns.ts';
import type { SlotRef } from '../scope.ts';
import type { ConversionProblem, ConversionSettings, Converter } from './converter.ts';
import { ExactNumber } from './exact-number.ts';
import type { Selection } from './selection.ts';
import { isNumeric, TextBuffer, textOf, Words } from './spelling.ts';

// Constants of this file, which V8 folds into its loops.
const {
  Absent: ABSENT,
  Boolean: BOOLEAN,
  Integer: INTEGER,
  Digits: DIGITS,
  Text: TEXT,
  Bytes: BYTES,
  Object: OBJECT,
} = Kind;

const spelled: TextBuffer = new TextBuffer();
const texts: Int32Array = new Int32Array(MOST_GUESSED);
const NO_TEXT = -1;

export class StringConverter implements Converter<StringColumn> {
  private readonly exact: ExactNumber;

  constructor(settings: ConversionSettings) {
    this.exact = new ExactNumber(settings.limits.numberLength);
  }

  append(slot: Slot, column: StringColumn): ConversionProblem {
    if (slot.kind !== TEXT) return this.appendSpelled(slot, column);
    column.append(slot.bytes, slot.start, slot.end);
    return undefined;
  }

  appendMany(selection: Selection, from: number, column: StringColumn): number {
    const { frames, slot, count, cells } = selection;
    const { kinds } = cells;
    let index = from;
    for (; index < count; index++) {
      const cell = frames[index] + slot;
      const kind = kinds[cell];
      if (kind === TEXT) texts[index - from] = cell;
      else if (selection.givesNull(kind)) texts[index - from] = NO_TEXT;
      else break;
    }
    if (index > from) column.appendCells(cells, texts, index - from);
    return index;
  }

  private appendSpelled(slot: Slot, column: StringColumn): ConversionProblem {
    if (slot.kind >= OBJECT) return 'is not text; use type: json, or a path to one of its parts';
    // Reading a decimal checks that it is short enough to spell.
    const problem = slot.logicalType?.is === 'decimal' ? this.exact.read(slot) : undefined;
    if (problem !== undefined) return problem;
    const isVerbatim = (slot.kind === DIGITS || slot.kind === BYTES) && slot.logicalType === undefined;
    const { bytes, start, end } = isVerbatim ? slot : spelled.fill(textOf(slot));
    if (!isUtf8Span(bytes, start, end)) return 'is not UTF-8 text; use type: bytes';
    column.append(bytes, start, end);
    return undefined;
  }
}

export class JsonConverter implements Converter<StringColumn> {
  private readonly json: SlotRef;

  constructor(ref: SlotRef) {
    this.json = ref.json();
  }

  append(slot: Slot, column: StringColumn): ConversionProblem {
    // Topics, headers and metadata pass through no decoder, so they have no JSON text yet.
    const { bytes, start, end } = this.json.kind === ABSENT ? spellAsJson(slot) : this.json.load();
    column.append(bytes, start, end);
    return undefined;
  }
}

function spellAsJson(slot: Slot): Slot {
  if (slot.kind === BYTES) return spelled.fill(`"${slot.bytes.toString('base64', slot.start, slot.end)}"`);
  return spelled.fill(isNumeric(slot) && !slot.logicalType ? textOf(slot) : JSON.stringify(textOf(slot)));
}

const NULL_CHAR = 0xffff;
const MAX_CHAR_BYTES = 3;
const NOT_A_CHAR = 'is not one character of 16 bits; use type: string';

export class CharConverter implements Converter<CharColumn> {
  append(slot: Slot, column: CharColumn): ConversionProblem {
    const isShortText = slot.kind === TEXT && slot.end - slot.start <= MAX_CHAR_BYTES;
    if (!isShortText && (slot.kind !== INTEGER || slot.logicalType)) return NOT_A_CHAR;
    let code = slot.bytes[slot.start];
    if (!isShortText || slot.end - slot.start !== 1) {
      const text = textOf(slot);
      if (text.length !== 1) return NOT_A_CHAR;
      code = text.charCodeAt(0);
    }
    if (code === NULL_CHAR) return "is Deephaven's null marker for char; use type: string";
    column.append(code);
    return undefined;
  }
}

const SWITCH_WORDS: Words = new Words({ true: 1, false: 0, on: 1, off: 0, yes: 1, no: 0, 1: 1, 0: 0 });

/** 1 for true, 0 for false, and undefined for anything else. */
export function truthOf(slot: Slot, exact: ExactNumber): number | undefined {
  if (slot.kind === BOOLEAN) return slot.number;
  if (slot.kind === TEXT) return SWITCH_WORDS.find(slot.bytes, slot.start, slot.end);
  if (exact.read(slot) !== undefined || exact.fractionDigits() > 0) return undefined;
  const value = exact.toDouble();
  return value === 0 || value === 1 ? Math.abs(value) : undefined;
}

export class BooleanConverter implements Converter<BooleanColumn> {
  private readonly exact: ExactNumber;

  constructor(settings: ConversionSettings) {
    this.exact = new ExactNumber(settings.limits.numberLength);
  }

  append(slot: Slot, column: BooleanColumn): ConversionProblem {
    const truth = truthOf(slot, this.exact);
    if (truth === undefined)
      return 'is not true/false, on/off, yes/no or 1/0; list it in null_if, or use type: string';
    column.append(truth);
    return undefined;
  }

  appendMany(selection: Selection, from: number, column: BooleanColumn): number {
    const { frames, slot, count } = selection;
    const { kinds, numbers } = selection.cells;
    column.reserve(count - from);
    const { values } = column;
    let row = column.length;
    let index = from;
    for (; index < count; index++, row++) {
      const cell = frames[index] + slot;
      const kind = kinds[cell];
      const value = numbers[cell];
      if (kind === BOOLEAN) values[row] = value;
      else if (selection.givesNull(kind)) values[row] = column.noteNull();
      else break;
    }
    column.length = row;
    return index;
  }
}
