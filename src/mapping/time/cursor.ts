import type { Span } from '../../core/message.ts';

import { Words } from '../convert/spelling.ts';

export const NONE = -1;

const ZERO = 0x30;
const PLUS = 0x2b;
const MINUS = 0x2d;
const COLON = 0x3a;
const LETTER_Z = 0x5a;
const NANOS_BY_LENGTH: Int32Array = Int32Array.from({ length: 10 }, (_, length) => 10 ** (9 - length));
const UTC_NAMES: Words = new Words({ z: 0, ut: 0, utc: 0, gmt: 0 });

/** Reads the parts of a written time from bytes. Each reader gives NONE where its part is not next. */
export class TimeCursor {
  bytes: Buffer = Buffer.alloc(0);
  at: number = 0;
  end: number = 0;

  reset(span: Span): void {
    this.bytes = span.bytes;
    this.at = span.start;
    this.end = span.end;
  }

  peek(ahead: number = 0): number {
    return this.at + ahead < this.end ? this.bytes[this.at + ahead] : NONE;
  }

  take(byte: number): boolean {
    if (this.peek() !== byte) return false;
    this.at++;
    return true;
  }

  takeAll(bytes: Buffer): boolean {
    for (let index = 0; index < bytes.length; index++) if (this.peek(index) !== bytes[index]) return false;
    this.at += bytes.length;
    return true;
  }

  twoDigits(): number {
    if (this.at + 2 > this.end) return NONE;
    const tens = this.bytes[this.at] - ZERO;
    const ones = this.bytes[this.at + 1] - ZERO;
    if (tens < 0 || tens > 9 || ones < 0 || ones > 9) return NONE;
    this.at += 2;
    return tens * 10 + ones;
  }

  digits(least: number, most: number): number {
    const { bytes, at: start } = this;
    const limit = Math.min(start + most, this.end);
    let value = 0;
    let at = start;
    for (; at < limit && bytes[at] >= ZERO && bytes[at] <= ZERO + 9; at++)
      value = value * 10 + bytes[at] - ZERO;
    if (at - start < least) return NONE;
    this.at = at;
    return value;
  }

  /** The digits after a point, as nanoseconds. Finer ones are left unread, unless they are zeros. */
  fraction(): number {
    const start = this.at;
    const value = this.digits(1, 9);
    if (value === NONE) return NONE;
    const nanos = value * NANOS_BY_LENGTH[this.at - start];
    while (this.take(ZERO));
    return nanos;
  }

  /** Reads a run of letters, if it is one of the words. */
  word(words: Words): number {
    let length = 0;
    while ((this.peek(length) | 0x20) >= 0x61 && (this.peek(length) | 0x20) <= 0x7a) length++;
    const value = words.find(this.bytes, this.at, this.at + length);
    if (value !== undefined) this.at += length;
    return value ?? NONE;
  }

  /** Z, UTC, +01, +0100, +01:00 or GMT+01:00, in seconds. Undefined for none, since -1 is an offset. */
  offset(): number | undefined {
    return this.take(LETTER_Z) ? 0 : this.writtenOffset();
  }

  private writtenOffset(): number | undefined {
    const isUtc = this.peek() > MINUS && this.word(UTC_NAMES) !== NONE;
    const isWest = this.take(MINUS);
    if (!isWest && !this.take(PLUS)) return isUtc ? 0 : undefined;
    const hours = this.twoDigits();
    const minutes = this.offsetPart();
    const seconds = this.offsetPart();
    if ((hours | minutes | seconds) < 0 || hours > 18 || minutes > 59 || seconds > 59) return undefined;
    const offset = hours * 3600 + minutes * 60 + seconds;
    return isWest ? 0 - offset : offset;
  }

  private offsetPart(): number {
    return this.take(COLON) ? this.twoDigits() : Math.max(this.twoDigits(), 0);
  }
}
