export const SECONDS_PER_DAY = 86_400;

/** What a time value says. */
export const Form = {
  /** A number with a unit, which is an instant, a time or a duration as the column's type says. */
  Count: 0,
  /** A date and a time with an offset. */
  Zoned: 1,
  Local: 2,
  Date: 3,
  Time: 4,
  Duration: 5,
} as const;
export type Form = (typeof Form)[keyof typeof Form];

/** A reused time value of any form. */
export class Moment {
  form: Form = Form.Count;
  /** As the wall clock shows it: since 1970, or since midnight for a time. */
  seconds: number = Number.NaN;
  /** From 0 up to a second, also where `seconds` is negative. */
  nanos: number = 0;
  /** In seconds east of UTC. */
  offset: number = 0;

  /** `nanos` may be negative, down to minus one second. */
  set(form: Form, seconds: number, nanos: number, offset: number = 0): void {
    this.form = form;
    this.seconds = nanos < 0 ? seconds - 1 : seconds;
    this.nanos = (nanos < 0 ? nanos + 1e9 : nanos) | 0;
    this.offset = offset;
  }

  /** Where one of two dates has no offset, their wall clocks are compared. NaN for values of different sorts. */
  compare(other: Moment): number {
    const isAlike = this.form === other.form;
    if (!isAlike && !(this.hasDate() && other.hasDate())) return Number.NaN;
    return (
      this.seconds - other.seconds - (isAlike ? this.offset - other.offset : 0) || this.nanos - other.nanos
    );
  }

  hasDate(): boolean {
    return this.form === Form.Zoned || this.form === Form.Local || this.form === Form.Date;
  }
}

const DAYS_BEFORE_MONTH: Int32Array = Int32Array.of(
  0,
  31,
  59,
  90,
  120,
  151,
  181,
  212,
  243,
  273,
  304,
  334,
  365,
);
const DAYS_BEFORE_1970 = 719_528;

/** Days since 1970 for a year from 0 on, or undefined if there is no such day. */
export function epochDay(year: number, month: number, day: number): number | undefined {
  if (year < 0 || month < 1 || month > 12 || day < 1) return undefined;
  const leapDay = year % 4 === 0 && (year % 100 !== 0 || year % 400 === 0) ? 1 : 0;
  const dayOfYear = DAYS_BEFORE_MONTH[month - 1] + (month > 2 ? leapDay : 0) + day;
  if (dayOfYear > DAYS_BEFORE_MONTH[month] + (month > 1 ? leapDay : 0)) return undefined;
  const leapYears = ((year + 3) >> 2) - (((year + 99) / 100) | 0) + (((year + 399) / 400) | 0);
  return year * 365 + leapYears + dayOfYear - 1 - DAYS_BEFORE_1970;
}

/** Seconds since midnight, or undefined if no clock shows this. */
export function secondOfDay(hour: number, minute: number, second: number): number | undefined {
  if ((hour | minute | second) < 0 || hour > 23 || minute > 59 || second > 59) return undefined;
  return hour * 3600 + minute * 60 + second;
}
