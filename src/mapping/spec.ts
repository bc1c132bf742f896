import type { Format } from '../core/format.ts';
import type { Limits } from '../core/limits.ts';
import type { TableKind } from '../core/types.ts';
import type { TableHeader } from '../table/header.ts';
import type { ColumnsOptions, ConditionOptions, EnvelopeOptions, ExplodeOptions } from './options.ts';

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
  /** What a message with no value does. By default that depends on the topics and the envelope. */
  readonly tombstones?: 'delete' | 'skip';
  readonly envelope?: EnvelopeOptions;
  readonly key: Format;
  readonly value: Format;
  /** The names that the source's topic patterns capture. */
  readonly captures: readonly string[];
  /** As in `Source`. */
  readonly topicPatterns?: readonly (readonly string[])[];
  readonly limits: Limits;
}

/** A row then depends on the key's earlier rows, so one process must see them all. */
export function needsSingleReader({
  version,
  update,
}: Pick<MappingSpec['table'], 'version' | 'update'>): boolean {
  return version !== undefined || update === 'merge';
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
