import type { Cell } from '../../core/cells.ts';
import { nearestDouble } from '../../core/nearest-double.ts';
import { Kind } from '../../core/slots.ts';
import { numberTooLong } from '../limits.ts';
import { type Input, UNWANTED } from './input.ts';
import { readWord } from './words.ts';

// Constants of this file, which V8 folds into its loops.
const { Digits: DIGITS, Integer: INTEGER } = Kind;
const NO_CELL: Cell = UNWANTED;

const ZERO = 0x30;
const MINUS = 0x2d;
const PLUS = 0x2b;
const POINT = 0x2e;
const LETTER_E = 0x65;
const LOWER_CASE = 0x20;

/** Any larger exponent is left to the platform just the same. */
const MAX_EXPONENT = 2 ** 30;
const NO_FRACTION = -1;

/** Gives the position after the number. A fraction or an exponent is also kept as it was written. */
export function readNumber(input: Input, start: number, cell: Cell): number {
  const isNegative = input.byteAt(start) === MINUS;
  const firstDigit = isNegative ? start + 1 : start;
  const startsWithZero = input.byteAt(firstDigit) === ZERO;
  // All digits as one integer, which is rounded past 2^53, and its lowest 32 bits, which are always exact.
  let digits = 0;
  let lowBits = 0;
  let fraction = NO_FRACTION;
  let at = firstDigit;
  let stop = 0;
  for (; ; at++) {
    stop = input.byteAt(at);
    if (stop >= ZERO && stop <= ZERO + 9) {
      digits = digits * 10 + (stop - ZERO);
      lowBits = (Math.imul(lowBits, 10) + stop - ZERO) | 0;
      continue;
    }
    if (fraction !== NO_FRACTION) break;
    if (at === firstDigit) return readWord(input, start, cell);
    if (startsWithZero && at > firstDigit + 1) throw input.problem('a number has a leading zero', start);
    if (stop !== POINT) break;
    fraction = at + 1;
  }
  if (at === fraction) throw input.expected('a digit after the decimal point', at);
  const hasExponent = (stop | LOWER_CASE) === LETTER_E;
  const end = hasExponent ? skipExponent(input, at) : at;
  if (end - start > input.limits.numberLength) throw numberTooLong(input.limits);
  if (cell === NO_CELL) return end;

  const { cells } = input;
  const isWhole = fraction === NO_FRACTION && !hasExponent;
  if (isWhole && digits <= Number.MAX_SAFE_INTEGER && !(isNegative && startsWithZero)) {
    cells.setNumber(cell, INTEGER, isNegative ? -digits : digits);
    return end;
  }
  const power =
    (fraction === NO_FRACTION ? 0 : fraction - at) + (hasExponent ? exponentIn(input, at, end) : 0);
  const magnitude = nearestDouble(digits, lowBits, power);
  cells.setSpanIn(cell, DIGITS, input.bufferId, start, end);
  cells.numbers[cell] = isNegative ? -magnitude : magnitude;
  if (Number.isNaN(magnitude)) cells.numbers[cell] = Number(cells.load(cell).text());
  return end;
}

function skipExponent(input: Input, letter: number): number {
  const sign = input.byteAt(letter + 1);
  const firstDigit = sign === MINUS || sign === PLUS ? letter + 2 : letter + 1;
  let end = firstDigit;
  while (input.byteAt(end) >= ZERO && input.byteAt(end) <= ZERO + 9) end++;
  if (end === firstDigit) throw input.expected('a digit in the exponent', end);
  return end;
}

function exponentIn({ bytes }: Input, letter: number, end: number): number {
  let size = 0;
  // Both signs lie below the digits.
  for (let at = bytes[letter + 1] < ZERO ? letter + 2 : letter + 1; at < end; at++)
    size = Math.min(10 * size + bytes[at] - ZERO, MAX_EXPONENT);
  return bytes[letter + 1] === MINUS ? 0 - size : size;
}
