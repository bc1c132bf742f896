import type { Span } from '../../core/message.ts';
import { nearestDouble } from '../../core/nearest-double.ts';
import { Kind, type Slot } from '../../core/slots.ts';
import { bigIntOf } from '../../core/unscaled.ts';
import type { ConversionProblem } from './converter.ts';
import { TextBuffer, textOf } from './spelling.ts';

export const NOT_A_NUMBER = 'is not a number';
/** A double holds every whole number of this many digits. */
export const SAFE_DIGITS = 15;
export const POWERS_OF_TEN: Float64Array = Float64Array.from({ length: 23 }, (_, power) =>
  Number(`1e${power}`),
);

const ZERO = 0x30;
const PLUS = 0x2b;
const MINUS = 0x2d;
const POINT = 0x2e;
const SPACE = 0x20;
const LETTER_E = 0x65;
const SAFE_BYTES = 6;

const BITS_PER_DIGIT: number = Math.log2(10);

const spelled: TextBuffer = new TextBuffer();
const wide = { bytes: Buffer.alloc(32), start: 0, end: 0 };

/** A whole float in a long's range is read exactly. Any other is read as its shortest spelling, such as 0.1. */
function isLongSized(value: number): boolean {
  return Number.isInteger(value) && value !== 0 && Math.abs(value) <= 2 ** 64;
}

/** A reused decimal of any length, `digits * 10^exponent`, which lets every conversion see what it would lose. */
export class ExactNumber {
  isNegative: boolean = false;
  /** Leading zeros are dropped, and trailing ones kept. Zero has no digits. */
  count: number = 0;
  exponent: number = 0;
  private digits: Uint8Array = new Uint8Array(24);
  private readonly tooLong: string;

  constructor(private readonly maxLength: number) {
    this.tooLong = `has more than ${maxLength} digits when written out (limits.number_length)`;
  }

  /** How many digits stand before the point. */
  get magnitude(): number {
    return this.count === 0 ? 0 : this.count + this.exponent;
  }

  /** Reads numbers, text that spells one, and decimals from a schema. */
  read(slot: Slot): ConversionProblem {
    const problem = this.readUnscaled(slot);
    if (problem !== undefined) return problem;
    if (slot.logicalType?.is === 'decimal') this.exponent -= slot.logicalType.scale;
    return Math.abs(this.exponent) > this.maxLength ? this.tooLong : undefined;
  }

  /** The signed number made of the digits worth 10^low up to, and not including, 10^high. */
  part(low: number, high: number): number {
    const top = this.count + this.exponent;
    const last = Math.min(top - low, this.count);
    let value = 0;
    for (let index = Math.max(top - high, 0); index < last; index++) value = value * 10 + this.digits[index];
    if (value === 0) return 0;
    if (this.exponent > low) value *= POWERS_OF_TEN[this.exponent - low];
    return this.isNegative ? -value : value;
  }

  /** The signed number made of all digits worth 10^low or more, as big-endian two's complement in a reused span. */
  twosComplement(low: number): Span {
    const length = Math.max(this.magnitude - low, 1);
    const size = 2 * Math.ceil((length * BITS_PER_DIGIT + 1) / 16);
    if (size > wide.bytes.length) wide.bytes = Buffer.alloc(2 * size);
    const { bytes } = wide;
    for (let at = 0; at < size; at++) bytes[at] = 0;
    // Times 10^4 plus the next four digits, 16 bits at a time. A negative carry borrows, which gives the sign.
    for (let power = low + ((length - 1) & ~3); power >= low; power -= 4) {
      let carry = this.part(power, power + 4) | 0;
      for (let at = size - 2; at >= 0; at -= 2) {
        carry += ((bytes[at] << 8) | bytes[at + 1]) * 10_000;
        bytes[at] = carry >> 8;
        bytes[at + 1] = carry;
        carry >>= 16;
      }
    }
    wide.end = size;
    return wide;
  }

  /** Without any fraction. */
  toBigInt(): bigint {
    const { bytes, start, end } = this.twosComplement(0);
    return bigIntOf(bytes, start, end);
  }

  /** How many digits after the point it takes to hold the value. */
  fractionDigits(): number {
    if (this.count === 0) return 0;
    let needed = -this.exponent;
    for (let index = this.count - 1; needed > 0 && this.digits[index] === 0; index--) needed--;
    return Math.max(needed, 0);
  }

