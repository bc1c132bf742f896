import type { Span } from '../../core/message.ts';
import { Words } from '../convert/spelling.ts';
import { Cursor, NONE } from './cursor.ts';
import { epochDay, Form, type Moment, SECONDS_PER_DAY, secondOfDay } from './moment.ts';

/** What the steps of a pattern have read. */
class Parts {
  year: number = NONE;
  month: number = NONE;
  day: number = 1;
  hour: number = 0;
  minute: number = 0;
  second: number = 0;
  nanos: number = 0;
  /** 0 before noon and 12 after it. */
  halfDay: number = 0;
  weekday: number = NONE;
  offset: number | undefined = undefined;
}

/** False where the text does not match. */
type Step = (cursor: Cursor, parts: Parts) => boolean;

function numbered(names: string, first: number): Words {
  const spellings = names.split(' ').flatMap((name, index) => [
    [name, first + index],
    [name.slice(0, 3), first + index],
  ]);
  return new Words(Object.fromEntries(spellings));
}

const MONTHS: Words = numbered(
  'january february march april may june july august september october november december',
  1,
);
const WEEKDAYS: Words = numbered('thursday friday saturday sunday monday tuesday wednesday', 0);
const HALF_DAYS: Words = new Words({ am: 0, pm: 12 });
const TOKEN = /([a-zA-Z])\1*|'(?:[^']|'')+'|''|[^a-zA-Z']/gy;
const LETTERS = 'yyyy yy MM MMM dd EEE HH hh a mm ss SSS XXX';
const MISTAKEN_LETTERS: Readonly<Record<string, string>> = { Y: 'yyyy', D: 'dd', T: "'T'", f: 'SSS', A: 'a' };

function reads(part: Exclude<keyof Parts, 'offset'>, read: (cursor: Cursor) => number): Step {
  return (cursor, parts) => {
    const value = read(cursor);
    parts[part] = value;
    return value !== NONE;
  };
}

function letterStep(token: string, isFollowedByDigits: boolean): Step {
  const width = token.length;
  // Where a separator ends the number, a leading zero is not needed.
  const small = (cursor: Cursor): number => cursor.digits(isFollowedByDigits ? Math.min(width, 2) : 1, 2);
  switch (token[0]) {
    case 'y':
    case 'u':
      return reads('year', (cursor) =>
        width === 2 ? inThisCentury(cursor.twoDigits()) : cursor.digits(4, 4),
      );
    case 'M':
      return reads('month', (cursor) => (width < 3 ? small(cursor) : cursor.word(MONTHS)));
    case 'd':
      return reads('day', small);
    case 'E':
      return reads('weekday', (cursor) => cursor.word(WEEKDAYS));
    case 'H':
      return reads('hour', small);
    case 'h':
      return reads('hour', (cursor) => withinHalfDay(small(cursor)));
    case 'a':
      return reads('halfDay', (cursor) => cursor.word(HALF_DAYS));
    case 'm':
      return reads('minute', (cursor) => cursor.digits(Math.min(width, 2), 2));
    case 's':
      return reads('second', (cursor) => cursor.digits(Math.min(width, 2), 2));
    case 'S':
      return reads('nanos', (cursor) => cursor.fraction());
    case 'X':
    case 'x':
    case 'Z':
    case 'z':
      return (cursor, parts) => {
        parts.offset = cursor.offset();
        return parts.offset !== undefined;
      };
    default: {
      const instead = MISTAKEN_LETTERS[token[0]];
      const hint = instead ? `write ${instead}` : `use ${LETTERS}, and put other letters in single quotes`;
      throw new SyntaxError(`${token} has no meaning in a time pattern; ${hint}`);
    }
  }
}

function inThisCentury(year: number): number {
  return year === NONE ? NONE : 2000 + year;
}

function withinHalfDay(hour: number): number {
  return hour >= 1 && hour <= 12 ? hour % 12 : NONE;
}

function literalStep(token: string): Step {
  const bytes = Buffer.from((token.length > 2 ? token.slice(1, -1) : token).replaceAll("''", "'"));
  return (cursor) => bytes.every((byte) => cursor.take(byte));
}

/** A pattern in the letters of Java's DateTimeFormatter, with English names. */
export class TimePattern {
  /** What the values that match it say. */
  readonly form: Form;
  private readonly steps: readonly Step[];
  private readonly cursor: Cursor = new Cursor();
  private readonly parts: Parts = new Parts();

  /** Throws a SyntaxError that says what would be right. */
  constructor(pattern: string) {
    if (/%\w/.test(pattern))
      throw new SyntaxError('a time pattern is written with letters, as in yyyy-MM-dd HH:mm:ss');
    const tokens: string[] = pattern.match(TOKEN) ?? [];
    if (tokens.join('') !== pattern) throw new SyntaxError('the time pattern has a quote that is not closed');
    this.steps = tokens.map((token, index) =>
      /^[a-z]/i.test(token)
        ? letterStep(token, /^([yudHhmsS]|MM?$)/.test(tokens[index + 1] ?? ''))
        : literalStep(token),
    );
    this.form = formOf(tokens.map((token) => token[0].replace('u', 'y')).join(''));
  }

  read(text: Span, moment: Moment): boolean {
    const { cursor, parts } = this;
    cursor.reset(text);
    for (const step of this.steps) if (!step(cursor, parts)) return false;
    const day = this.form === Form.Time ? 0 : epochDay(parts.year, parts.month, parts.day);
    const seconds =
      day * SECONDS_PER_DAY + secondOfDay(parts.hour + parts.halfDay, parts.minute, parts.second);
    if (Number.isNaN(seconds) || cursor.peek() !== NONE) return false;
    moment.set(this.form, seconds, parts.nanos, parts.offset);
    // The wrong weekday shows that day and month are swapped.
    return parts.weekday === NONE || (day - parts.weekday) % 7 === 0;
  }
}

function formOf(letters: string): Form {
  const twice = /([yMdHhms]).*\1/.exec(letters)?.[1];
  if (twice) throw new SyntaxError(`the time pattern has ${twice} twice; MM is the month, and mm the minute`);
  const hasDate = /[yMd]/.test(letters);
  const hasTime = /[Hh]/.test(letters);
  if (hasDate ? !letters.includes('y') || !letters.includes('M') : !hasTime) {
    throw new SyntaxError('a time pattern needs a date (yyyy, MM, dd), a time (HH, mm) or both');
  }
  if (!hasTime && /[msS]/.test(letters))
    throw new SyntaxError('the time pattern has minutes or seconds, but no hour (HH)');
  if (letters.includes('h') !== letters.includes('a')) {
    throw new SyntaxError('hh counts to 12 and goes with a (AM or PM); for hours up to 23, write HH');
  }
  if (!hasDate) return Form.Time;
  if (/[XxZz]/.test(letters)) return Form.Zoned;
  return hasTime ? Form.Local : Form.Date;
}
