import { Kind, type Slot } from '../../core/slots.ts';
import type { IntColumn, LongColumn } from '../../table/columns.ts';
import { DurationReader } from '../time/duration.ts';
import { epochDay, Form, SECONDS_PER_DAY } from '../time/moment.ts';
import {
  DAYS_FORMAT,
  EPOCH_FORMATS,
  NAMED_FORMATS,
  OUT_OF_RANGE,
  TimeReader,
  UNREADABLE,
} from '../time/reader.ts';
import { type Zone, zoneNamed } from '../time/zone.ts';
import {
  appendScalars,
  type ConversionProblem,
  type ConversionSettings,
  type Converter,
} from './converter.ts';
import { ExactNumber } from './exact-number.ts';
import { fitsLong } from './numbers.ts';
import type { Selection } from './selection.ts';

/** Seconds since 1970 below this, up to the year 2128, suggest their unit. */
const PLAUSIBLE_SECONDS = 5e9;
/** No offset brings a time past this into range. */
const FAR_SECONDS: number = 2 ** 63 / 1e9 + SECONDS_PER_DAY;
const UNIT_HINT = 'set format to its unit: unix (seconds), unix_ms, unix_us or unix_ns';

const WHAT_IT_IS: Readonly<Record<Form, string>> = {
  [Form.Count]: 'is a count; use type: long',
  [Form.Zoned]: 'has a date and a time of day; use type: instant',
  [Form.Local]: 'has a date and a time of day; use type: instant',
  [Form.Date]: 'is a date; use type: date',
  [Form.Time]: 'is a time of day; use type: time',
  [Form.Duration]: 'is a duration; use type: duration',
};

/** What the four types share: the reader, and the wording of its problems. */
class TimeInput {
  readonly reader: TimeReader;
  private readonly exact: ExactNumber;
  private readonly format: string | undefined;

  constructor(settings: ConversionSettings) {
    this.exact = new ExactNumber(settings.limits.numberLength);
    this.reader = new TimeReader(settings.format, this.exact);
    this.format = settings.format;
  }

  /** The epoch format under which a number would be a likely time. */
  likelyFormat(slot: Slot): string | undefined {
    if (slot.logicalType !== undefined || this.exact.read(slot) !== undefined) return undefined;
    const size = Math.abs(this.exact.toDouble());
    return [...EPOCH_FORMATS].find(([, digits]) => size < PLAUSIBLE_SECONDS * 10 ** digits)?.[0];
  }

  unreadable(slot: Slot, example: string, unitHint: string): string {
    const { format } = this;
    if (format === undefined) {
      if (this.exact.read(slot) === undefined) return `is a number with no unit; ${unitHint}`;
      return `is not a valid value such as ${example}; set format, or list it in null_if`;
    }
    const cause = NAMED_FORMATS.includes(format)
      ? `is not a number, as ${format} needs`
      : `does not match ${format}`;
    return `${cause}; change format, or list it in null_if`;
  }
}

export class InstantConverter implements Converter<LongColumn> {
  private readonly input: TimeInput;
  private readonly zone: Zone | undefined;
  private readonly fromConnect: boolean;

  constructor(settings: ConversionSettings) {
    this.input = new TimeInput(settings);
    this.zone = settings.zone === undefined ? undefined : zoneNamed(settings.zone);
    this.fromConnect = settings.fromConnect;
  }

  append(slot: Slot, column: LongColumn): ConversionProblem {
    const { reader } = this.input;
    const { moment } = reader;
    const problem = reader.read(slot) ?? (moment.form > Form.Zoned ? this.findOffset(slot) : undefined);
    if (problem !== undefined) return this.explain(problem, slot);
    const seconds = moment.seconds - moment.offset;
    if (!fitsLong(seconds, moment.nanos)) return this.explain(OUT_OF_RANGE, slot);
    column.appendScaled(seconds, 1e9, moment.nanos);
    return undefined;
  }

  appendMany(selection: Selection, from: number, column: LongColumn): number {
    return appendScalars(this, selection, from, column);
  }

  private findOffset(slot: Slot): ConversionProblem {
    const { moment } = this.input.reader;
    if (moment.form !== Form.Local && moment.form !== Form.Date) return WHAT_IT_IS[moment.form];
    if (Math.abs(moment.seconds) > FAR_SECONDS) return OUT_OF_RANGE;
    if (this.zone === undefined) {
      // Debezium defines its timestamps without a zone as counts in UTC.
      if (this.fromConnect && slot.logicalType?.is === 'local-instant') return undefined;
      return 'names no time zone; set zone, such as zone: UTC or zone: Europe/Berlin';
    }
    const offset = this.zone.offsetOf(moment.seconds);
    if (typeof offset === 'string') {
      return `was ${offset} by a clock change in ${this.zone.name}; send an offset with it, or set zone to one, such as "+01:00"`;
    }
    moment.offset = offset;
    return undefined;
  }

