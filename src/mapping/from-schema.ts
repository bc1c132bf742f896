// Columns for a pipeline that lists none.

import type { SchemaField } from '../core/format.ts';
import type { ColumnType } from '../core/types.ts';
import { type Leaf, needsColumns } from '../formats/binary/columns.ts';
import { legalName, takeName } from '../table/names.ts';
import { checkMapping } from './check.ts';
import { comesFromConnect } from './envelopes/index.ts';
import type { ColumnOptions, ColumnsOptions } from './options.ts';
import { type MetaName, type Path, pathText } from './path.ts';
import type { MappingSpec } from './spec.ts';

/** A column before it has a legal name of its own. */
interface Candidate {
  readonly name: string;
  readonly type: ColumnType;
  readonly from: readonly Path[];
}

const STRING: ColumnType = { name: 'string' };

export async function columnsFromSchema(
  spec: MappingSpec,
  topics: readonly string[],
): Promise<ColumnsOptions> {
  if (!spec.value.describe) throw needsColumns('the value format has no schema');
  const record = unwrap(await spec.value.describe(topics), spec);
  const own = [...flatten(record, { root: 'value', steps: [] }, [], spec), ...itemCandidates(record, spec)];
  if (spec.envelope === 'debezium' && spec.table.kind !== 'keyed') {
    own.push({ name: 'op', type: STRING, from: [{ root: 'envelope', steps: ['op'] }] });
  }
  const columns = withKeys(named(own), await keyCandidates(spec, topics), spec);
  if (columns.length === 0) throw needsColumns('the schema has no fields');
  const [mistake] = checkMapping({ ...spec, columns });
  if (mistake)
    throw needsColumns(`with the columns of the schema, ${mistake.path.join('.')}: ${mistake.message}`);
  return columns;
}

function fieldNamed(fields: readonly SchemaField[], name: unknown): SchemaField | undefined {
  return fields.find((field) => field.name === name);
}

function unwrap(fields: readonly SchemaField[], { envelope }: MappingSpec): readonly SchemaField[] {
  const after = fieldNamed(fields, 'after');
  if (envelope !== 'debezium' || !after || !fieldNamed(fields, 'op')) return fields;
  if ('fields' in after) return after.fields;
  throw needsColumns("the schema's after is not a record");
}

/** Gives the leaves under `base`, without those that are exploded. Their names begin with `prefix`. */
function flatten(
  fields: readonly SchemaField[],
  base: Path,
  prefix: readonly string[],
  spec: MappingSpec,
): Candidate[] {
  return fields.flatMap((field): Candidate[] => {
    const path = { root: base.root, steps: [...base.steps, field.name] };
    const names = [...prefix, field.name];
    if (spec.explode?.some((branch) => pathText(branch.path) === pathText(path))) return [];
    if ('fields' in field) return flatten(field.fields, path, names, spec);
    return [{ name: names.join('_'), type: typeOf(field, spec), from: [path] }];
  });
}

function typeOf({ type, needsZone }: Leaf, { envelope }: MappingSpec): ColumnType {
  return needsZone && !comesFromConnect(envelope) ? withTextForInstants(type) : type;
}

/** A time with no zone is no instant, and with no `columns` nothing can name its zone. */
function withTextForInstants(type: ColumnType): ColumnType {
  if (type.name === 'array') return { name: 'array', element: withTextForInstants(type.element) };
  if (type.name === 'map') return { name: 'map', value: withTextForInstants(type.value) };
  return type.name === 'instant' || type.name === 'union' ? STRING : type;
}

function itemCandidates(record: readonly SchemaField[], spec: MappingSpec): Candidate[] {
  const candidates = (spec.explode ?? []).flatMap(({ name, path }) => {
    const field = path.steps.reduce<SchemaField | undefined>(
      (parent, step) => (parent && 'fields' in parent ? fieldNamed(parent.fields, step) : undefined),
      path.root === 'value' ? { name: 'value', fields: record } : undefined,
    );
    const own = candidatesWithin(field, name ? 'item' : String(path.steps.at(-1)), spec);
    if (!own) throw needsColumns(`${pathText(path)} is not an array or a map in the schema`);
    return name ? [metaCandidate('branch'), ...own] : own;
  });
  return [...new Map(candidates.map((candidate) => [pathText(candidate.from[0]), candidate])).values()];
}

/** A record gives a column for each of its fields, and any other item one column with this name. */
function candidatesWithin(
  collection: SchemaField | undefined,
  name: string,
  spec: MappingSpec,
): Candidate[] | undefined {
  const items = collection && 'type' in collection ? collection.items : undefined;
  if (!items) return undefined;
  const { field, areNamed } = items;
  const item: Path = { root: 'item', steps: [] };
  const own =
    'fields' in field
      ? flatten(field.fields, item, [], spec)
      : [{ name, type: typeOf(field, spec), from: [item] }];
  return areNamed ? [metaCandidate('item_key'), ...own] : own;
}

function metaCandidate(name: MetaName): Candidate {
  return { name, type: STRING, from: [{ root: 'meta', steps: [name] }] };
}

/** What the message's key offers to `table.keys`. A key with no fields is called `key`. */
async function keyCandidates(spec: MappingSpec, topics: readonly string[]): Promise<Candidate[]> {
  if (spec.table.keys.length === 0) return [];
  const root: Path = { root: 'key', steps: [] };
  if (!spec.key.describe) return [{ name: 'key', type: STRING, from: [root] }];
  return flatten(await spec.key.describe(topics), root, [], spec);
}

/** Names that are legal as they stand are kept, and the others are changed so as not to clash. */
function named(candidates: readonly Candidate[]): ColumnOptions[] {
  const isVerbatim = ({ name, from }: Candidate): boolean =>
    from[0].root === 'value' && from[0].steps.length === 1 && legalName(name) === name;
  const taken = new Set(candidates.filter(isVerbatim).map(({ name }) => name));
  return candidates.map((candidate) =>
    isVerbatim(candidate) ? candidate : { ...candidate, name: takeName(legalName(candidate.name), taken) },
  );
}

/** A key column reads the message's key first, since a tombstone has nothing else. */
function withKeys(
  columns: readonly ColumnOptions[],
  offered: readonly Candidate[],
  { table }: MappingSpec,
): ColumnOptions[] {
  const keys = named(offered).filter(({ name }) => table.keys.includes(name));
  const merged = columns.map((column) => {
    const key = keys.find(({ name, from }) => name === column.name && from[0].steps.length > 0);
    return key ? { ...column, from: [...key.from, ...column.from] } : column;
  });
  return [...keys.filter((key) => !columns.some(({ name }) => name === key.name)), ...merged];
}
