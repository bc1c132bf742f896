import type { Span } from '../../core/message.ts';
import { Cursor, NONE } from './cursor.ts';
import { epochDay, Form, type Moment, SECONDS_PER_DAY, secondOfDay } from './moment.ts';

const DASH = 0x2d;
const COLON = 0x3a;
const POINT = 0x2e;
const COMMA = 0x2c;
const SPACE = 0x20;
const LETTER_T = 0x74;
/** Java adds `[Europe/Berlin]` after the offset, and Go ` CET`. */
const ZONE_LABEL = /^(\[[\w/+:-]+\]| [A-Z]{3,5})$/;

const cursor: Cursor = new Cursor();

/** Reads a date, a time or both, in ISO 8601 and the spellings near it. False if the text is none of them. */
export function readIso(text: Span, moment: Moment): boolean {
  cursor.reset(text);
  if (cursor.peek(2) === COLON) return readClock(Form.Time, 0, moment);
  const century = cursor.twoDigits();
  const yearOfCentury = cursor.twoDigits();
  const hasDashes = cursor.take(DASH);
  const month = cursor.twoDigits();
  if (hasDashes !== cursor.take(DASH) || (century | yearOfCentury) < 0) return false;
  const midnight = epochDay(century * 100 + yearOfCentury, month, cursor.twoDigits()) * SECONDS_PER_DAY;
  if (Number.isNaN(midnight)) return false;
  if (cursor.peek() === NONE) {
    moment.set(Form.Date, midnight, 0);
    return true;
  }
  if ((cursor.peek() | 0x20) !== LETTER_T && cursor.peek() !== SPACE) return false;
  cursor.at++;
  return readClock(Form.Local, midnight, moment);
}

function readClock(form: Form, midnight: number, moment: Moment): boolean {
  const hour = cursor.twoDigits();
  const hasColons = cursor.take(COLON);
  const minute = cursor.twoDigits();
  const minuteEnd = cursor.at;
  const second =
    hasColons && cursor.take(COLON) ? cursor.twoDigits() : hasColons ? 0 : Math.max(cursor.twoDigits(), 0);
  const nanos = cursor.at > minuteEnd && (cursor.take(POINT) || cursor.take(COMMA)) ? cursor.fraction() : 0;
  const isEndOfDay = hour === 24 && (minute | second | nanos) === 0;
  const seconds = midnight + (isEndOfDay ? SECONDS_PER_DAY : secondOfDay(hour, minute, second));
  if (Number.isNaN(seconds) || nanos === NONE) return false;
  if (cursor.peek() === NONE) {
    moment.set(form, seconds, nanos);
    return true;
  }
  cursor.take(SPACE);
  const offset = cursor.offset();
  if (offset === undefined) return false;
  moment.set(form === Form.Local ? Form.Zoned : form, seconds, nanos, offset);
  return cursor.peek() === NONE || ZONE_LABEL.test(cursor.bytes.toString('latin1', cursor.at, cursor.end));
}
