// Compares the values in messages with the values in the config, before any conversion.
import type { Limits } from '../core/limits.ts';
import { Kind, Slot } from '../core/slots.ts';
import { Numeral } from '../core/types.ts';

import { ExactNumber } from './convert/exact-number.ts';
import { NON_FINITE_WORDS } from './convert/numbers.ts';
import { isNumeric, spanEquals, textOf } from './convert/spelling.ts';
import { truthOf } from './convert/text.ts';
import type { Literal } from './options.ts';
import { readIso } from './time/iso.ts';
import { Moment } from './time/moment.ts';
import { TimeReader } from './time/reader.ts';

function isText(slot: Slot): boolean {
  return slot.kind === Kind.Text || (slot.kind === Kind.Bytes && slot.logicalType === undefined);
}

/** One value from the config. */
export class Comparand {
  /** Its spelling. */
  readonly text: Slot = new Slot();
  /** It equals text only if the bytes are the same. */
  readonly isPlainText: boolean;
  /** It equals nothing but text. */
  readonly isOnlyText: boolean;
  private readonly literal: Literal;
  private readonly number: ExactNumber | undefined;
  private readonly double: number | undefined;
  private readonly moment: Moment | undefined;
  private readonly exact: ExactNumber;
  private readonly times: TimeReader;

  constructor(literal: Literal, limits: Limits) {
    const { text } = this;
    const spelling = literal instanceof Numeral ? literal.text : String(literal);
    text.setText(spelling);
    const number = new ExactNumber(limits.numberLength);
    const moment = new Moment();
    this.literal = literal;
    this.number = number.read(text) === undefined ? number : undefined;
    this.double = this.number?.toDouble() ?? NON_FINITE_WORDS.find(text.bytes, text.start, text.end);
    this.moment = !this.number && readIso(text, moment) ? moment : undefined;
    this.exact = new ExactNumber(limits.numberLength);
    this.times = new TimeReader(undefined, this.exact);
    this.isPlainText = typeof literal === 'string' && !this.moment;
    this.isOnlyText = this.isPlainText && this.double === undefined && !/^(true|false)$/.test(spelling);
  }

  equals(slot: Slot): boolean {
    const { literal } = this;
    if (literal === null || slot.kind <= Kind.Null) return literal === null && slot.kind === Kind.Null;
    if (typeof literal === 'boolean') return truthOf(slot, this.exact) === Number(literal);
    if (slot.kind === Kind.Boolean) return literal === textOf(slot);
    // Quotes in the config make "007" differ from the text "7", though not from the number 7.
    if (this.isPlainText && isText(slot)) return spanEquals(slot, this.text.bytes);
    if (Number.isNaN(this.double)) return Number.isNaN(nonFiniteOf(slot));
    return this.compare(slot) === 0;
  }

  /** Negative if the slot is less, positive if it is greater, and NaN if the two have no order. */
  compare(slot: Slot): number {
    if (this.double !== undefined) return this.compareNumber(slot, this.double);
    if (this.moment !== undefined) {
      return this.times.read(slot) === undefined ? this.times.moment.compare(this.moment) : Number.NaN;
    }
    return isText(slot)
      ? slot.bytes.compare(this.text.bytes, 0, this.text.end, slot.start, slot.end)
      : Number.NaN;
  }

  private compareNumber(slot: Slot, double: number): number {
    if (isNumeric(slot) && slot.kind !== Kind.BigInteger && slot.logicalType === undefined) {
      // Rounding keeps the order, so only equal doubles need their digits compared.
      if (slot.number !== double) return slot.number - double;
      if (slot.kind === Kind.Double) return 0;
    }
    if (this.exact.read(slot) === undefined) return this.number ? this.exact.compare(this.number) : -double;
    const nonFinite = nonFiniteOf(slot) ?? Number.NaN;
    return nonFinite === double ? 0 : nonFinite - double;
  }
}

function nonFiniteOf(slot: Slot): number | undefined {
  if (slot.kind === Kind.Double) return slot.number;
  return slot.kind === Kind.Text ? NON_FINITE_WORDS.find(slot.bytes, slot.start, slot.end) : undefined;
}

/** From this many words on, making a string to look up is quicker than comparing with each. */
const MANY_WORDS = 16;

/** A list of values from the config. */
export class LiteralSet {
  private readonly listed: readonly Comparand[];
  private readonly words: ReadonlySet<string> | undefined;

  constructor(literals: readonly Literal[], limits: Limits) {
    const all = literals.map((literal) => new Comparand(literal, limits));
    const words = all.filter((comparand) => comparand.isOnlyText);
    this.words = words.length >= MANY_WORDS ? new Set(words.map(({ text }) => wordOf(text))) : undefined;
    this.listed = this.words ? all.filter((comparand) => !comparand.isOnlyText) : all;
  }

  has(slot: Slot): boolean {
    const { listed, words } = this;
    for (let index = 0; index < listed.length; index++) if (listed[index].equals(slot)) return true;
    return words !== undefined && isText(slot) && words.has(wordOf(slot));
  }
}

/** One character for each byte, which needs no decoding. */
function wordOf({ bytes, start, end }: Slot): string {
  return bytes.toString('latin1', start, end);
}
