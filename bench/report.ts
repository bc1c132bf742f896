/** The results as Markdown. */
import { availableParallelism, cpus, totalmem } from 'node:os';
import { DEEPHAVEN_VERSION } from '../test/services/deephaven.ts';
import { KAFKA_VERSION } from '../test/services/kafka.ts';
import type { Measurement, Span } from './arena.ts';
import { CONSUMER, type Gauge, type Outcome, type Race, type Rival } from './case.ts';
import { MEMORY_LIMIT_MB } from './measures/footprint.ts';
import { median, ratios } from './turns.ts';

const MEAN_RATIO_GOAL = 2.5;
const SERVER_CPU_GOAL = 0.25;

const RACE_HEADER = [
  'Case',
  'Messages',
  'Bridge',
  'Beside',
  'From launch',
  'Warm',
  'Target',
  'Server CPU from launch, s',
  'Warm share',
  'Bridge CPU, s',
  'Peak RSS, MB',
];
const GAUGE_HEADER = ['Case', 'Figure', 'Measured', 'Target'];

type Quantity = 'rate' | 'serverCpuSeconds';

const figure = (value: number) => value.toLocaleString('en', { maximumSignificantDigits: 3 });
const against = (goal: string, met: boolean) => (met ? goal : `${goal} **missed**`);
const line = (cells: string[]) => `| ${cells.join(' | ')} |`;
const geometricMean = (values: number[]) =>
  Math.exp(values.reduce((sum, value) => sum + Math.log(value), 0) / values.length);
const valuesOf = (passes: Measurement[], span: Span, quantity: Quantity) =>
  passes.map((pass) => pass[span][quantity]);
const compare = (bridge: Measurement[], { passes }: Rival, span: Span, quantity: Quantity) =>
  ratios(valuesOf(bridge, span, quantity), valuesOf(passes, span, quantity));

function rateCell(passes: Measurement[]): string {
  const mark = passes.some(({ tooShort }) => tooShort) ? '†' : '';
  return `${figure(median(valuesOf(passes, 'warm', 'rate')) / 1000)}${mark}`;
}

function ratioCell({ bridge, rivals }: Race, span: Span): string {
  const cells = rivals
    .filter(({ passes }) => passes[0][span])
    .map((rival) => {
      const pairs = compare(bridge, rival, span, 'rate');
      const range = `${Math.min(...pairs).toFixed(1)}–${Math.max(...pairs).toFixed(1)}`;
      return `**${median(pairs).toFixed(2)}** (${range})`;
    });
  return cells.join('; ');
}

function targetCell({ bridge, rivals }: Race): string {
  const aimed = rivals.filter(({ goal }) => goal);
  if (aimed.length === 0) return '';
  const met = aimed.some(
    (rival) => median(compare(bridge, rival, rival.goal.span, 'rate')) >= rival.goal.ratio,
  );
  const span = aimed[0].goal.span === 'warm' ? 'warm' : 'from launch';
  return against(`${aimed.map(({ goal }) => goal.ratio).join(' or ')} ${span}`, met);
}

function serverCpuCells({ bridge, rivals: [rival] }: Race): string[] {
  const seconds = (passes: Measurement[]) =>
    figure(median(valuesOf(passes, 'fromLaunch', 'serverCpuSeconds')));
  if (!rival?.goal) return [seconds(bridge), ''];
  function share(span: Span) {
    const value = median(compare(bridge, rival, span, 'serverCpuSeconds'));
    return against(value.toFixed(2), rival.goal.span !== span || value <= (rival.goal.serverCpu ?? Infinity));
  }
  return [`${seconds(bridge)} of ${seconds(rival.passes)} (${share('fromLaunch')})`, share('warm')];
}

function raceCells(name: string, race: Race): string[] {
  const { messages, bridge, rivals } = race;
  const megabytes = Math.max(...bridge.map(({ usage }) => usage.peakRssBytes)) / 1e6;
  return [
    name,
    messages.toLocaleString('en'),
    rateCell(bridge),
    rivals.map(({ name, passes }) => `${name === CONSUMER ? '' : `${name} `}${rateCell(passes)}`).join('; '),
    ratioCell(race, 'fromLaunch'),
    ratioCell(race, 'warm'),
    targetCell(race),
    ...serverCpuCells(race),
    figure(median(bridge.map(({ usage }) => usage.cpuSeconds))),
    against(figure(megabytes), megabytes < MEMORY_LIMIT_MB),
  ];
}

function gaugeCells(name: string, { what, value, unit, limit }: Gauge): string[] {
  return [name, what, `${figure(value)} ${unit}`, limit ? against(`at most ${limit}`, value <= limit) : ''];
}

/** Prints each result as it comes, and starts a new table where the columns change. */
export class Report {
  readonly #races: Race[] = [];
  readonly #failures: string[] = [];
  #header?: string[];

  constructor(scale: number, pairs: number) {
    console.log(
      `${availableParallelism()} cores (${cpus()[0]?.model}) and ${Math.round(totalmem() / 2 ** 30)} GiB, shared by all. ` +
        `Node ${process.versions.node}, Deephaven ${DEEPHAVEN_VERSION}, Kafka ${KAFKA_VERSION}. Scale ${scale}.\n\n` +
        `Rates are thousand messages a second once warm, beside ${CONSUMER} unless named. ` +
        `A ratio is the median of ${pairs} pairs, with the lowest and highest in brackets. ` +
        'A † marks a pass whose rows came mostly in one step, so that its warm figures include the launch.',
    );
  }

  get failed(): boolean {
    return this.#failures.length > 0;
  }

  add(name: string, { race, gauges = [] }: Outcome): void {
    if (race) {
      this.#races.push(race);
      this.#row(RACE_HEADER, raceCells(name, race));
    }
    for (const gauge of gauges) this.#row(GAUGE_HEADER, gaugeCells(name, gauge));
  }

  addFailure(name: string, error: Error): void {
    this.#failures.push(`**${name} failed:** ${error.message.split('\n')[0]}`);
  }

  /** The means and the failures. */
  conclusion(): string {
    return [...this.#means(), ...this.#failures].map((paragraph) => `\n${paragraph}\n`).join('');
  }

  #row(header: string[], cells: string[]): void {
    if (header !== this.#header) console.log(`\n${line(header)}\n${line(header.map(() => '---'))}`);
    this.#header = header;
    console.log(line(cells));
  }

  #means(): string[] {
    const races = this.#races.filter(({ rivals }) => rivals[0]?.name === CONSUMER);
    if (races.length === 0) return [];
    const mean = (span: Span, quantity: Quantity) =>
      geometricMean(races.map(({ bridge, rivals }) => median(compare(bridge, rivals[0], span, quantity))));
    const [speed, cpu] = [mean('warm', 'rate'), mean('warm', 'serverCpuSeconds')];
    return [
      `Geometric mean of the ${races.length} cases beside ${CONSUMER}, once warm: ` +
        `**${figure(speed)}** times its rate (${against(`target ${MEAN_RATIO_GOAL}`, speed >= MEAN_RATIO_GOAL)}), ` +
        `with **${figure(cpu)}** of its server CPU (${against(`target ${SERVER_CPU_GOAL}`, cpu <= SERVER_CPU_GOAL)}). ` +
        `From launch: ${figure(mean('fromLaunch', 'rate'))} times, with ${figure(mean('fromLaunch', 'serverCpuSeconds'))}.`,
    ];
  }
}
