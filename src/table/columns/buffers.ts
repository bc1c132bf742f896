export type NumberArray =
  Int8Array | Uint8Array | Int16Array | Uint16Array | Int32Array | Float32Array | Float64Array;

export const INITIAL_CAPACITY: number = 16;
const KEPT_BYTES: number = 4096;

function resized<T extends NumberArray>(array: T, length: number): T {
  if (Buffer.isBuffer(array)) return Buffer.allocUnsafeSlow(length) as NumberArray as T;
  return new (array.constructor as new (length: number) => T)(length);
}

/** A larger copy, with room for at least `needed` elements. */
export function grown<T extends NumberArray>(array: T, needed: number): T {
  const larger = resized(array, Math.max(needed, array.length * 2));
  larger.set(array);
  return larger;
}

/** The array to reuse for the next batch: a smaller one if the last batch left most of this one idle. */
export function trimmed<T extends NumberArray>(array: T, used: number): T {
  const isOversized = array.byteLength > KEPT_BYTES && used < array.length / 8;
  return isOversized ? resized(array, array.length >>> 2) : array;
}

/** Copies the listed rows, of one or two words each, to the target's rows from `first` on. */
export function gatherWords(
  source: Int32Array,
  rows: Int32Array,
  width: number,
  target: Int32Array,
  first: number,
): void {
  if (width === 1) {
    for (let index = 0; index < rows.length; index++) target[first + index] = source[rows[index]];
    return;
  }
  for (let index = 0, at = 2 * first; index < rows.length; index++, at += 2) {
    target[at] = source[2 * rows[index]];
    target[at + 1] = source[2 * rows[index] + 1];
  }
}

/** Counts the bytes that several columns hold beyond their fixed width, so that asking for a size is cheap. */
export class Tally {
  bytes: number = 0;
}
