import type { Cell } from '../../core/cells.ts';
import { Kind, type Slot } from '../../core/slots.ts';
import { isUtf8Span } from '../utf8.ts';
import type { Input } from './input.ts';

const QUOTE = 0x22;
const BACKSLASH = 0x5c;
const LETTER_U = 0x75;
const UNICODE_ESCAPE_LENGTH = 6;
/** A string that is still going on after this many bytes is tried in blocks. */
const LONG_STRING_BYTES = 512;
const BLOCK_BYTES = 4096;

// One byte, four times over.
const QUOTES = 0x22222222;
const BACKSLASHES = 0x5c5c5c5c;
const SPACES = 0x20202020;
const ONES = 0x01010101;
const HIGH_BITS = 0x80808080 | 0;

/** What the byte after a backslash stands for, or 0. */
const ESCAPES = new Uint8Array(256);
for (const letter of '"\\/bfnrt') ESCAPES[letter.charCodeAt(0)] = JSON.parse(`"\\${letter}"`).charCodeAt(0);

const HEX_DIGITS = Int8Array.from({ length: 256 }, (_, byte) => {
  const digit = Number.parseInt(String.fromCharCode(byte), 16);
  return Number.isNaN(digit) ? -1 : digit;
});

/** Each method takes the position of the opening quote, and gives the one after the closing quote. */
export class StringReader {
  // What `skip` saw in the last string. `maybeNotAscii` may be set by the three bytes after it, too.
  private hasEscapes: boolean = false;
  private maybeNotAscii: boolean = false;

  constructor(private readonly input: Input) {}

  read(quote: number, cell: Cell): number {
    const { cells, bufferId } = this.input;
    const next = this.skip(quote);
    if (this.maybeNotAscii) this.requireUtf8(quote + 1, next - 1);
    if (this.hasEscapes) cells.setScratch(cell, Kind.Text, this.unescape(quote + 1, next - 1, true));
    else cells.setSpanIn(cell, Kind.Text, bufferId, quote + 1, next - 1);
    return next;
  }

  /** Reads a name that is only compared, so that it need not be valid text. Gives the view that holds it. */
  readName(quote: number, next: number, slot: Slot): DataView {
    if (!this.hasEscapes) {
      slot.start = quote + 1;
      slot.end = next - 1;
      return this.input.view;
    }
    const { cells } = this.input;
    slot.end = this.unescape(quote + 1, next - 1, false);
    slot.start = cells.reserve(0);
    return cells.scratchView;
  }

  skip(quote: number): number {
    const { input } = this;
    let at = quote + 1;
    let seen = 0;
    let nextTry = quote + LONG_STRING_BYTES;
    this.hasEscapes = false;
    for (;;) {
      const word = input.wordAt(at);
      const stops = stopsIn(word);
      seen |= word;
      if (stops === 0) {
        at += 4;
        if (at < nextTry) continue;
        at = skipPlainBlocks(input, at);
        nextTry = at + 4 * BLOCK_BYTES;
        continue;
      }
      const bitsBefore = 24 - Math.clz32(stops & -stops);
      at += bitsBefore >> 3;
      if (((word >> bitsBefore) & 0xff) === QUOTE) break;
      at = this.skipEscape(at);
    }
    this.maybeNotAscii = (seen & HIGH_BITS) !== 0;
    return at + 1;
  }

  requireUtf8(start: number, end: number): void {
    if (isUtf8Span(this.input.bytes, start, end)) return;
    throw this.input.problem('the text that starts here is not UTF-8; send it as UTF-8', start);
  }

  private skipEscape(at: number): number {
    const { input } = this;
    const byte = input.byteAt(at);
    if (byte < 0) throw input.expected('a closing quote', at);
    if (byte !== BACKSLASH) throw input.expected('text, with control characters escaped,', at);
    this.hasEscapes = true;
    const letter = input.byteAt(at + 1);
    if (letter > 0 && ESCAPES[letter] !== 0) return at + 2;
    if (letter !== LETTER_U) throw input.expected('one of " \\ / b f n r t u after a backslash', at + 1);
    if (at + UNICODE_ESCAPE_LENGTH > input.end || codeUnitAt(input.bytes, at) < 0) {
      throw input.problem('\\u must be followed by four hexadecimal digits', at);
    }
    return at + UNICODE_ESCAPE_LENGTH;
  }

