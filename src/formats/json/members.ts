// The loop that most of a message passes through.
// It is one function because V8 inlines large helpers only by chance, and a call costs as much as reading a value.
import type { Frame } from '../../core/cells.ts';
import { nearestDouble } from '../../core/nearest-double.ts';
import { Kind } from '../../core/slots.ts';
import type { Input } from './input.ts';
import { type JsonMember, type JsonPlan, recentIndex } from './plan.ts';

// Constants of this file, which V8 folds into its loops.
const { Absent: ABSENT, Null: NULL, Boolean: BOOLEAN, Integer: INTEGER, Digits: DIGITS, Text: TEXT } = Kind;
/** In place of a position, for a string that is long, unfinished, escaped or not ASCII. */
const NOT_PLAIN = -1;

const SPACE = 0x20;
const QUOTE = 0x22;
const COMMA = 0x2c;
const MINUS = 0x2d;
const POINT = 0x2e;
const ZERO = 0x30;
const NINE = 0x39;
const LETTER_E = 0x65;
const LETTER_F = 0x66;
const LOWER_CASE = 0x20;

// One byte, four times over.
const QUOTES = 0x22222222;
const BACKSLASHES = 0x5c5c5c5c;
const SPACES = 0x20202020;
const ZEROS = 0x30303030;
const ONES = 0x01010101;
const HIGH_BITS = 0x80808080 | 0;
/** Added to a byte, it reaches the high bit from 10 on. */
const TEN_TO_HIGH_BIT = 0x76767676;

const FIRST_BYTE = 0xff;
const TWO_BYTES = 0xffff;
const THREE_BYTES = 0xffffff;

const WORD_NULL = Buffer.from('null').readInt32LE();
const WORD_TRUE = Buffer.from('true').readInt32LE();
const WORD_ALSE = Buffer.from('alse').readInt32LE();

const LONGEST_STRING = 512;
const NO_POINT = -1;

/** Reads any value that is not plain, and words all errors. */
export interface ValueReader {
  readonly input: Input;
  readValueOf(member: JsonMember, start: number, plan: JsonPlan, frame: Frame, depth: number): number;
}

/**
 * Reads members from the brace or comma at `from` on, as long as their labels are known. It takes plain values itself:
 * short ASCII strings with no escapes, numbers with no exponent, true, false and null. Gives the position after the
 * last value, or `from`, and moves `plan.current` along.
 */
