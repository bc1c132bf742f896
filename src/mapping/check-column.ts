// The options of one column that do not suit its type or its table.
import { BadMessage } from '../core/errors.ts';
import { type ColumnType, holdsType, type ScalarName, typeText } from '../core/types.ts';
import { createColumn } from '../table/columns.ts';
import { legalName, nameProblem } from '../table/names.ts';
import { BASE64_TYPES, constantValue } from './convert/index.ts';
import { describeSlot } from './convert/spelling.ts';
import { settingsOf } from './field.ts';
import type { ColumnOptions } from './options.ts';
import { pathText } from './path.ts';
import { ReadStage, stageOf } from './path-resolver.ts';
import type { MappingSpec } from './spec.ts';
import { Form } from './time/moment.ts';
import { TimePattern } from './time/pattern.ts';
import { DAYS_FORMAT, EPOCH_FORMATS } from './time/reader.ts';

export interface Mistake {
  readonly path: (string | number)[];
  readonly message: string;
}

export type Report = (path: (string | number)[], message: string) => void;

type TypeNames = readonly ColumnType['name'][];

export function checkColumn(column: ColumnOptions, spec: MappingSpec, report: Report): void {
  const problem = nameProblem(column.name);
  if (problem) {
    const from = column.from.length === 1 ? `, with from: ${pathText(column.from[0])}` : '';
    report([], `the name ${problem}; call the column ${legalName(column.name)}${from}`);
  }
  checkSuitsType(column, report);
  checkRole(column, spec, report);
  for (const key of ['const', 'default'] as const) {
    const refusal = column[key] === undefined ? undefined : constantProblem(column[key], column, spec);
    if (refusal) report([key], refusal);
  }
}

function scalarsOf(type: ColumnType): ScalarName[] {
  if (type.name === 'array') return scalarsOf(type.element);
  if (type.name === 'map') return scalarsOf(type.value);
  return type.name === 'union' ? type.members.flatMap(scalarsOf) : [type.name];
}

function typesFor(format: string): TypeNames {
  if (format === 'base64') return BASE64_TYPES;
  if (EPOCH_FORMATS.has(format)) return ['instant', 'date', 'time', 'duration'];
  if (format === DAYS_FORMAT) return ['date', 'instant'];
  return new TimePattern(format).form === Form.Time ? ['time'] : ['instant', 'date'];
}

function checkSuitsType(column: ColumnOptions, report: Report): void {
  const { type, format, zone, scale } = column;
  const scalars = scalarsOf(type);
  const needs = (key: string, subject: string, types: TypeNames): void => {
    if (scalars.some((name) => types.includes(name))) return;
    report([key], `${subject}is for ${types.join(' or ')}, and this column is ${typeText(type)}`);
  };
  if (format !== undefined) needs('format', `${format} `, typesFor(format));
  if (zone !== undefined) needs('zone', '', ['instant']);
  if (scale !== undefined) needs('scale', '', ['decimal']);
  if (zone !== undefined && EPOCH_FORMATS.has(format ?? '')) {
    report(['zone'], `has no effect, since ${format} counts from 1970 in UTC; leave it out`);
  }

  const isCollection = type.name === 'array' || type.name === 'map';
  if (isCollection && column.from.some((path) => stageOf(path) === ReadStage.Message)) {
    report(['from'], `topics, headers and metadata are single values, and this column is ${typeText(type)}`);
  }
  if (isCollection || type.name === 'union') {
    const problem = `is only for columns of single values, and this one is ${typeText(type)}`;
    if (column.encoding && !['auto', 'plain'].includes(column.encoding.name)) report(['encoding'], problem);
    if (column.export && column.export !== 'map') report(['export'], problem);
  }
  if (column.export === 'map' && !holdsType(type, 'map')) {
    report(['export'], `map is for columns that hold maps, and this one is ${typeText(type)}`);
  }
}

function checkRole(column: ColumnOptions, { table }: MappingSpec, report: Report): void {
  if (column.const !== undefined) {
    for (const key of ['default', 'null_if'] as const) {
      if (column[key] !== undefined) report([key], 'has no effect beside const; leave it out');
    }
  }
  const isKey = table.keys.includes(column.name);
  if (column.when && (isKey || column.name === table.version)) {
    report(
      ['when'],
      `cannot be used on ${isKey ? 'a key' : 'the version'}, which every row needs; to skip messages, use where`,
    );
  }
  if (isKey && column.required === false)
    report(['required'], 'cannot be false, since a key always needs a value');
}

function constantProblem(constant: unknown, column: ColumnOptions, spec: MappingSpec): string | undefined {
  const settings = settingsOf(column, spec);
  if (constant === null && (settings.isKey || column.required))
    return 'cannot be null, since the column needs a value';
  try {
    const value = constantValue(constant, column.type, settings);
    const problem = value.appendTo(createColumn(column.type));
    return (
      problem &&
      `is ${describeSlot(value.ref.load())}, which ${problem.replace(/(, or )?list it in null_if(, or )?/, '')}`
    );
  } catch (error) {
    if (error instanceof BadMessage) return error.reason;
    throw error;
  }
}