  /** Writes the text to the cells' scratch, and gives where it ends there. `skip` has checked the escapes' grammar. */
  private unescape(start: number, end: number, refuseHalfPairs: boolean): number {
    const { bytes, view, cells } = this.input;
    let to = cells.reserve(end - start);
    const { scratch: target, scratchView: targetView } = cells;
    let at = start;
    while (at < end) {
      if (at + 4 <= end && stopsIn(view.getInt32(at, true)) === 0) {
        targetView.setInt32(to, view.getInt32(at, true), true);
        at += 4;
        to += 4;
        continue;
      }
      while (at < end && bytes[at] !== BACKSLASH) target[to++] = bytes[at++];
      if (at === end) break;
      if (bytes[at + 1] !== LETTER_U) {
        target[to++] = ESCAPES[bytes[at + 1]];
        at += 2;
        continue;
      }
      const codePoint = codePointAt(bytes, at, end);
      if (refuseHalfPairs && codePoint >= 0xd800 && codePoint <= 0xdfff) {
        throw this.input.problem('this \\u escape is half of a surrogate pair', at);
      }
      at += codePoint > 0xffff ? 2 * UNICODE_ESCAPE_LENGTH : UNICODE_ESCAPE_LENGTH;
      to = writeUtf8(codePoint, target, to);
    }
    return to;
  }
}

/** In place of a position, for a string that needs more than `plainStringEnd` does. */
const NOT_PLAIN = -1;

/** The position of the closing quote, or a negative one unless the string is short, ASCII and has no escapes. */
export function plainStringEnd({ view, end, lastWordAt }: Input, quote: number): number {
  const lastWord = Math.min(lastWordAt, quote + LONG_STRING_BYTES);
  for (let at = quote + 1; at <= lastWord; at += 4) {
    const word = view.getInt32(at, true);
    // As `stopsIn`, but a byte with its high bit set stops it too.
    const stops =
      (((word ^ QUOTES) - ONES) | ((word ^ BACKSLASHES) - ONES) | (word - SPACES) | word) & HIGH_BITS;
    if (stops === 0) continue;
    const bitsBefore = 24 - Math.clz32(stops & (0 - stops));
    const stop = at + (bitsBefore >> 3);
    return ((word >> bitsBefore) & 0xff) === QUOTE && stop < end ? stop : NOT_PLAIN;
  }
  return NOT_PLAIN;
}

/** Passes ASCII that has no quote, backslash or control character, a block at a time, and stops a little early. */
function skipPlainBlocks({ bytes, view, end }: Input, from: number): number {
  for (let at = from; ; at += BLOCK_BYTES) {
    if (at + BLOCK_BYTES > end) return at;
    // The platform finds one byte many times faster than a loop.
    const block = bytes.subarray(at, at + BLOCK_BYTES);
    if (block.includes(QUOTE) || block.includes(BACKSLASH)) return at;
    // The subtraction sets the high bit of a control character, and other text has it set already.
    let seen = 0;
    for (let word = at; word < at + BLOCK_BYTES; word += 8) {
      const first = view.getInt32(word, true);
      const second = view.getInt32(word + 4, true);
      seen |= (first - SPACES) | first | (second - SPACES) | second;
    }
    if ((seen & HIGH_BITS) !== 0) return at;
  }
}

/**
 * Sets the high bit of the first of four bytes that is a quote, a backslash or a control character:
 * only such a byte borrows in one of the subtractions. Bits after the first mean nothing.
 */
function stopsIn(word: number): number {
  return (((word ^ QUOTES) - ONES) | ((word ^ BACKSLASHES) - ONES) | (word - SPACES)) & ~word & HIGH_BITS;
}

/** Negative if a digit is not hexadecimal. */
function codeUnitAt(bytes: Buffer, backslash: number): number {
  return (
    (HEX_DIGITS[bytes[backslash + 2]] << 12) |
    (HEX_DIGITS[bytes[backslash + 3]] << 8) |
    (HEX_DIGITS[bytes[backslash + 4]] << 4) |
    HEX_DIGITS[bytes[backslash + 5]]
  );
}

function codePointAt(bytes: Buffer, backslash: number, end: number): number {
  const high = codeUnitAt(bytes, backslash);
  const next = backslash + UNICODE_ESCAPE_LENGTH;
  if (high < 0xd800 || high > 0xdbff) return high;
  if (next === end || bytes[next] !== BACKSLASH || bytes[next + 1] !== LETTER_U) return high;
  const low = codeUnitAt(bytes, next);
  return low < 0xdc00 || low > 0xdfff ? high : 0x10000 + ((high - 0xd800) << 10) + (low - 0xdc00);
}

function writeUtf8(codePoint: number, target: Buffer, start: number): number {
  if (codePoint < 0x80) {
    target[start] = codePoint;
    return start + 1;
  }
  const tail = codePoint < 0x800 ? 1 : codePoint < 0x10000 ? 2 : 3;
  target[start] = (0xff80 >> tail) | (codePoint >> (6 * tail));
  for (let index = 1; index <= tail; index++) {
    target[start + index] = 0x80 | ((codePoint >> (6 * (tail - index))) & 0x3f);
  }
  return start + tail + 1;
}
