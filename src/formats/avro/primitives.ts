import type { ByteCursor } from '../binary/cursor.ts';

export const NO_SUCH_BRANCH = 'a union has no such branch';

export function readInt(cursor: ByteCursor): number {
  const zigzag = cursor.varint();
  if (cursor.high !== 0) throw cursor.malformed('an int has more than 32 bits');
  return (zigzag >>> 1) ^ -(zigzag & 1);
}

/** A length, or anything else that cannot be negative. */
export function readCount(cursor: ByteCursor): number {
  const zigzag = cursor.varint();
  if ((cursor.high | (zigzag & 1)) !== 0) throw cursor.malformed('a length or index is negative or huge');
  return zigzag >>> 1;
}

export function readIndex(cursor: ByteCursor, count: number, problem: string): number {
  const index = readCount(cursor);
  if (index >= count) throw cursor.malformed(problem);
  return index;
}

export function readBoolean(cursor: ByteCursor): number {
  const byte = cursor.bytes[cursor.at++];
  if (!(byte <= 1)) throw cursor.malformed('a boolean is neither 0 nor 1');
  return byte;
}
