// The mistakes in a mapping that span several settings.
import { didYouMean } from '../core/suggest.ts';
import { type ColumnType, typeText } from '../core/types.ts';
import { checkColumn, type Mistake, type Report } from './check-column.ts';
import type { ConditionOptions } from './options.ts';
import { type Path, pathText } from './path.ts';
import { ReadStage, stageOf } from './path-resolver.ts';
import type { MappingSpec } from './spec.ts';

/** Deephaven compares these by identity, or they have no one spelling. */
const UNMATCHABLE: readonly ColumnType['name'][] = ['bytes', 'json', 'array', 'map', 'union'];
const UNORDERED: readonly ColumnType['name'][] = [...UNMATCHABLE, 'boolean', 'char'];

/** Paths are within the pipeline's block. With no columns, what depends on them is left for later. */
export function checkMapping(spec: MappingSpec): Mistake[] {
  const mistakes: Mistake[] = [];
  const at =
    (...prefix: (string | number)[]): Report =>
    (path, message): void =>
      void mistakes.push({ path: [...prefix, ...path], message });

  checkTable(spec, at());
  if (spec.columns.length > 0) checkKeysAndVersion(spec, at('table'));
  else if (!spec.value.describe)
    at()(['columns'], 'are needed, since this value format has no schema to take them from');
  checkExplode(spec, at('explode'));
  checkCondition(spec.where, spec, at('where'));
  checkCondition(spec.deleteWhen, spec, at('delete_when'));
  checkReplace(spec, at('replace'));
  const names = new Set<string>();
  for (const column of spec.columns) {
    const report = at('columns', column.name);
    if (names.has(column.name)) report([], 'is there twice');
    names.add(column.name);
    checkColumn(column, spec, report);
    for (const [index, path] of column.from.entries()) {
      const problem = pathProblem(path, spec);
      if (problem) report(column.from.length > 1 ? ['from', index] : ['from'], problem);
    }
    checkCondition(column.when, spec, at('columns', column.name, 'when'));
  }
  return mistakes;
}

function checkTable({ table, deleteWhen, replace, tombstones }: MappingSpec, report: Report): void {
  if (table.kind === 'keyed') {
    if (table.keys.length === 0) report(['table', 'keys'], 'are needed for a keyed table, as in keys: [Id]');
    return;
  }
  const problem = `is only for keyed tables, and this one is ${table.kind}; set table.kind: keyed, or leave it out`;
  if (table.keys.length > 0) report(['table', 'keys'], problem);
  if (table.update === 'merge') report(['table', 'update'], `merge ${problem}`);
  if (table.version !== undefined) report(['table', 'version'], problem);
  if (deleteWhen) report(['delete_when'], problem);
  if (replace) report(['replace'], problem);
  if (tombstones === 'delete') report(['tombstones'], `delete ${problem}`);
}

function checkKeysAndVersion({ table, columns }: MappingSpec, report: Report): void {
  const names = columns.map(({ name }) => name);
  const typeOf = (name: string, path: (string | number)[]): ColumnType | undefined => {
    const type = columns[names.indexOf(name)]?.type;
    if (!type)
      report(
        path,
        `${name} is not a column${didYouMean(name, names) || `; there are ${names.slice(0, 20).join(', ')}`}`,
      );
    return type;
  };
  for (const [index, key] of table.keys.entries()) {
    const type = typeOf(key, ['keys', index]);
    if (table.keys.indexOf(key) < index) report(['keys', index], `${key} is there twice`);
    if (type && UNMATCHABLE.includes(type.name)) {
      report(
        ['keys', index],
        `${key} is ${typeText(type)}, which Deephaven cannot match as a key; use string or a number`,
      );
    }
  }
  if (table.version === undefined) return;
  const type = typeOf(table.version, ['version']);
  if (table.keys.includes(table.version))
    report(['version'], `${table.version} is a key, so it never changes; name another column`);
  if (type && UNORDERED.includes(type.name)) {
    report(['version'], `${table.version} is ${typeText(type)}, which has no order; use a number or a time`);
  }
}

function checkReplace(spec: MappingSpec, report: Report): void {
  const { replace, table, columns } = spec;
  if (!replace || table.kind !== 'keyed') return;
  const needsItem = 'a snapshot may have no items; use a path under value, key, topic or headers';
  for (const { written, path } of replace.when ?? []) {
    const problem =
      stageOf(path) === ReadStage.Item ? `reads an item, but ${needsItem}` : pathProblem(path, spec);
    if (problem) report(['when', written], problem);
  }
  for (const [index, name] of replace.scope.entries()) {
    const inItem = columns
      .find((column) => column.name === name)
      ?.from.find((path) => stageOf(path) === ReadStage.Item);
    if (!table.keys.includes(name))
      report(
        ['scope', index],
        `${name} is not in table.keys${didYouMean(name, table.keys) || `, which has ${table.keys.join(', ')}`}`,
      );
    else if (replace.scope.indexOf(name) < index) report(['scope', index], `${name} is there twice`);
    else if (inItem) report(['scope', index], `${name} comes from ${pathText(inItem)}, but ${needsItem}`);
  }
}

function checkExplode(spec: MappingSpec, report: Report): void {
  for (const { name, path } of spec.explode ?? []) {
    const problem =
      stageOf(path) === ReadStage.Record ? pathProblem(path, spec) : 'must be a path under value or envelope';
    if (problem) report(name === undefined ? [] : [name], problem);
  }
}

function checkCondition(condition: ConditionOptions | undefined, spec: MappingSpec, report: Report): void {
  for (const { written, path } of condition ?? []) {
    const problem = pathProblem(path, spec);
    if (problem) report([written], problem);
  }
}

function pathProblem(path: Path, { explode, envelope, captures }: MappingSpec): string | undefined {
  const text = pathText(path);
  if (stageOf(path) === ReadStage.Item && !explode)
    return `${text} needs explode, as in explode: value.readings`;
  if (text === 'meta.branch' && explode?.[0].name === undefined) {
    return `${text} needs named branches, as in explode: { bid: value.bids, ask: value.asks }`;
  }
  if (path.root === 'envelope' && !envelope)
    return `${text} needs value.envelope: debezium, connect or cloudevents`;
  const capture = path.root === 'topic' ? path.steps[0] : undefined;
  if (typeof capture !== 'string' || captures.includes(capture)) return undefined;
  const hint =
    captures.length > 0 ? `; it captures ${captures.join(', ')}` : `; write {${capture}} in a topic pattern`;
  return `the source captures no ${capture}${didYouMean(capture, captures) || hint}`;
}
