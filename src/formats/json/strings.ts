import { copyBytes } from '../../core/byte-view.ts';
import type { Cell } from '../../core/cells.ts';
import { Kind } from '../../core/slots.ts';
import { isUtf8Span } from '../utf8.ts';
import type { Input } from './input.ts';

const NONE = -1;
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

/** A member's name, with no escapes left. */
export class Name {
  view: DataView = new DataView(new ArrayBuffer(0));
  start: number = 0;
  end: number = 0;
}

/** The public methods take the position of the opening quote, and give the one after the closing quote. */
export class StringReader {
  /** All words of the last string, joined by `|`. They include up to three bytes after it. */
  private seen: number = 0;
  /** Where the last string's first escape is that is half of a surrogate pair. */
  private halfPair: number = NONE;
  /** Where the last string ends in the cells' scratch, if it had escapes. */
  private unescapedEnd: number = NONE;

  constructor(private readonly input: Input) {}

  read(quote: number, cell: Cell): number {
    const { input } = this;
    const next = this.scan(quote);
    if ((this.seen & HIGH_BITS) !== 0) this.requireUtf8(quote + 1, next - 1);
    if (this.halfPair !== NONE)
      throw input.problem('this \\u escape is half of a surrogate pair', this.halfPair);
    if (this.unescapedEnd === NONE)
      input.cells.setSpanIn(cell, Kind.Text, input.bufferId, quote + 1, next - 1);
    else input.cells.setScratch(cell, Kind.Text, this.unescapedEnd);
    return next;
  }

  /** Reads a name that is only compared, so that it need not be valid text. */
  readName(quote: number, name: Name): number {
    const { view, cells } = this.input;
    const next = this.scan(quote);
    const isVerbatim = this.unescapedEnd === NONE;
    name.view = isVerbatim ? view : cells.scratchView;
    name.start = isVerbatim ? quote + 1 : cells.reserve(0);
    name.end = isVerbatim ? next - 1 : this.unescapedEnd;
    return next;
  }

  skip(quote: number): number {
    let at = this.nextStop(quote + 1);
    while (this.input.byteAt(at) !== QUOTE) at = this.nextStop(this.skipEscape(at));
    return at + 1;
  }

  requireUtf8(start: number, end: number): void {
    if (isUtf8Span(this.input.bytes, start, end)) return;
    throw this.input.problem('the text that starts here is not UTF-8; send it as UTF-8', start);
  }

  private scan(quote: number): number {
    this.seen = 0;
    this.halfPair = this.unescapedEnd = NONE;
    const stop = this.nextStop(quote + 1);
    return this.input.byteAt(stop) === QUOTE ? stop + 1 : this.unescape(quote + 1, stop);
  }

  /** The next quote, backslash or control character, or the end of the payload. */
  private nextStop(from: number): number {
    const { input } = this;
    let nextTry = from + LONG_STRING_BYTES;
    let seen = 0;
    for (let at = from; ; ) {
      const word = input.wordAt(at);
      const stops = stopsIn(word);
      seen |= word;
      if (stops !== 0) {
        this.seen |= seen;
        return at + bytesBefore(stops);
      }
      at += 4;
      if (at < nextTry) continue;
      at = skipPlainBlocks(input, at);
      nextTry = at + 4 * BLOCK_BYTES;
    }
  }

  private skipEscape(at: number): number {
    const { input } = this;
    const byte = input.byteAt(at);
    if (byte < 0) throw input.expected('a closing quote', at);
    if (byte !== BACKSLASH) throw input.expected('text, with control characters escaped,', at);
    const letter = input.byteAt(at + 1);
    if (letter > 0 && ESCAPES[letter] !== 0) return at + 2;
    if (letter !== LETTER_U) throw input.expected('one of " \\ / b f n r t u after a backslash', at + 1);
    if (codeUnitAt(input, at) < 0) throw input.problem('\\u must be followed by four hexadecimal digits', at);
    return at + UNICODE_ESCAPE_LENGTH;
  }

  /** Writes the text to the cells' scratch. It is never longer there than what is left of the payload. */
  private unescape(start: number, firstStop: number): number {
    const { input } = this;
    const { bytes, cells } = input;
    let to = cells.reserve(input.end - start + 4);
    const { scratch, scratchView } = cells;
    copyBytes(input.view, start, firstStop - start, scratchView, to);
    to += firstStop - start;
    let seen = 0;
    let at = firstStop;
    do {
      const backslash = at;
      at = this.skipEscape(backslash);
      if (at - backslash < UNICODE_ESCAPE_LENGTH) {
        scratch[to++] = ESCAPES[bytes[backslash + 1]];
      } else {
        const codePoint = codePointAt(input, backslash);
        if (codePoint > 0xffff) at += UNICODE_ESCAPE_LENGTH;
        else if (codePoint >= 0xd800 && codePoint <= 0xdfff && this.halfPair === NONE)
          this.halfPair = backslash;
        to = writeUtf8(codePoint, scratch, to);
      }
      // Whole words are copied, and what lies past the next stop is overwritten later.
      for (let stops = 0; stops === 0; ) {
        const word = input.wordAt(at);
        scratchView.setInt32(to, word, true);
        seen |= word;
        stops = stopsIn(word);
        at += bytesBefore(stops);
        to += bytesBefore(stops);
      }
    } while (input.byteAt(at) !== QUOTE);
    this.seen |= seen;
    this.unescapedEnd = to;
    return at + 1;
  }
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

/** How many bytes of a word come before the first stop. With no stop, this comes to four. */
function bytesBefore(stops: number): number {
  return (32 - Math.clz32(~stops & (stops - 1))) >> 3;
}

/** Negative unless the backslash and its letter are followed by four hexadecimal digits. */
function codeUnitAt(input: Input, backslash: number): number {
  const word = input.wordAt(backslash + 2);
  return (
    (HEX_DIGITS[word & 0xff] << 12) |
    (HEX_DIGITS[(word >> 8) & 0xff] << 8) |
    (HEX_DIGITS[(word >> 16) & 0xff] << 4) |
    HEX_DIGITS[word >>> 24]
  );
}

function codePointAt(input: Input, backslash: number): number {
  const high = codeUnitAt(input, backslash);
  const next = backslash + UNICODE_ESCAPE_LENGTH;
  if (high < 0xd800 || high > 0xdbff) return high;
  if (input.byteAt(next) !== BACKSLASH || input.byteAt(next + 1) !== LETTER_U) return high;
  const low = codeUnitAt(input, next);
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
