import type { Span } from '../../core/message.ts';
import { NONE, TimeCursor } from './cursor.ts';
import { epochDay, Form, type Moment, SECONDS_PER_DAY, secondOfDay } from './moment.ts';

const DASH = 0x2d;
const COLON = 0x3a;
const POINT = 0x2e;
const COMMA = 0x2c;
const SPACE = 0x20;
const LETTER_T = 0x74;
/** Java adds `[Europe/Berlin]` after the offset, and Go ` CET`. */
const ZONE_LABEL = /^(\[[\w/+:-]+\]| [A-Z]{3,5})$/;

/** Any other byte makes a pair negative. */
const DIGITS: Int16Array = Int16Array.from({ length: 256 }, (_, byte) =>
  byte >= 0x30 && byte <= 0x39 ? byte - 0x30 : -100,
);

const cursor: TimeCursor = new TimeCursor();

function pair(bytes: Buffer, at: number): number {
  return DIGITS[bytes[at]] * 10 + DIGITS[bytes[at + 1]];
}

/** Reads a date, a time or both, in ISO 8601 and the spellings near it. False if the text is none of them. */
export function readIso(text: Span, moment: Moment): boolean {
  const { bytes, start, end } = text;
  if (end - start < 'HH:mm'.length) return false;
  if (bytes[start + 2] === COLON) return readClock(text, start, Form.Time, 0, moment);
  // The basic format has no separators.
  const gap = bytes[start + 4] === DASH ? 1 : 0;
  const dateEnd = start + 8 + 2 * gap;
  if (dateEnd > end || (gap === 1 && bytes[start + 7] !== DASH)) return false;
  const yearOfCentury = pair(bytes, start + 2);
  const year = yearOfCentury < 0 ? NONE : pair(bytes, start) * 100 + yearOfCentury;
  const day = epochDay(year, pair(bytes, start + 4 + gap), pair(bytes, dateEnd - 2));
  if (day === undefined) return false;
  if (dateEnd === end) {
    moment.set(Form.Date, day * SECONDS_PER_DAY, 0);
    return true;
  }
  if ((bytes[dateEnd] | 0x20) !== LETTER_T && bytes[dateEnd] !== SPACE) return false;
  return readClock(text, dateEnd + 1, Form.Local, day, moment);
}

function readClock(text: Span, start: number, form: Form, day: number, moment: Moment): boolean {
  const { bytes, end } = text;
  const gap = start + 2 < end && bytes[start + 2] === COLON ? 1 : 0;
  const minuteEnd = start + 4 + gap;
  if (minuteEnd > end) return false;
  const secondEnd = minuteEnd + 2 + gap;
  const hasSeconds =
    secondEnd <= end && (gap === 1 ? bytes[minuteEnd] === COLON : DIGITS[bytes[minuteEnd]] >= 0);
  const hasFraction =
    hasSeconds && secondEnd < end && (bytes[secondEnd] === POINT || bytes[secondEnd] === COMMA);
  cursor.reset(text);
  cursor.at = hasSeconds ? secondEnd + Number(hasFraction) : minuteEnd;

  const hour = pair(bytes, start);
  const minute = pair(bytes, minuteEnd - 2);
  const second = hasSeconds ? pair(bytes, secondEnd - 2) : 0;
  const nanos = hasFraction ? cursor.fraction() : 0;
  const isEndOfDay = hour === 24 && (minute | second | nanos) === 0;
  const seconds = isEndOfDay ? SECONDS_PER_DAY : secondOfDay(hour, minute, second);
  if (seconds === undefined || nanos === NONE) return false;
  moment.set(form, day * SECONDS_PER_DAY + seconds, nanos);
  return cursor.at === end || readOffset(moment);
}

function readOffset(moment: Moment): boolean {
  cursor.take(SPACE);
  const offset = cursor.offset();
  if (offset === undefined) return false;
  moment.offset = offset;
  if (moment.form === Form.Local) moment.form = Form.Zoned;
  return cursor.at === cursor.end || ZONE_LABEL.test(cursor.bytes.toString('latin1', cursor.at, cursor.end));
}
