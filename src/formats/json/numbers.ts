import type { Limits } from '../../core/limits.ts';
import { Kind, type Slot } from '../../core/slots.ts';
import { numberTooLong } from '../limits.ts';
import type { Input } from './input.ts';
import { nearestDouble } from './nearest-double.ts';
import { readWord } from './words.ts';

const ZERO = 0x30;
const NINE = 0x39;
const MINUS = 0x2d;
const PLUS = 0x2b;
const POINT = 0x2e;
const LETTER_E = 0x65;
const LOWER_CASE = 0x20;
/** Any larger exponent gives zero or infinity too. */
const HUGE_EXPONENT = 100_000_000;

/** Gives the position after the number. With no slot, it only checks the number. */
export function readNumber(input: Input, start: number, slot: Slot | undefined, limits: Limits): number {
  const negative = input.byteAt(start) === MINUS;
  const firstDigit = negative ? start + 1 : start;
  let at = firstDigit;
  let mantissa = 0;
  let byte = input.byteAt(at);
  const startsWithZero = byte === ZERO;
  for (; byte >= ZERO && byte <= NINE; byte = input.byteAt(++at)) mantissa = mantissa * 10 + (byte - ZERO);
  if (at === firstDigit) return readWord(input, start, slot);
  if (startsWithZero && at > firstDigit + 1) throw input.problem('a number has a leading zero', start);
  const wholeEnd = at;

  let power = 0;
  if (byte === POINT) {
    for (byte = input.byteAt(++at); byte >= ZERO && byte <= NINE; byte = input.byteAt(++at)) {
      mantissa = mantissa * 10 + (byte - ZERO);
    }
    power = wholeEnd + 1 - at;
    if (power === 0) throw input.expected('a digit after the decimal point', at);
  }

  if ((byte | LOWER_CASE) === LETTER_E) {
    const sign = input.byteAt(++at);
    if (sign === MINUS || sign === PLUS) at++;
    const exponentStart = at;
    let exponent = 0;
    for (byte = input.byteAt(at); byte >= ZERO && byte <= NINE; byte = input.byteAt(++at)) {
      exponent = Math.min(exponent * 10 + (byte - ZERO), HUGE_EXPONENT);
    }
    if (at === exponentStart) throw input.expected('a digit in the exponent', at);
    power = sign === MINUS ? power - exponent : power + exponent;
  }

  if (at - start > limits.numberLength) throw numberTooLong(limits);
  if (slot === undefined) return at;
  if (at === wholeEnd && mantissa <= Number.MAX_SAFE_INTEGER && !(negative && startsWithZero)) {
    slot.setNumber(Kind.Integer, negative ? -mantissa : mantissa);
  } else {
    const magnitude = nearestDouble(input.bytes, firstDigit, at, mantissa, power);
    slot.setSpan(Kind.Digits, input.bytes, start, at);
    slot.number = negative ? -magnitude : magnitude;
  }
  return at;
}