export function readKnownMembers(
  reader: ValueReader,
  from: number,
  plan: JsonPlan,
  frame: Frame,
  depth: number,
): number {
  const { input } = reader;
  const { bytes, view, cells } = input;
  const { numberLength } = input.limits;
  // Without `| 0`, V8 would keep these as tagged values, and check them at each use.
  const end = input.end | 0;
  const lastWordAt = input.lastWordAt | 0;
  const firstCell = frame | 0;
  let separator = from | 0;
  let previous = plan.current;
  do {
    let member = previous.next;
    if (!member.isAt(view, separator + 1, end)) {
      member = guessMember(input, separator + 1, plan);
      if (!member.isAt(view, separator + 1, end)) break;
      previous.next = member;
    }
    const start = separator + 1 + member.labelLength;
    const cell = firstCell + member.slot;
    const isWanted = member.slot >= 0;
    previous = member;
    // biome-ignore lint/suspicious/noConfusingLabels: each check leaves the block for the call after it
    plain: {
      // A name that comes twice must first lose its earlier value.
      if (start > lastWordAt || (isWanted && (member.wantsJson === true || cells.kinds[cell] !== ABSENT)))
        break plain;
      let word = view.getInt32(start, true);
      const first = word & FIRST_BYTE;
      let at = start;

      if (first === QUOTE) {
        at = plainStringEnd(view, start, lastWordAt) + 1;
        if (at <= 0 || at >= end) break plain;
        if (isWanted) cells.setSpanIn(cell, TEXT, input.bufferId, start + 1, at - 1);
      } else if (first <= NINE) {
        if (first === MINUS) at++;
        const firstDigit = at;
        // All digits as one integer, which is rounded past 2^53, and its lowest 32 bits, which are always exact.
        let digits = 0;
        let lowBits = 0;
        let point = NO_POINT;
        for (;;) {
          if (at > lastWordAt) break plain;
          // A digit's byte becomes its value, and any other byte ten or more.
          word = view.getInt32(at, true) ^ ZEROS;
          const others = ((word + TEN_TO_HIGH_BIT) | word) & HIGH_BITS;
          // With a branch for each count of digits, the processor guesses where the next token is, and runs ahead.
          if (others === 0) {
            const value = valueOfFour(word);
            digits = digits * 10_000 + value;
            lowBits = (Math.imul(lowBits, 10_000) + value) | 0;
            at += 4;
            continue;
          }
          let value = 0;
          let scale = 1;
          if ((others & THREE_BYTES) === 0) {
            value = valueOfFour(word << 8);
            scale = 1000;
            word >>= 24;
            at += 3;
          } else if ((others & TWO_BYTES) === 0) {
            value = valueOfFour(word << 16);
            scale = 100;
            word >>= 16;
            at += 2;
          } else if ((others & FIRST_BYTE) === 0) {
            value = word & FIRST_BYTE;
            scale = 10;
            word >>= 8;
            at += 1;
          }
          digits = digits * scale + value;
          lowBits = (Math.imul(lowBits, scale) + value) | 0;
          if ((word & FIRST_BYTE) !== (POINT ^ ZERO) || point !== NO_POINT) break;
          point = at++;
        }
        const wholeEnd = point === NO_POINT ? at : point;
        const hasExponent = ((word & FIRST_BYTE) | LOWER_CASE) === ((LETTER_E ^ ZERO) | LOWER_CASE);
        if (wholeEnd === firstDigit || at === point + 1 || hasExponent) break plain;
        if (at >= end || at - start > numberLength) break plain;
        // A leading zero is wrong, and minus zero is no integer.
        if (bytes[firstDigit] === ZERO) {
          if (wholeEnd > firstDigit + 1 || (first === MINUS && point === NO_POINT)) break plain;
        }
        if (isWanted && point === NO_POINT && digits <= Number.MAX_SAFE_INTEGER) {
          cells.setNumber(cell, INTEGER, first === MINUS ? -digits : digits);
        } else if (isWanted) {
          const magnitude = nearestDouble(digits, lowBits, point === NO_POINT ? 0 : point + 1 - at);
          if (Number.isNaN(magnitude)) break plain;
          cells.setSpanIn(cell, DIGITS, input.bufferId, start, at);
          cells.numbers[cell] = first === MINUS ? -magnitude : magnitude;
        }
      } else {
        // A branch between true and false would often be mispredicted, so a mask picks the word to compare.
        const isFalse = Number(first === LETTER_F);
        at += 4 + isFalse;
        if (at >= end) break plain;
        const isBoolean =
          view.getInt32(at - 4, true) === (WORD_TRUE ^ ((WORD_TRUE ^ WORD_ALSE) & (0 - isFalse)));
        if (!isBoolean && word !== WORD_NULL) break plain;
        if (isWanted) cells.setNumber(cell, isBoolean ? BOOLEAN : NULL, 1 - isFalse);
      }
      separator = at;
      continue;
    }
    separator = reader.readValueOf(member, start, plan, frame, depth) | 0;
  } while (separator < end && bytes[separator] === COMMA);
  plan.current = previous;
  return separator;
}

/** The number that four digits spell, given one in each byte and the first in the lowest. */
function valueOfFour(digits: number): number {
  const pairs = (Math.imul(digits, 10) + (digits >> 8)) & 0x00ff00ff;
  return Math.imul(pairs, (100 << 16) + 1) >> 16;
}

/** Guesses by a hash of the name, for a member that did not come in the order of the last object. */
function guessMember(input: Input, labelStart: number, plan: JsonPlan): JsonMember {
  const quote = input.byteAt(labelStart) === SPACE ? labelStart + 1 : labelStart;
  const closingQuote = plainStringEnd(input.view, quote, input.lastWordAt);
  return closingQuote < 0 ? plan.opening : plan.recent[recentIndex(input.view, quote, closingQuote)];
}

/** The position of the closing quote, which may lie up to three bytes past the payload, or a negative one. */
function plainStringEnd(view: DataView, quote: number, lastWordAt: number): number {
  const lastWord = Math.min(lastWordAt, quote + LONGEST_STRING);
  for (let at = quote + 1; at <= lastWord; at += 4) {
    const word = view.getInt32(at, true);
    // Only a quote, a backslash or a control character borrows in a subtraction, and so sets its high bit.
    const stops =
      (((word ^ QUOTES) - ONES) | ((word ^ BACKSLASHES) - ONES) | (word - SPACES) | word) & HIGH_BITS;
    if (stops === 0) continue;
    const bitsBefore = 24 - Math.clz32(stops & (0 - stops));
    return ((word >> bitsBefore) & FIRST_BYTE) === QUOTE ? at + (bitsBefore >> 3) : NOT_PLAIN;
  }
  return NOT_PLAIN;
}
