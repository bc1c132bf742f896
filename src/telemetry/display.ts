import type { PipelineState } from '../core/status.ts';
import { printable, showable } from './safe-text.ts';
import type { Color, Screen } from './screen.ts';
import type { Reading } from './trends.ts';

const TITLES = ['PIPELINE', 'STATE', 'MSG/S', 'ROWS', 'LAG', 'DEAD'];
const STATE_COLUMN = 1;
const MIN_NUMBER_WIDTH = 5;
const BAR_WIDTH = 10;
const STATE_COLORS: Readonly<Record<PipelineState, Color>> = {
  live: 'green',
  restoring: 'cyan',
  incomplete: 'yellow',
  paused: 'yellow',
  failed: 'red',
};

/** The table of pipelines at the foot of a terminal. */
export class Display {
  constructor(
    private readonly screen: Screen,
    private readonly secrets: ReadonlySet<string>,
  ) {}

  show(readings: readonly Reading[]): void {
    const room = Math.max(1, Math.floor((this.screen.output.rows || 24) / 2) - 2);
    if (readings.length <= room + 1) {
      this.screen.setFooter(this.lines(readings));
      return;
    }
    const troubledFirst = readings.toSorted(
      (a, b) => Number(a.state === 'live') - Number(b.state === 'live'),
    );
    const rest = this.screen.paint('dim', `and ${readings.length - room} more`);
    this.screen.setFooter([...this.lines(troubledFirst.slice(0, room)), rest]);
  }

  /** Leaves the final figures behind as ordinary lines. */
  close(readings: readonly Reading[]): void {
    this.screen.setFooter([]);
    for (const line of this.lines(readings)) this.screen.print(line);
  }

  private lines(readings: readonly Reading[]): string[] {
    if (readings.length === 0) return [];
    const { screen } = this;
    const [titles, ...rows] = aligned([TITLES, ...readings.map(cellsOf)]);
    const heading = titles.join('  ');
    const room = (screen.output.columns || 80) - heading.length - 2;
    const lines = readings.map((reading, index) => {
      const cells = rows[index];
      const note = showable(noteOn(reading), this.secrets);
      cells[STATE_COLUMN] = screen.paint(STATE_COLORS[reading.state], cells[STATE_COLUMN]);
      if (note !== '' && room > 1) cells.push(note.length > room ? `${note.slice(0, room - 1)}…` : note);
      return cells.join('  ');
    });
    return [screen.paint('dim', heading), ...lines];
  }
}

function cellsOf({ pipeline, state, rate, rows, lag, deadLetters }: Reading): string[] {
  return [printable(pipeline), state, ...[rate, rows, lag, deadLetters].map(compact)];
}

function aligned(table: readonly string[][]): string[][] {
  const widths = TITLES.map((_, column) => Math.max(...table.map((cells) => cells[column].length)));
  return table.map((cells) =>
    cells.map((cell, column) =>
      column <= STATE_COLUMN
        ? cell.padEnd(widths[column])
        : cell.padStart(Math.max(widths[column], MIN_NUMBER_WIDTH)),
    ),
  );
}

function noteOn({ state, stalled, reason, progress, caughtUp, secondsLeft }: Reading): string {
  if (stalled) return 'stalled: work waits and nothing moves';
  const left = secondsLeft === undefined ? '' : `, ${shortDuration(secondsLeft)} left`;
  if (state === 'restoring' && progress !== undefined) return `${bar(progress)}${left}`;
  if (state === 'live' && caughtUp !== undefined) return `${bar(caughtUp)}${left} (catching up)`;
  return reason;
}

function bar(fraction: number): string {
  const percent = Math.floor(100 * Math.min(Math.max(fraction, 0), 1));
  return `${'█'.repeat(Math.floor((percent * BAR_WIDTH) / 100)).padEnd(BAR_WIDTH, '░')} ${percent}%`;
}

function shortDuration(seconds: number): string {
  if (seconds < 100) return `${Math.ceil(seconds)}s`;
  return seconds < 6000 ? `${Math.round(seconds / 60)}m` : `${Math.round(seconds / 3600)}h`;
}

function compact(count: number): string {
  if (count < 10_000) return String(Number(count.toFixed(count < 10 ? 1 : 0)));
  const rounded = Number(count.toPrecision(3));
  const thousands = Math.min(Math.floor(Math.log10(rounded) / 3), 4);
  return `${(rounded / 1000 ** thousands).toPrecision(3)}${' kMGT'[thousands]}`;
}
