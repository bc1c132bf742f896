const ZERO = 0x30;
const NINE = 0x39;
const POINT = 0x2e;

/** Every power of ten that a double holds exactly. */
const POWERS_OF_TEN = Float64Array.from({ length: 23 }, (_, power) => Number(`1e${power}`));
const MAX_POWER = POWERS_OF_TEN.length - 1;
const SPLITTER = 2 ** 27 + 1;
/** Far more than the relative error of the correction below. */
const DOUBT = 2 ** -40;

/**
 * The double nearest to the unsigned number in `bytes`. Its digits, without the point, come to about
 * `mantissa`, and are to be multiplied by ten to the `power`.
 */
export function nearestDouble(
  bytes: Buffer,
  start: number,
  end: number,
  mantissa: number,
  power: number,
): number {
  // Both operands are exact, so the result is rounded only once.
  if (mantissa <= Number.MAX_SAFE_INTEGER && power <= 0 && power >= -MAX_POWER) {
    return mantissa / POWERS_OF_TEN[-power];
  }
  return fromManyDigits(bytes, start, end, mantissa, power);
}

function fromManyDigits(bytes: Buffer, start: number, end: number, mantissa: number, power: number): number {
  if (mantissa <= Number.MAX_SAFE_INTEGER && power > 0 && power <= MAX_POWER) {
    return mantissa * POWERS_OF_TEN[power];
  }
  if (mantissa < 1e20 && power <= 0 && power >= -MAX_POWER) {
    const divisor = POWERS_OF_TEN[-power];
    const quotient = mantissa / divisor;
    const product = quotient * divisor;
    const remainder =
      mantissa -
      product +
      roundedAway(bytes, start, end, mantissa) -
      productError(quotient, divisor, product);
    const correction = remainder / divisor;
    const nearest = quotient + correction * (1 + DOUBT);
    if (nearest === quotient + correction * (1 - DOUBT)) return nearest;
  }
  return Number(bytes.toString('latin1', start, end));
}

/** What `mantissa` lost to rounding. That is far less than 2^31, so the lowest 32 bits tell it. */
function roundedAway(bytes: Buffer, start: number, end: number, mantissa: number): number {
  let lowBits = 0;
  for (let at = start; at < end; at++) {
    const byte = bytes[at];
    if (byte > NINE) break;
    if (byte !== POINT) lowBits = (Math.imul(lowBits, 10) + byte - ZERO) | 0;
  }
  return (lowBits - (mantissa | 0)) | 0;
}

/** Exactly `a * b - product`, by Dekker's method. */
function productError(a: number, b: number, product: number): number {
  const aHigh = highHalf(a);
  const bHigh = highHalf(b);
  const aLow = a - aHigh;
  const bLow = b - bHigh;
  return aHigh * bHigh - product + aHigh * bLow + aLow * bHigh + aLow * bLow;
}

function highHalf(value: number): number {
  const scaled = value * SPLITTER;
  return scaled - (scaled - value);
}
