/** Every power of ten that a double holds exactly. */
const POWERS_OF_TEN = Float64Array.from({ length: 23 }, (_, power) => Number(`1e${power}`));
const MAX_POWER = POWERS_OF_TEN.length - 1;
const SPLITTER = 2 ** 27 + 1;
/** Far more than the relative error of the correction below. */
const DOUBT = 2 ** -40;

/**
 * The double nearest to an integer times ten to the `power`, or NaN in the rare cases that need more arithmetic.
 * `digits` is close to the integer, and `lowBits` is exactly its lowest 32 bits.
 */
export function nearestDouble(digits: number, lowBits: number, power: number): number {
  if (power < -MAX_POWER || power > MAX_POWER) return Number.NaN;
  // Both operands are exact, so the result is rounded only once.
  if (digits <= Number.MAX_SAFE_INTEGER) {
    return power < 0 ? digits / POWERS_OF_TEN[-power] : digits * POWERS_OF_TEN[power];
  }
  return digits < 1e20 && power <= 0
    ? correctedQuotient(digits, lowBits, POWERS_OF_TEN[0 - power])
    : Number.NaN;
}

function correctedQuotient(digits: number, lowBits: number, divisor: number): number {
  // Rounding took far less than 2^31 from `digits`, so the lowest bits tell how much.
  const roundedAway = (lowBits - (digits | 0)) | 0;
  const quotient = digits / divisor;
  const product = quotient * divisor;
  const correction = (digits - product + roundedAway - productError(quotient, divisor, product)) / divisor;
  const nearest = quotient + correction * (1 + DOUBT);
  return nearest === quotient + correction * (1 - DOUBT) ? nearest : Number.NaN;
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