  private explain(problem: string, slot: Slot): string {
    if (problem !== UNREADABLE && problem !== OUT_OF_RANGE) return problem;
    const likely = this.input.likelyFormat(slot);
    const unitHint = likely && `its size suggests format: ${likely}`;
    if (problem === UNREADABLE)
      return this.input.unreadable(slot, '2024-03-05T12:00:00Z', unitHint ?? UNIT_HINT);
    return `is outside the years 1677 to 2262; ${unitHint ?? 'list it in null_if, or use type: string'}`;
  }
}

const FIRST_DAY = epochDay(0, 1, 1) as number;
const LAST_DAY = epochDay(9999, 12, 31) as number;
const NOT_A_YEAR = 'is outside the years 0 to 9999; check format, or list it in null_if';

export class DateConverter implements Converter<IntColumn> {
  private readonly input: TimeInput;

  constructor(settings: ConversionSettings) {
    this.input = new TimeInput(settings);
  }

  append(slot: Slot, column: IntColumn): ConversionProblem {
    const { reader } = this.input;
    const problem = reader.read(slot);
    if (problem === UNREADABLE) {
      return this.input.unreadable(
        slot,
        '2024-03-05',
        `set format: ${DAYS_FORMAT}, unix_ms or yyyyMMdd, as fits`,
      );
    }
    if (problem !== undefined) return problem === OUT_OF_RANGE ? NOT_A_YEAR : problem;
    const { form, seconds, nanos } = reader.moment;
    if (form === Form.Time || form === Form.Duration) return WHAT_IT_IS[form];
    const day = seconds / SECONDS_PER_DAY;
    if (day < FIRST_DAY || day > LAST_DAY + 1) return NOT_A_YEAR;
    if (!Number.isInteger(day) || nanos !== 0) return WHAT_IT_IS[Form.Zoned];
    if (day > LAST_DAY) return NOT_A_YEAR;
    column.append(day);
    return undefined;
  }
}

const NOT_WITHIN_A_DAY = 'is not within one day; use type: duration';

export class TimeConverter implements Converter<LongColumn> {
  private readonly input: TimeInput;

  constructor(settings: ConversionSettings) {
    this.input = new TimeInput(settings);
  }

  append(slot: Slot, column: LongColumn): ConversionProblem {
    const { reader } = this.input;
    const problem = reader.read(slot);
    if (problem === UNREADABLE) return this.input.unreadable(slot, '14:30:00', UNIT_HINT);
    if (problem !== undefined) return problem === OUT_OF_RANGE ? NOT_WITHIN_A_DAY : problem;
    const { form, seconds, nanos, offset } = reader.moment;
    if (form !== Form.Time && form !== Form.Count) return WHAT_IT_IS[form];
    if (offset !== 0) return 'has an offset that a time of day would lose; use type: string';
    if (seconds < 0 || seconds >= SECONDS_PER_DAY) return NOT_WITHIN_A_DAY;
    column.appendScaled(seconds, 1e9, nanos);
    return undefined;
  }
}

const TOO_LONG = 'is longer than 292 years; check format, or list it in null_if';

export class DurationConverter implements Converter<LongColumn> {
  private readonly durations: DurationReader = new DurationReader();
  private readonly input: TimeInput;

  constructor(settings: ConversionSettings) {
    this.input = new TimeInput(settings);
  }

  append(slot: Slot, column: LongColumn): ConversionProblem {
    const { reader } = this.input;
    const { moment } = reader;
    const isSpelled = slot.kind === Kind.Text && this.durations.read(slot, moment);
    let problem = isSpelled ? undefined : reader.read(slot);
    // 01:30 reads as a time of day, but could be hours or minutes.
    if (problem === undefined && slot.kind === Kind.Text && moment.form === Form.Time) problem = UNREADABLE;
    if (problem === UNREADABLE) return this.input.unreadable(slot, 'PT1H30M, 01:30:00 or 1h30m', UNIT_HINT);
    if (problem !== undefined) return problem === OUT_OF_RANGE ? TOO_LONG : problem;
    if (moment.hasDate()) return WHAT_IT_IS[moment.form];
    if (!fitsLong(moment.seconds, moment.nanos)) return TOO_LONG;
    column.appendScaled(moment.seconds, 1e9, moment.nanos);
    return undefined;
  }
}
