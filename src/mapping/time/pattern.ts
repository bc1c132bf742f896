import type { Span } from '../../core/message.ts';
import { Words } from '../convert/spelling.ts';
import { NONE, TimeCursor } from './cursor.ts';
import { epochDay, Form, type Moment, SECONDS_PER_DAY, secondOfDay } from './moment.ts';

/** Where each step puts what it has read. `HalfDay` is 0 before noon and 12 after it. */
const Part = {
  Year: 0,
  Month: 1,
  Day: 2,
  Hour: 3,
  HalfDay: 4,
  Minute: 5,
  Second: 6,
  Nanos: 7,
  Weekday: 8,
  Offset: 9,
  Nothing: 10,
} as const;

/** Gives NONE where the text does not match. */
type Read = (cursor: TimeCursor) => number;

interface Step {
  readonly part: number;
  readonly read: Read;
}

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

/** Keeps offsets clear of NONE. */
const OFFSET_BIAS: number = SECONDS_PER_DAY;

function step(part: number, read: Read): Step {
  return { part, read };
}

function letterStep(token: string, isFollowedByDigits: boolean): Step {
  const width = token.length;
  const padded: Read = (cursor) => (width > 1 ? cursor.twoDigits() : cursor.digits(1, 2));
  // Where a separator ends the number, a leading zero is not needed.
  const small: Read = isFollowedByDigits ? padded : (cursor): number => cursor.digits(1, 2);
  switch (token[0]) {
    case 'y':
    case 'u':
      return step(Part.Year, (cursor) =>
        width === 2 ? inThisCentury(cursor.twoDigits()) : cursor.digits(4, 4),
      );
    case 'M':
      return width < 3 ? step(Part.Month, small) : step(Part.Month, (cursor) => cursor.word(MONTHS));
    case 'd':
      return step(Part.Day, small);
    case 'E':
      return step(Part.Weekday, (cursor) => cursor.word(WEEKDAYS));
    case 'H':
      return step(Part.Hour, small);
    case 'h':
      return step(Part.Hour, (cursor) => withinHalfDay(small(cursor)));
    case 'a':
      return step(Part.HalfDay, (cursor) => cursor.word(HALF_DAYS));
    case 'm':
      return step(Part.Minute, padded);
    case 's':
      return step(Part.Second, padded);
    case 'S':
      return step(Part.Nanos, (cursor) => cursor.fraction());
    case 'X':
    case 'x':
    case 'Z':
    case 'z':
      return step(Part.Offset, (cursor) => (cursor.offset() ?? NONE - OFFSET_BIAS) + OFFSET_BIAS);
    default: {
      const instead = MISTAKEN_LETTERS[token[0]];
      const hint = instead ? `write ${instead}` : `use ${LETTERS}, and put other letters in single quotes`;
      throw new SyntaxError(`${token} has no logicalType in a time pattern; ${hint}`);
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
  const [first] = bytes;
  if (bytes.length === 1) return step(Part.Nothing, (cursor) => (cursor.take(first) ? 0 : NONE));
  return step(Part.Nothing, (cursor) => (cursor.takeAll(bytes) ? 0 : NONE));
}

/** A pattern in the letters of Java's DateTimeFormatter, with English names. */
export class TimePattern {
  /** What the values that match it say. */
  readonly form: Form;
  private readonly steps: readonly Step[];
  private readonly cursor: TimeCursor = new TimeCursor();
  private readonly parts: Int32Array = new Int32Array(Part.Nothing + 1);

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
    this.parts[Part.Day] = 1;
    this.parts[Part.Weekday] = NONE;
    this.parts[Part.Offset] = OFFSET_BIAS;
    this.form = formOf(tokens.map((token) => token[0].replace('u', 'y')).join(''));
  }

  read(text: Span, moment: Moment): boolean {
    const { cursor, parts, steps } = this;
    cursor.reset(text);
    for (let index = 0; index < steps.length; index++) {
      const { part, read } = steps[index];
      parts[part] = read(cursor);
      if (parts[part] === NONE) return false;
    }
    const day = this.form === Form.Time ? 0 : epochDay(parts[Part.Year], parts[Part.Month], parts[Part.Day]);
    const second = secondOfDay(
      parts[Part.Hour] + parts[Part.HalfDay],
      parts[Part.Minute],
      parts[Part.Second],
    );
    if (day === undefined || second === undefined || cursor.peek() !== NONE) return false;
    moment.set(
      this.form,
      day * SECONDS_PER_DAY + second,
      parts[Part.Nanos],
      parts[Part.Offset] - OFFSET_BIAS,
    );
    // The wrong weekday shows that day and month are swapped.
    return parts[Part.Weekday] === NONE || (day - parts[Part.Weekday]) % 7 === 0;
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