  /** The nearest double. */
  toDouble(): number {
    if (this.count === 0) return this.isNegative ? -0 : 0;
    const { digits, count, exponent } = this;
    let near = 0;
    let lowBits = 0;
    for (let index = 0; index < count; index++) {
      near = near * 10 + digits[index];
      lowBits = (Math.imul(lowBits, 10) + digits[index]) | 0;
    }
    let size = nearestDouble(near, lowBits, exponent);
    if (Number.isNaN(size)) size = Number(`${digits.subarray(0, count).join('')}e${exponent}`);
    return this.isNegative ? -size : size;
  }

  compare(other: ExactNumber): number {
    const sign = this.sign();
    if (sign !== other.sign() || sign === 0) return sign - other.sign();
    let order = this.magnitude - other.magnitude;
    for (let index = 0; order === 0 && index < Math.max(this.count, other.count); index++) {
      order = this.digitAt(index) - other.digitAt(index);
    }
    return sign * order;
  }

  private sign(): number {
    if (this.count === 0) return 0;
    return this.isNegative ? -1 : 1;
  }

  private digitAt(index: number): number {
    return index < this.count ? this.digits[index] : 0;
  }

  private readUnscaled(slot: Slot): ConversionProblem {
    switch (slot.kind) {
      case Kind.Text:
      case Kind.Digits:
        return this.scan(slot);
      case Kind.Integer:
        return this.setInteger(slot.number);
      case Kind.BigInteger:
        return this.scan(spelled.fill(String(slot.big)));
      case Kind.Double:
        return this.scan(spelled.fill(isLongSized(slot.number) ? String(BigInt(slot.number)) : textOf(slot)));
      case Kind.Bytes:
        return slot.logicalType?.is === 'decimal' ? this.readTwosComplement(slot) : NOT_A_NUMBER;
      default:
        return NOT_A_NUMBER;
    }
  }

  private readTwosComplement(slot: Slot): ConversionProblem {
    const size = slot.end - slot.start;
    if (size === 0) return NOT_A_NUMBER;
    if (size <= SAFE_BYTES) return this.setInteger(slot.bytes.readIntBE(slot.start, size));
    if (size > this.maxLength) return this.tooLong;
    return this.scan(spelled.fill(String(bigIntOf(slot.bytes, slot.start, slot.end))));
  }

  private setInteger(value: number): undefined {
    let rest = Math.abs(value);
    let count = 0;
    while (rest >= POWERS_OF_TEN[count]) count++;
    this.isNegative = value < 0;
    this.count = count;
    this.exponent = 0;
    while (count > 0) {
      const tens = Math.floor(rest / 10);
      this.digits[--count] = rest - tens * 10;
      rest = tens;
    }
  }

  private scan({ bytes, start, end }: Slot): ConversionProblem {
    if (end - start > this.maxLength) return this.tooLong;
    if (end - start > this.digits.length) this.digits = new Uint8Array(end - start);
    // Devices pad numbers to a fixed width.
    while (start < end && bytes[start] === SPACE) start++;
    while (start < end && bytes[end - 1] === SPACE) end--;
    if (start === end) return NOT_A_NUMBER;
    this.isNegative = bytes[start] === MINUS;
    if (this.isNegative || bytes[start] === PLUS) start++;

    const digits = this.digits;
    let count = 0;
    let point = -1;
    let at = start;
    for (; at < end; at++) {
      const digit = bytes[at] - ZERO;
      if (digit >= 0 && digit <= 9) {
        digits[count] = digit;
        if (count > 0 || digit > 0) count++;
      } else if (bytes[at] === POINT && point < 0) point = at;
      else break;
    }
    if (at - start === (point < 0 ? 0 : 1)) return NOT_A_NUMBER;
    this.count = count;
    this.exponent = point < 0 ? 0 : point + 1 - at;
    return at === end ? undefined : this.scanExponent(bytes, at, end);
  }

  private scanExponent(bytes: Buffer, at: number, end: number): ConversionProblem {
    if ((bytes[at++] | 0x20) !== LETTER_E || at === end) return NOT_A_NUMBER;
    const isNegative = bytes[at] === MINUS;
    if (isNegative || bytes[at] === PLUS) at++;
    if (at === end) return NOT_A_NUMBER;
    let power = 0;
    for (; at < end; at++) {
      const digit = bytes[at] - ZERO;
      if (digit < 0 || digit > 9) return NOT_A_NUMBER;
      power = power * 10 + digit;
      if (power > this.maxLength) return this.tooLong;
    }
    this.exponent += isNegative ? 0 - power : power;
    return undefined;
  }
}
