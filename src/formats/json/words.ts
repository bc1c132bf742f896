import type { Cell } from '../../core/cells.ts';
import { Kind } from '../../core/slots.ts';
import { type Input, UNWANTED } from './input.ts';

// Constants of this file, which V8 folds into its loops.
const { Boolean: BOOLEAN } = Kind;
const NO_CELL: Cell = UNWANTED;

const MINUS = 0x2d;
const PLUS = 0x2b;
const LETTER_F = 0x66;
const LETTER_E = 0x65;
const LOWER_CASE = 0x20;

const TRUE = Buffer.from('true').readInt32LE();
const FALS = Buffer.from('fals').readInt32LE();
const NULL = Buffer.from('null').readInt32LE();

/** Reads true, false, null, NaN or an infinity, and gives the position after it. */
export function readWord(input: Input, start: number, cell: Cell): number {
  const word = input.wordAt(start);
  if (word === NULL) {
    if (cell !== NO_CELL) input.cells.kinds[cell] = Kind.Null;
    return start + 4;
  }
  if (word === TRUE || (word === FALS && input.byteAt(start + 4) === LETTER_E)) {
    const isFalse = Number((word & 0xff) === LETTER_F);
    if (cell !== NO_CELL) input.cells.setNumber(cell, BOOLEAN, 1 - isFalse);
    return start + 4 + isFalse;
  }
  return readNonFinite(input, start, cell);
}

/** JSON has no such numbers, but C's printf, Python and Java write them. */
function readNonFinite(input: Input, start: number, cell: Cell): number {
  const sign = input.byteAt(start);
  const at = sign === MINUS || sign === PLUS ? start + 1 : start;
  if (spells(input, at, 'nan')) {
    if (cell !== NO_CELL) input.cells.setNumber(cell, Kind.Double, Number.NaN);
    return at + 'nan'.length;
  }
  if (!spells(input, at, 'inf')) {
    throw sign === MINUS ? input.expected('a digit', at) : input.expected('a value', start);
  }
  if (cell !== NO_CELL)
    input.cells.setNumber(
      cell,
      Kind.Double,
      sign === MINUS ? Number.NEGATIVE_INFINITY : Number.POSITIVE_INFINITY,
    );
  return at + (spells(input, at, 'infinity') ? 'infinity' : 'inf').length;
}

function spells(input: Input, at: number, lowerCase: string): boolean {
  for (let index = 0; index < lowerCase.length; index++) {
    if ((input.byteAt(at + index) | LOWER_CASE) !== lowerCase.charCodeAt(index)) return false;
  }
  return true;
}
