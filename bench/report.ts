/** The results as Markdown. */
import { availableParallelism, cpus, totalmem } from 'node:os';
import { DEEPHAVEN_VERSION } from '../test/services/deephaven.ts';
import { KAFKA_VERSION } from '../test/services/kafka.ts';
import type { Measurement } from './arena.ts';
import { CONSUMER, type Gauge, type Outcome, type Race } from './case.ts';
import { MEMORY_LIMIT_MB } from './measures/footprint.ts';

const MEAN_RATIO_GOAL = 3;
const SERVER_CPU_GOAL = 0.25;

export type Result = Outcome & { name: string; failure?: string };

const figure = (value: number) => value.toLocaleString('en', { maximumSignificantDigits: 3 });
const against = (goal: string, met: boolean) => (met ? goal : `${goal} **missed**`);
const rate = ({ rate, tooShort }: Measurement) => `${figure(rate / 1000)}${tooShort ? '†' : ''}`;
const geometricMean = (values: number[]) =>
  Math.exp(values.reduce((sum, value) => sum + Math.log(value), 0) / values.length);

function table(header: string[], rows: string[][]): string[] {
  if (rows.length === 0) return [];
  return [[header, header.map(() => '---'), ...rows].map((cells) => `| ${cells.join(' | ')} |`).join('\n')];
}

function raceCells(name: string, { messages, bridge, rivals }: Race): string[] {
  const ratioTo = ({ measurement }) => bridge.rate / measurement.rate;
  const goals = rivals.filter(({ goal }) => goal);
  const met = goals.some((rival) => ratioTo(rival) >= rival.goal);
  const rivalCpu = rivals[0]?.measurement.serverCpuSeconds;
  const cpuShare = rivalCpu && ` of ${figure(rivalCpu)} (${figure(bridge.serverCpuSeconds / rivalCpu)})`;
  const megabytes = bridge.usage.peakRssBytes / 1e6;
  return [
    name,
    messages.toLocaleString('en'),
    rate(bridge),
    rivals
      .map((rival) => `${rival.name === CONSUMER ? '' : `${rival.name} `}${rate(rival.measurement)}`)
      .join('; '),
    rivals.map((rival) => `**${ratioTo(rival).toFixed(2)}**`).join('; '),
    goals.length > 0 ? against(goals.map(({ goal }) => goal).join(' or '), met) : '',
    `${figure(bridge.serverCpuSeconds)}${cpuShare ?? ''}`,
    figure(bridge.usage.cpuSeconds),
    against(figure(megabytes), megabytes < MEMORY_LIMIT_MB),
  ];
}

function gaugeCells(name: string, { what, value, unit, limit }: Gauge): string[] {
  return [name, what, `${figure(value)} ${unit}`, limit ? against(`under ${limit}`, value < limit) : ''];
}

function means(races: Race[]): string[] {
  const pairs = races.flatMap(({ bridge, rivals }) =>
    rivals.filter(({ name }) => name === CONSUMER).map(({ measurement }) => [bridge, measurement]),
  );
  if (pairs.length === 0) return [];
  const speed = geometricMean(pairs.map(([ours, theirs]) => ours.rate / theirs.rate));
  const cpu = geometricMean(pairs.map(([ours, theirs]) => ours.serverCpuSeconds / theirs.serverCpuSeconds));
  return [
    `Geometric mean of the ${pairs.length} cases beside ${CONSUMER}: ` +
      `**${figure(speed)}** times its rate (${against(`target ${MEAN_RATIO_GOAL}`, speed >= MEAN_RATIO_GOAL)}), ` +
      `with **${figure(cpu)}** of its server CPU (${against(`target ${SERVER_CPU_GOAL}`, cpu <= SERVER_CPU_GOAL)}).`,
  ];
}

/** The cells of one result, for progress lines. */
export function summary({ name, race, gauges = [] }: Result): string {
  const rows = [...(race ? [raceCells(name, race)] : []), ...gauges.map((gauge) => gaugeCells(name, gauge))];
  return rows.map((cells) => cells.join(' | ')).join('\n');
}

export function report(results: Result[], scale: number): string {
  const raced = results.filter(({ race }) => race);
  const races = table(
    [
      'Case',
      'Messages',
      'Bridge',
      'Beside',
      'Ratio',
      'Target',
      'Server CPU, s',
      'Bridge CPU, s',
      'Peak RSS, MB',
    ],
    raced.map(({ name, race }) => raceCells(name, race)),
  );
  const gauges = table(
    ['Case', 'Figure', 'Measured', 'Target'],
    results.flatMap(({ name, gauges = [] }) => gauges.map((gauge) => gaugeCells(name, gauge))),
  );
  const machine =
    `${availableParallelism()} cores (${cpus()[0]?.model}) and ${Math.round(totalmem() / 2 ** 30)} GiB, shared by all. ` +
    `Node ${process.versions.node}, Deephaven ${DEEPHAVEN_VERSION}, Kafka ${KAFKA_VERSION}. Scale ${scale}.`;
  return [
    machine,
    ...races.map(
      (text) => `Rates are thousand messages a second, beside ${CONSUMER} unless named.\n\n${text}`,
    ),
    ...(races[0]?.includes('†') ? ['† Most of its rows came in one step, so start-up is included.'] : []),
    ...means(raced.map(({ race }) => race)),
    ...gauges,
    ...results.filter(({ failure }) => failure).map(({ name, failure }) => `**${name} failed:** ${failure}`),
  ].join('\n\n');
}
