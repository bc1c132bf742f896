import type { Plan } from '../config/plan.ts';
import { type Message, PlainMessage } from '../core/message.ts';
import { jsonText } from '../formats/values.ts';
import { pathText } from '../mapping/path.ts';
import type { MappingSpec } from '../mapping/spec.ts';
import { columnsOf } from '../pipeline/target.ts';
import type { PlainRow } from '../table/rows.ts';
import { printable } from '../telemetry/safe-text.ts';
import { loadPlans } from './pipelines.ts';
import { peekSamples, readSamples } from './samples.ts';
import { showValue } from './show-value.ts';
import { counted, type Terminal } from './terminal.ts';
import { type Outcome, tryMapping } from './try-mapping.ts';

export interface PreviewOptions {
  readonly input?: string;
  readonly topic?: string;
  readonly key?: string;
  readonly limit?: number;
  readonly wait: number;
  readonly json?: boolean;
}

const BROKER_SAMPLES = 20;
const WIDEST_CELL = 40;

export async function preview(
  terminal: Terminal,
  file: string,
  name: string | undefined,
  options: PreviewOptions,
): Promise<boolean> {
  const plans = await loadPlans(terminal, file, name);
  if (options.input !== undefined && plans.length > 1) {
    throw new Error(
      `name the pipeline that the samples are for: ${plans.map((plan) => plan.name).join(', ')}`,
    );
  }
  let succeeded = true;
  for (const plan of plans) {
    const messages =
      options.input === undefined
        ? await peekSamples(plan.source, options.limit ?? BROKER_SAMPLES, options.wait)
        : await messagesFrom(options.input, plan, options);
    const spec = { ...plan.mapping, columns: await columnsOf(plan) };
    const outcomes = await tryMapping(spec, messages);
    if (options.json) printJson(terminal, plan.name, spec, outcomes);
    else printTable(terminal, spec, outcomes);
    terminal.note(`${plan.name}: ${summaryOf(outcomes)}`);
    succeeded &&= outcomes.length > 0 && outcomes.every(({ rejection }) => !rejection);
  }
  return succeeded;
}

async function messagesFrom(
  path: string,
  { source, mapping }: Plan,
  options: PreviewOptions,
): Promise<Message[]> {
  const topic = options.topic ?? source.topics?.[0] ?? '';
  const captures = source.capturesOf?.(topic);
  if (!captures && mapping.captures.length > 0) {
    throw new Error(
      `the source captures ${mapping.captures.join(', ')}; pass a --topic that it subscribes to`,
    );
  }
  const splitArray = !mapping.explode?.some((branch) => pathText(branch.path) === 'value');
  const values = (await readSamples(path, { splitArray })).slice(0, options.limit);
  const key = options.key === undefined ? null : Buffer.from(options.key);
  if (values.length === 0) throw new Error(`${path} holds no message`);
  return values.map(
    (value, position) =>
      new PlainMessage({
        position,
        topic,
        captures,
        key,
        partition: 0,
        timestamp: Date.now(),
        value: value.length > 0 ? value : null,
      }),
  );
}

function shown(row: PlainRow, { columns }: MappingSpec): Map<string, unknown> {
  const present = columns.filter(({ name }) => Object.hasOwn(row, name));
  return new Map(present.map(({ name, type }) => [name, showValue(row[name], type)]));
}

function printJson(
  terminal: Terminal,
  pipeline: string,
  spec: MappingSpec,
  outcomes: readonly Outcome[],
): void {
  for (const [index, { adds, deletes, replaces, rejection }] of outcomes.entries()) {
    const origin = { pipeline, message: index + 1 };
    for (const scope of replaces) terminal.printJson({ ...origin, replace: shown(scope, spec) });
    for (const row of adds) terminal.printJson({ ...origin, row: shown(row, spec) });
    for (const row of deletes) terminal.printJson({ ...origin, delete: shown(row, spec) });
    if (rejection) terminal.printJson({ ...origin, rejected: rejection.reason, column: rejection.column });
  }
}

function printTable(terminal: Terminal, spec: MappingSpec, outcomes: readonly Outcome[]): void {
  const names = spec.columns.map(({ name }) => name);
  const cells = (label: string, row: PlainRow): string[] => {
    const values = shown(row, spec);
    return [label, ...names.map((name) => (values.has(name) ? cellOf(values.get(name)) : ''))];
  };
  const lines = [
    ['#', ...names],
    ...outcomes.flatMap(({ adds, deletes, replaces }, index) => [
      ...replaces.map((scope) => cells(`${index + 1} replace`, scope)),
      ...adds.map((row) => cells(`${index + 1}`, row)),
      ...deletes.map((row) => cells(`${index + 1} delete`, row)),
    ]),
  ];
  const widths = lines[0].map((_, column) =>
    lines.reduce((most, line) => Math.max(most, line[column].length), 0),
  );
  for (const line of lines) {
    const padded = line.map((cell, column) => cell.padEnd(widths[column]));
    terminal.print(padded.join('  ').trimEnd());
  }
  for (const [index, { rejection }] of outcomes.entries()) {
    if (rejection) terminal.print(`message ${index + 1} is rejected: ${rejection.reason}`);
  }
}

function cellOf(value: unknown): string {
  const text = printable(typeof value === 'string' ? value : jsonText(value));
  return text.length > WIDEST_CELL ? `${text.slice(0, WIDEST_CELL - 1).toWellFormed()}…` : text;
}

function summaryOf(outcomes: readonly Outcome[]): string {
  if (outcomes.length === 0) return 'no message was found; publish one, or raise --wait';
  const rows = outcomes.flatMap(({ adds }) => adds).length;
  const deletes = outcomes.flatMap((outcome) => outcome.deletes).length;
  const rejected = outcomes.filter(({ rejection }) => rejection).length;
  const empty = outcomes.filter(
    (outcome) => outcome.adds.length + outcome.deletes.length + outcome.replaces.length === 0,
  ).length;
  return [
    counted(outcomes.length, 'message'),
    counted(rows, 'row'),
    counted(deletes, 'delete'),
    `${empty - rejected} skipped`,
    `${rejected} rejected`,
  ].join(', ');
}
