import type { Format } from '../core/format.ts';
import type { Limits } from '../core/limits.ts';
import type { TableKind } from '../core/types.ts';
import type { TableHeader } from '../table/header.ts';
import { Operation, type ScopeDeletion } from '../table/keyed/row-ops.ts';
import type {
  ColumnsOptions,
  ConditionOptions,
  EnvelopeOptions,
  ExplodeOptions,
  ReplaceOptions,
} from './options.ts';
import type { Path } from './path.ts';

/** The fields of a Debezium event's `source` that say which table it is about. */
const SOURCE_NAMES: readonly unknown[] = ['connector', 'name', 'db', 'keyspace', 'schema', 'table'];

/** All that decides which rows a message gives. */
export interface MappingSpec {
  readonly table: {
    readonly name: string;
    readonly kind: TableKind;
    readonly keys: readonly string[];
    readonly update: 'replace' | 'merge';
    readonly version?: string;
  };
  /** Empty until `columnsFromSchema` has supplied them, where the config lists none. */
  readonly columns: ColumnsOptions;
  readonly explode?: ExplodeOptions;
  readonly where?: ConditionOptions;
  readonly deleteWhen?: ConditionOptions;
  readonly replace?: ReplaceOptions;
  /** What a message with no value does. By default that depends on the topics and the envelope. */
  readonly tombstones?: 'delete' | 'skip';
  readonly envelope?: EnvelopeOptions;
  readonly key: Format;
  readonly value: Format;
  /** The names that the source's topic patterns capture. */
  readonly captures: readonly string[];
  /** As in `Source`. */
  readonly topicPatterns?: readonly (readonly string[])[];
  /** The number of partitions in each topic that fills the table, where the source is a log. */
  readonly partitionCounts?: ReadonlyMap<string, number>;
  /** The messages are dead letters, and so come after later ones. */
  readonly isReplay?: boolean;
  readonly limits: Limits;
}

/** What a message does then depends on the table's earlier rows, so one process must see them all. */
export function needsSingleReader({
  table,
  replace,
}: Pick<MappingSpec, 'replace'> & { table: Pick<MappingSpec['table'], 'version' | 'update'> }): boolean {
  return table.version !== undefined || table.update === 'merge' || replace !== undefined;
}

/** The key columns by which the table's snapshots and truncates delete, as far as it can have any. */
export function scopesOf({
  table,
  columns,
  replace,
  envelope,
}: MappingSpec): Map<ScopeDeletion, readonly string[]> {
  const scopes = new Map<ScopeDeletion, readonly string[]>();
  if (replace) scopes.set(Operation.Replace, replace.scope);
  if (envelope !== 'debezium') return scopes;
  const ofSource = columns.filter(
    ({ name, from }) => table.keys.includes(name) && from.every(namesSourceTable),
  );
  return scopes.set(
    Operation.Truncate,
    ofSource.map(({ name }) => name),
  );
}

/** Whether a path has one value in all change events of a source table. */
function namesSourceTable({ root, steps: [block, field] }: Path): boolean {
  return root === 'topic' || (root === 'envelope' && block === 'source' && SOURCE_NAMES.includes(field));
}

export function tableHeader({ table, columns }: MappingSpec): TableHeader {
  return {
    name: table.name,
    kind: table.kind,
    keys: table.keys,
    columns: columns.map((column) => ({
      name: column.name,
      type: column.type,
      ...(column.encoding && { encoding: column.encoding }),
      ...(column.export && { export: column.export }),
    })),
  };
}
