import type { Limits } from '../../core/limits.ts';
import { nearestDouble } from '../../core/nearest-double.ts';
import { Kind, type Slot } from '../../core/slots.ts';
import { numberTooLong } from '../limits.ts';
import type { Input } from './input.ts';
import { readWord } from './words.ts';

const ZERO = 0x30;
const MINUS = 0x2d;
const PLUS = 0x2b;
const POINT = 0x2e;
const LETTER_E = 0x65;
const LOWER_CASE = 0x20;

// One byte, four times over.
const ZEROS = 0x30303030;
const HIGH_BITS = 0x80808080 | 0;
/** Added to a byte, it reaches the high bit from 10 on. */
const TEN_TO_HIGH_BIT = 0x76767676;

const SCALES = Int32Array.of(1, 10, 100, 1000, 10_000);

export class NumberReader {
  /** The digits so far as one integer, which is rounded past 2^53. It starts as a double, so that it stays one. */
  private digits: number = Number.NaN;
  /** The lowest 32 bits of that integer, which are always exact. */
  private lowBits: number = 0;

  constructor(
    private readonly input: Input,
    private readonly limits: Limits,
  ) {}

  /** Gives the position after the number. With no slot, it only checks the number. */
  read(start: number, slot: Slot | undefined): number {
    const { input } = this;
    const negative = input.byteAt(start) === MINUS;
    const firstDigit = negative ? start + 1 : start;
    this.digits = 0;
    this.lowBits = 0;
    const end = this.addDigits(firstDigit);
    if (end === firstDigit) return readWord(input, start, slot);
    const startsWithZero = input.byteAt(firstDigit) === ZERO;
    if (startsWithZero && end > firstDigit + 1) throw input.problem('a number has a leading zero', start);

    const next = input.byteAt(end);
    const isWhole = next !== POINT && (next | LOWER_CASE) !== LETTER_E;
    if (!isWhole || this.digits > Number.MAX_SAFE_INTEGER || (negative && startsWithZero)) {
      return this.readRest(start, end, negative, slot);
    }
    if (end - start > this.limits.numberLength) throw numberTooLong(this.limits);
    slot?.setNumber(Kind.Integer, negative ? -this.digits : this.digits);
    return end;
  }

  /** Reads any fraction and exponent, and keeps the number as it was written. */
  private readRest(start: number, wholeEnd: number, negative: boolean, slot: Slot | undefined): number {
    const { input } = this;
    let end = wholeEnd;
    let power = 0;
    if (input.byteAt(end) === POINT) {
      end = this.addDigits(end + 1);
      power = wholeEnd + 1 - end;
      if (power === 0) throw input.expected('a digit after the decimal point', end);
    }
    const { digits, lowBits } = this;
    if ((input.byteAt(end) | LOWER_CASE) === LETTER_E) {
      const sign = input.byteAt(end + 1);
      const firstDigit = sign === MINUS || sign === PLUS ? end + 2 : end + 1;
      this.digits = 0;
      end = this.addDigits(firstDigit);
      if (end === firstDigit) throw input.expected('a digit in the exponent', end);
      // Any larger exponent is left to the platform just the same.
      power += (sign === MINUS ? -1 : 1) * (Math.min(this.digits, 2 ** 30) | 0);
    }
    if (end - start > this.limits.numberLength) throw numberTooLong(this.limits);
    if (slot === undefined) return end;
    slot.setSpan(Kind.Digits, input.bytes, start, end);
    const magnitude = nearestDouble(digits, lowBits, power);
    slot.number = negative ? -magnitude : magnitude;
    if (Number.isNaN(magnitude)) slot.number = Number(slot.text());
    return end;
  }

  /** Takes a run of digits, four at a time, and gives the position after it. */
  private addDigits(start: number): number {
    for (let at = start; ; at += 4) {
      const values = this.input.wordAt(at) ^ ZEROS;
      const others = ((values + TEN_TO_HIGH_BIT) | values) & HIGH_BITS;
      const count = others === 0 ? 4 : (31 - Math.clz32(others & -others)) >> 3;
      if (count === 0) return at;
      // The shift puts zeros in front of fewer than four digits. Then neighbours merge, twice.
      const four = values << (32 - 8 * count);
      const pairs = (Math.imul(four, 10) + (four >> 8)) & 0x00ff00ff;
      const value = (pairs & 0xff) * 100 + (pairs >> 16);
      this.digits = this.digits * SCALES[count] + value;
      this.lowBits = (Math.imul(this.lowBits, SCALES[count]) + value) | 0;
      if (count < 4) return at + count;
    }
  }
}
