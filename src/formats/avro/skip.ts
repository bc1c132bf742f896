// Unwanted scalars come in long runs, which one loop passes with its position in a register.
import type { ByteCursor } from '../binary/cursor.ts';
import { NO_SUCH_BRANCH, readCount } from './primitives.ts';

// A code of zero or more is the size of a value.
const VARINT = -1;
const SIZED = -2;
const NULL_FIRST = -3;
const NULL_SECOND = -4;

/** The null codes stand for a union of null and the next code. */
export const SkipCode = {
  Varint: VARINT,
  Sized: SIZED,
  NullFirst: NULL_FIRST,
  NullSecond: NULL_SECOND,
} as const;

export function skipRun(cursor: ByteCursor, codes: readonly number[]): void {
  const { bytes, end } = cursor;
  let at = cursor.at;
  for (let index = 0; index < codes.length; index++) {
    const code = codes[index];
    if (code >= 0) {
      at += code;
    } else if (at >= end) {
      throw cursor.cutOff();
    } else if (code === VARINT) {
      while (bytes[at++] >= 0x80 && at <= end);
    } else if (code !== SIZED) {
      const branch = bytes[at++];
      if ((branch & ~2) !== 0) throw cursor.malformed(NO_SUCH_BRANCH);
      if ((branch === 0) === (code === NULL_FIRST)) index++;
    } else if ((bytes[at] & 0x81) === 0) {
      // A length of one byte that is not negative.
      at += 1 + (bytes[at] >> 1);
    } else {
      cursor.at = at;
      at = readCount(cursor) + cursor.at;
    }
  }
  if (at > end) throw cursor.cutOff();
  cursor.at = at;
}
