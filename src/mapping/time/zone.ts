import { spanOf } from '../../core/message.ts';
import { didYouMean } from '../../core/suggest.ts';
import { NONE, TimeCursor } from './cursor.ts';
import { SECONDS_PER_DAY } from './moment.ts';

const MAX_CACHED_DAYS = 50_000;

/** The offsets around one day. No zone changes its clocks twice within three days. */
interface Clocks {
  readonly before: number;
  readonly after: number;
  /** The first second of `after`, since 1970 in UTC. */
  readonly change: number;
}

export interface Zone {
  readonly name: string;
  /** The offset of a wall-clock time, unless a clock change skipped or repeated it. */
  offsetOf(localSeconds: number): number | 'skipped' | 'repeated';
}

const zones: Map<string, Zone> = new Map();

/** Throws a SyntaxError that says what would be right. */
export function zoneNamed(name: string): Zone {
  const fixed = parseOffset(name);
  if (fixed !== undefined) return { name, offsetOf: () => fixed };
  const zone = zones.get(name) ?? new Region(name);
  zones.set(name, zone);
  return zone;
}

/** Asking the platform takes microseconds, so it is asked once for each day. */
class Region implements Zone {
  private readonly offsetAt: (utcSeconds: number) => number;
  private readonly days: Map<number, Clocks> = new Map();

  constructor(readonly name: string) {
    this.offsetAt = platformOffsets(name);
  }

  offsetOf(localSeconds: number): number | 'skipped' | 'repeated' {
    const day = Math.floor(localSeconds / SECONDS_PER_DAY) | 0;
    const { before, after, change } = this.days.get(day) ?? this.lookUp(day);
    const fitsBefore = localSeconds - before < change;
    const fitsAfter = localSeconds - after >= change;
    if (fitsBefore === fitsAfter) return fitsBefore ? 'repeated' : 'skipped';
    return fitsBefore ? before : after;
  }

  private lookUp(day: number): Clocks {
    let early = (day - 1) * SECONDS_PER_DAY;
    let change = (day + 2) * SECONDS_PER_DAY;
    const before = this.offsetAt(early);
    const after = this.offsetAt(change);
    while (before !== after && change - early > 1) {
      const middle = Math.floor((early + change) / 2);
      if (this.offsetAt(middle) === before) early = middle;
      else change = middle;
    }
    if (this.days.size === MAX_CACHED_DAYS) this.days.clear();
    const clocks = { before, after, change };
    this.days.set(day, clocks);
    return clocks;
  }
}

function parseOffset(text: string): number | undefined {
  const cursor = new TimeCursor();
  cursor.reset(spanOf(Buffer.from(text)));
  const offset = cursor.offset();
  return cursor.peek() === NONE ? offset : undefined;
}

function platformOffsets(name: string): (utcSeconds: number) => number {
  // The platform would take BST for Bangladesh, and EST for a zone without summer time.
  if (/^[a-z]{3,4}$/i.test(name)) {
    throw new SyntaxError(
      `${name} is ambiguous; name a place, such as Europe/Berlin, or an offset, such as "+01:00"`,
    );
  }
  let format: Intl.DateTimeFormat;
  try {
    format = new Intl.DateTimeFormat('en-US', { timeZone: name, timeZoneName: 'longOffset' });
  } catch (error) {
    if (!(error instanceof RangeError)) throw error;
    const hint = didYouMean(name, Intl.supportedValuesOf('timeZone'));
    throw new SyntaxError(
      `is not a time zone${hint || '; write one such as Europe/Berlin, UTC or "+01:00"'}`,
    );
  }
  return (utcSeconds) => {
    const written = format.format(utcSeconds * 1000);
    const offset = parseOffset(written.slice(written.indexOf('GMT')));
    if (offset === undefined) throw new RangeError(`No offset in ${written}`);
    return offset;
  };
}
