import { laterOrAtExit } from './exit.ts';

export type Level = 'debug' | 'info' | 'warn' | 'error';

export interface Entry {
  readonly level: Level;
  readonly message: string;
  readonly fields: Readonly<Record<string, unknown>>;
}

const WINDOW_MS = 30_000;
/** Lines that differ only in numbers may be about different partitions, so this many of them are written. */
const VARIANTS_PER_WINDOW = 10;
const MAX_SERIES = 1000;

interface Series {
  readonly written: Set<string>;
  held: number;
  last: Entry;
}

/** Writes an entry at once, and then counts its repeats into one line for each window. */
export class Repeats {
  private readonly series: Map<string, Series> = new Map();
  private readonly write: (entry: Entry) => void;

  constructor(write: (entry: Entry) => void) {
    this.write = write;
  }

  add(entry: Entry): void {
    const exact = JSON.stringify(entry);
    const key = `${entry.fields.pipeline} ${exact.replace(/\d+/g, '0')}`;
    const series = this.series.get(key) ?? this.begin(key, entry, new Set());
    if (series.written.has(exact) || series.written.size === VARIANTS_PER_WINDOW) {
      series.held++;
      series.last = entry;
    } else {
      series.written.add(exact);
      this.write(entry);
    }
  }

  private begin(key: string, last: Entry, written: Set<string>): Series {
    const series: Series = { written, held: 0, last };
    if (this.series.size === MAX_SERIES) return series;
    this.series.set(key, series);
    laterOrAtExit(WINDOW_MS, () => {
      this.series.delete(key);
      if (series.held === 0) return;
      this.write({ ...series.last, fields: { ...series.last.fields, repeated: series.held } });
      this.begin(key, series.last, written);
    });
    return series;
  }
}
