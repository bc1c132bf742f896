import { Cells } from '../../core/cells.ts';
import { BadMessage } from '../../core/errors.ts';
import type { Limits } from '../../core/limits.ts';
import type { Span } from '../../core/message.ts';
import { textEnd, textStart } from '../utf8.ts';

const END = -1;
const SPACE = 0x20;
const TAB = 0x09;
const LINE_FEED = 0x0a;
const CARRIAGE_RETURN = 0x0d;
const DELETE = 0x7f;

/** In place of a cell, for a value that is only checked. */
export const UNWANTED = -1;

/** The bytes break JSON's grammar, as opposed to a limit. */
export class NotJson extends BadMessage {}

/** The payload being read. Positions are indexes into `bytes`, which may hold other messages too. */
export class Input {
  bytes: Buffer = Buffer.alloc(0);
  /** The same bytes, for reading several at a time. */
  view: DataView = new DataView(new ArrayBuffer(0));
  end: number = 0;
  /** Where values go, and the id that `bytes` has there. */
  cells: Cells = new Cells();
  bufferId: number = 0;
  /** A word from here may reach past the payload, but not past its buffer. */
  lastWordAt: number = 0;
  private start: number = 0;

  constructor(readonly limits: Limits) {}

  /** Gives the position of the first token. */
  open(payload: Span, cells: Cells): number {
    const { bytes, start, end } = payload;
    if (bytes !== this.bytes) {
      this.bytes = bytes;
      this.view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
    }
    if (cells !== this.cells) this.cells = cells;
    this.bufferId = cells.idOf(bytes, this.view);
    this.start = start;
    this.end = textEnd(bytes, start, end);
    this.lastWordAt = Math.min(this.end - 1, bytes.length - 4);
    return this.skipSpace(textStart(bytes, start, this.end));
  }

  /** Negative at the end of the payload. */
  byteAt(at: number): number {
    return at < this.end ? this.bytes[at] : END;
  }

  /** Four bytes, the first of them lowest. Those past the end of the payload are zero. */
  wordAt(at: number): number {
    return at + 4 <= this.end ? this.view.getInt32(at, true) : this.lastWord(at);
  }

  private lastWord(start: number): number {
    let word = 0;
    for (let at = this.end - 1; at >= start; at--) word = (word << 8) | this.bytes[at];
    return word;
  }

  skipSpace(from: number): number {
    let at = from;
    for (;;) {
      const byte = this.byteAt(at);
      if (byte > SPACE) return at;
      if (byte !== SPACE && byte !== LINE_FEED && byte !== CARRIAGE_RETURN && byte !== TAB) return at;
      at++;
    }
  }

  expected(what: string, at: number): NotJson {
    return this.problem(`expected ${what} but found ${describeByte(this.byteAt(at))}`, at);
  }

  problem(what: string, at: number): NotJson {
    return new NotJson(`invalid JSON at byte ${at - this.start}: ${what}`);
  }
}

function describeByte(byte: number): string {
  if (byte === END) return 'the end of the message';
  if (byte < SPACE || byte >= DELETE) return `the byte 0x${byte.toString(16).padStart(2, '0')}`;
  return byte === 0x27 ? 'a single quote' : `'${String.fromCharCode(byte)}'`;
}
