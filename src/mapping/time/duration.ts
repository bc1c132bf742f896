import type { Span } from '../../core/message.ts';
import { SAFE_DIGITS } from '../convert/exact-number.ts';
import { lowerCase } from '../convert/spelling.ts';
import { NONE, TimeCursor } from './cursor.ts';
import { Form, type Moment, SECONDS_PER_DAY } from './moment.ts';

const PLUS = 0x2b;
const MINUS = 0x2d;
const POINT = 0x2e;
const COMMA = 0x2c;
const COLON = 0x3a;
const LETTER_P = 0x70;
const LETTER_T = 0x74;

/** Lasts `seconds / parts` seconds. Months and years have no fixed length, so only an amount of zero is accepted. */
interface Unit {
  readonly letters: Buffer;
  readonly seconds: number;
  readonly parts: number;
}

function unit(letters: string, seconds: number, parts: number = 1): Unit {
  return { letters: Buffer.from(letters), seconds, parts };
}

const DAYS: Unit = unit('d', SECONDS_PER_DAY);
const CLOCK_UNITS: readonly Unit[] = [unit('h', 3600), unit('m', 60), unit('s', 1)];
const DATE_UNITS: readonly Unit[] = [
  unit('y', Number.NaN),
  unit('m', Number.NaN),
  unit('w', 7 * SECONDS_PER_DAY),
  DAYS,
];
/** Longer names come first, so that ms is not taken for m. */
const SHORT_UNITS: readonly Unit[] = [
  unit('ms', 1, 1e3),
  unit('us', 1, 1e6),
  unit('µs', 1, 1e6),
  unit('ns', 1, 1e9),
  DAYS,
  ...CLOCK_UNITS,
];

/** Reads PT1H30M, 01:30:00 or 1h30m. */
export class DurationReader {
  private readonly cursor: TimeCursor = new TimeCursor();
  private seconds: number = Number.NaN;
  private nanos: number = Number.NaN;

  /** False for anything else, and for parts of a nanosecond. */
  read(text: Span, moment: Moment): boolean {
    const { cursor } = this;
    cursor.reset(text);
    this.seconds = 0;
    this.nanos = 0;
    const sign = cursor.take(MINUS) ? -1 : 1;
    if (sign > 0) cursor.take(PLUS);
    if (!this.readUnsigned() || cursor.peek() !== NONE) return false;
    if (Number.isNaN(this.seconds) || !Number.isInteger(this.nanos)) return false;
    const carried = Math.trunc(this.nanos / 1e9);
    moment.set(Form.Duration, sign * (this.seconds + carried), sign * (this.nanos - carried * 1e9));
    return true;
  }

  private readUnsigned(): boolean {
    const { cursor } = this;
    if (this.takeLetter(LETTER_P)) {
      const hasDays = this.readAmounts(DATE_UNITS, true);
      return this.takeLetter(LETTER_T) ? this.readAmounts(CLOCK_UNITS, true) : hasDays;
    }
    const start = cursor.at;
    const hours = cursor.digits(1, SAFE_DIGITS);
    if (hours !== NONE && cursor.take(COLON)) return this.readClock(hours);
    cursor.at = start;
    return this.readAmounts(SHORT_UNITS, false);
  }

  /** The seconds are needed, since 01:30 could be hours or minutes. */
  private readClock(hours: number): boolean {
    const { cursor } = this;
    const minutes = cursor.twoDigits();
    const seconds = cursor.take(COLON) ? cursor.twoDigits() : NONE;
    this.nanos = cursor.take(POINT) ? cursor.fraction() : 0;
    this.seconds = hours * 3600 + minutes * 60 + seconds;
    return Math.min(minutes, seconds, this.nanos) >= 0 && Math.max(minutes, seconds) < 60;
  }

  /** False if there is no amount. The cursor stops before one that it cannot read. */
  private readAmounts(units: readonly Unit[], isIso: boolean): boolean {
    const { cursor } = this;
    const first = cursor.at;
    let next = first;
    for (let count = 0; count < units.length && this.readAmount(units, isIso); count++) next = cursor.at;
    cursor.at = next;
    return next > first;
  }

  private readAmount(units: readonly Unit[], isIso: boolean): boolean {
    const { cursor } = this;
    // Java writes the sign on each amount.
    const sign = isIso && cursor.take(MINUS) ? -1 : 1;
    const whole = cursor.digits(1, SAFE_DIGITS);
    const billionths = cursor.take(POINT) || cursor.take(COMMA) ? cursor.fraction() : 0;
    const found = whole === NONE || billionths === NONE ? undefined : this.takeUnit(units, isIso);
    if (found === undefined) return false;
    if (whole === 0 && billionths === 0) return true;
    const { seconds, parts } = found;
    const wholeSeconds = Math.floor(whole / parts);
    this.seconds += sign * wholeSeconds * seconds;
    this.nanos +=
      (sign * billionths * seconds) / parts + sign * (whole - wholeSeconds * parts) * (1e9 / parts);
    return true;
  }

  /** Outside ISO 8601, a capital M may mean months. */
  private takeUnit(units: readonly Unit[], isIso: boolean): Unit | undefined {
    for (const candidate of units) {
      if (isIso ? this.takeLetter(candidate.letters[0]) : this.cursor.takeAll(candidate.letters))
        return candidate;
    }
    return undefined;
  }

  private takeLetter(letter: number): boolean {
    const next = this.cursor.peek();
    return lowerCase(next) === letter && this.cursor.take(next);
  }
}
