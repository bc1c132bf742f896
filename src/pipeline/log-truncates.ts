// A truncate lies in one partition, so its version has to keep the other partitions' older rows out, also after a
// restart. Each log's progress therefore holds its last truncate, or the reason why that could not be applied.
import { type LogProgress, topicOf } from '../coordination/log-progress.ts';
import type { AssignmentSpec } from '../core/source.ts';
import { typeText } from '../core/types.ts';
import { type MappingSpec, scopesOf } from '../mapping/spec.ts';
import { TRUNCATE_PROBLEMS, type TruncateProblem, truncateProblemIn } from '../mapping/truncates.ts';
import type { Changes } from '../table/batch.ts';
import type { ColumnHeader } from '../table/header.ts';
import { Operation } from '../table/keyed/row-ops.ts';
import { type Rows, rowsFromObjects } from '../table/rows.ts';
import type { PendingBatch } from './pending-batch.ts';

type Truncate = LogProgress['truncate'];

/** A truncate's scope and version, or nothing if the table has no version. */
function columnsOf(mapping: MappingSpec): ColumnHeader[] {
  const { version } = mapping.table;
  const scope = scopesOf(mapping).get(Operation.Truncate);
  if (version === undefined || !scope) return [];
  return mapping.columns.filter(({ name }) => name === version || scope.includes(name));
}

/** A stored value is not used for a column whose type has changed since. */
function labelOf({ name, type }: ColumnHeader): string {
  return `${name} ${typeText(type)}`;
}

/** Also counts logs that have given the table rows and have since left the config. */
export function partitionCountsOf(
  spec: AssignmentSpec,
  logs: ReadonlyMap<string, LogProgress>,
): Map<string, number> {
  const counts = new Map(spec.partitionCounts);
  for (const stream of logs.keys()) {
    const topic = topicOf(stream);
    counts.set(topic, Math.max(counts.get(topic) ?? 0, Number(stream.slice(topic.length + 1)) + 1));
  }
  return counts;
}

/** What a log's progress holds after a batch. `stream` is its name in dead letters. */
export function truncateAfter(
  before: Truncate,
  log: { readonly stream: string; readonly hasSiblings: boolean },
  batch: PendingBatch,
  { hasTruncateTie }: Changes,
  mapping: MappingSpec,
): Truncate {
  let last = before;
  const note = (origin: string, rest: Omit<NonNullable<Truncate>, 'position'>): void => {
    const position = Number(origin.slice(origin.lastIndexOf('@') + 1));
    if (origin.startsWith(`${log.stream}@`) && position > (last?.position ?? -1))
      last = { position, ...rest };
  };
  for (const row of batch.rows.scopeRows(Operation.Truncate)) {
    const values = columnsOf(mapping).map((column) => {
      const value = batch.rows.rows.column(column.name)?.get(row);
      return [labelOf(column), typeof value === 'bigint' ? String(value) : value];
    });
    note(batch.originOf(row), log.hasSiblings ? { values: Object.fromEntries(values) } : {});
  }
  for (const letter of batch.letters) {
    const problem = truncateProblemIn(letter);
    if (problem) note(letter.position, { problem });
  }
  return hasTruncateTie && last?.values && !last.problem ? { ...last, problem: 'tie' } : last;
}

/** The scope and version of each truncate that these logs have on record. */
export function recordedTruncates(logs: Iterable<LogProgress>, mapping: MappingSpec): Rows | undefined {
  const columns = columnsOf(mapping);
  const objects = [...logs].flatMap(({ truncate: { values } = {} }) =>
    values && columns.every((column) => labelOf(column) in values)
      ? [Object.fromEntries(columns.map((column) => [column.name, values[labelOf(column)]]))]
      : [],
  );
  return columns.length > 0 ? rowsFromObjects(columns, objects) : undefined;
}

/** Why the table is not as the first truncate with a problem should have left it. */
export function truncateLoss(logs: ReadonlyMap<string, LogProgress>): string | undefined {
  for (const [stream, { truncate }] of logs)
    if (truncate?.problem)
      return `${stream}: ${TRUNCATE_PROBLEMS[truncate.problem as TruncateProblem] ?? truncate.problem}`;
  return undefined;
}
