import type { TableKind } from '../core/types.ts';
import { decodeSchema } from '../table/arrow/index.ts';
import { decodeMessage, type TableDescription } from './protocol.ts';

export interface ColumnInfo {
  readonly name: string;
  readonly javaType: string;
  /** As subscribers receive it. */
  readonly arrowType: string;
}

export interface TableInfo {
  /** Undefined unless it is an input table. */
  readonly kind: TableKind | undefined;
  readonly keys: readonly string[];
  /** Those that a write fills, which leaves out what a view has added. */
  readonly columns: readonly ColumnInfo[];
  readonly size: number;
  /** An append table under a view, such as a sorted one, in which new rows need not come last. */
  readonly isReordered?: boolean;
  /** It declares restrictions on its columns, and so may refuse an Add. */
  readonly isValidating?: boolean;
}

/** Undefined for the table without columns that stands in for a deleted variable. */
export function tableInfo({ schema, size }: TableDescription): TableInfo | undefined {
  const { metadata, fields } = decodeSchema(schema);
  if (fields.length === 0) return undefined;
  const marked = (role: string): typeof fields =>
    fields.filter((field) => field.metadata.get(`deephaven:inputtable.${role}`) === 'true');
  const keys = marked('isKey');
  const isWritable = new Set([...keys, ...marked('isValue')]);
  return {
    kind: kindOf(metadata, keys.length),
    keys: keys.map(({ name }) => name),
    columns: fields
      .filter((field) => isWritable.has(field))
      .map(({ name, metadata, arrowType }) => ({
        name,
        javaType: metadata.get('deephaven:type') ?? '',
        arrowType,
      })),
    size,
    isReordered: metadata.get('deephaven:attribute.AppendOnly') !== 'true',
    isValidating: hasRestrictions(metadata.get('deephaven:tableMetadata') ?? ''),
  };
}

function hasRestrictions(base64: string): boolean {
  type Metadata = { inputTable?: { columns: Record<string, { restrictions: unknown[] }> } };
  const { inputTable } = decodeMessage<Metadata>('DeephavenTableMetadata', Buffer.from(base64, 'base64'));
  return Object.values(inputTable?.columns ?? {}).some(({ restrictions }) => restrictions.length > 0);
}

function kindOf(metadata: ReadonlyMap<string, string>, keyCount: number): TableKind | undefined {
  if (!metadata.has('deephaven:unsent.attribute.InputTable')) return undefined;
  if (metadata.get('deephaven:attribute.BlinkTable') === 'true') return 'blink';
  return keyCount > 0 ? 'keyed' : 'append';
}
