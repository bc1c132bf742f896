import { Kind, type LogicalType, type Slot, type TimeUnit } from '../../core/slots.ts';
import type { ConversionProblem } from '../convert/converter.ts';
import { type ExactNumber, POWERS_OF_TEN, SAFE_DIGITS } from '../convert/exact-number.ts';
import { isNumeric, TextBuffer, textOf } from '../convert/spelling.ts';
import { readIso } from './iso.ts';
import { Form, Moment, SECONDS_PER_DAY } from './moment.ts';
import { TimePattern } from './pattern.ts';

/** The formats that count from 1970, each with its digits after the second. */
export const EPOCH_FORMATS: ReadonlyMap<string, number> = new Map([
  ['unix', 0],
  ['unix_ms', 3],
  ['unix_us', 6],
  ['unix_ns', 9],
]);
export const DAYS_FORMAT = 'unix_days';
export const NAMED_FORMATS: readonly string[] = [...EPOCH_FORMATS.keys(), DAYS_FORMAT, 'base64'];

/** The problems that each type words in its own way. */
export const UNREADABLE = 'is not a time';
export const OUT_OF_RANGE = 'is out of range';

const BILLION = 1_000_000_000n;
const spelled: TextBuffer = new TextBuffer();

function digitsOf(unit: TimeUnit): number {
  if (unit === 'ms') return 3;
  if (unit === 'us') return 6;
  return unit === 'ns' ? 9 : 0;
}

function formOf(logicalType: LogicalType): Form {
  if (logicalType.is === 'instant') return Form.Zoned;
  if (logicalType.is === 'local-instant') return Form.Local;
  return logicalType.is === 'time' ? Form.Time : Form.Duration;
}

/** Reads a slot into `moment`: by the writer's schema if that gives a unit, or else by the column's `format`. */
export class TimeReader {
  readonly moment: Moment = new Moment();
  private readonly epochDigits: number | undefined;
  private readonly countsDays: boolean;
  private readonly pattern: TimePattern | undefined;
  private readonly exact: ExactNumber;

  constructor(format: string | undefined, exact: ExactNumber) {
    this.epochDigits = EPOCH_FORMATS.get(format ?? '');
    this.countsDays = format === DAYS_FORMAT;
    this.pattern =
      format === undefined || NAMED_FORMATS.includes(format) ? undefined : new TimePattern(format);
    this.exact = exact;
  }

  read(slot: Slot): ConversionProblem {
    const { logicalType, kind } = slot;
    if (logicalType !== undefined && logicalType.is !== 'decimal' && logicalType.is !== 'float32') {
      if (logicalType.is === 'date') return this.readDays(slot);
      return this.readCount(slot, digitsOf(logicalType.unit), formOf(logicalType));
    }
    if (this.pattern !== undefined) {
      if (kind !== Kind.Text && !isNumeric(slot)) return UNREADABLE;
      return this.pattern.read(kind === Kind.Text ? slot : spelled.fill(textOf(slot)), this.moment)
        ? undefined
        : UNREADABLE;
    }
    let problem: ConversionProblem = UNREADABLE;
    if (this.epochDigits !== undefined) problem = this.readCount(slot, this.epochDigits, Form.Count);
    else if (this.countsDays) problem = this.readDays(slot);
    // ISO 8601 cannot be mistaken for a count, so it is read whatever the unit.
    return problem === UNREADABLE && kind === Kind.Text && readIso(slot, this.moment) ? undefined : problem;
  }

  private readCount(slot: Slot, digits: number, form: Form): ConversionProblem {
    if (slot.kind !== Kind.Integer || slot.logicalType?.is === 'decimal')
      return this.readWideCount(slot, digits, form);
    const perSecond = POWERS_OF_TEN[digits];
    const seconds = Math.trunc(slot.number / perSecond);
    const rest = slot.number - seconds * perSecond;
    this.moment.set(form, seconds, rest * POWERS_OF_TEN[9 - digits]);
    return undefined;
  }

  private readWideCount(slot: Slot, digits: number, form: Form): ConversionProblem {
    const { exact, moment } = this;
    if (slot.kind === Kind.BigInteger && digits === 9 && slot.logicalType?.is !== 'decimal') {
      moment.set(form, Number(slot.big / BILLION), Number(slot.big % BILLION));
      return Number.isSafeInteger(moment.seconds) ? undefined : OUT_OF_RANGE;
    }
    if (exact.read(slot) !== undefined) return UNREADABLE;
    if (exact.magnitude > digits + SAFE_DIGITS) return OUT_OF_RANGE;
    if (exact.fractionDigits() > 9 - digits) return 'is finer than a nanosecond; use type: double or decimal';
    moment.set(form, exact.part(digits, digits + SAFE_DIGITS), exact.part(digits - 9, digits));
    return undefined;
  }

  private readDays(slot: Slot): ConversionProblem {
    const problem = this.readCount(slot, 0, Form.Date);
    if (problem !== undefined) return problem;
    this.moment.seconds *= SECONDS_PER_DAY;
    return this.moment.nanos === 0 ? undefined : 'is not a whole number of days; use type: double';
  }
}
