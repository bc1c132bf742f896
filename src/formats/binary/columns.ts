// What Avro and Protobuf share in describing a schema as columns.
import { BridgeError } from '../../core/errors.ts';
import type { SchemaField } from '../../core/format.ts';
import type { LogicalType } from '../../core/slots.ts';
import { type ColumnType, type ScalarName, typeText } from '../../core/types.ts';

export interface Leaf {
  readonly type: ColumnType;
  readonly needsZone?: boolean;
}

export function leaf(name: ScalarName): Leaf {
  return { type: { name } };
}

export function logicalLeaf({ is }: LogicalType): Leaf {
  if (is === 'local-instant') return { type: { name: 'instant' }, needsZone: true };
  return leaf(is === 'float32' ? 'float' : is);
}

function isScalar({ type }: Leaf): boolean {
  return !['json', 'array', 'map', 'union'].includes(type.name);
}

/** Collections of records or of other collections become JSON text. */
export function arrayLeaf(element: Leaf): Leaf {
  return isScalar(element) ? { ...element, type: { name: 'array', element: element.type } } : leaf('json');
}

export function mapLeaf(value: Leaf): Leaf {
  const fits = isScalar(value) || value.type.name === 'union';
  return fits ? { ...value, type: { name: 'map', value: value.type } } : leaf('json');
}

export function unionLeaf(branches: readonly Leaf[]): Leaf {
  if (branches.length === 1) return branches[0];
  if (branches.length === 0 || !branches.every(isScalar)) return leaf('json');
  const members = [...new Map(branches.map(({ type }) => [type.name, type])).values()];
  const type: ColumnType = members.length === 1 ? members[0] : { name: 'union', members };
  return branches.some((branch) => branch.needsZone) ? { type, needsZone: true } : { type };
}

export function needsColumns(cause: string): BridgeError {
  return new BridgeError('SCHEMA_NEEDS_COLUMNS', `${cause}; list the pipeline's columns`, { retry: false });
}

const MOST_RECORDS = 10_000;

/** The records around a field. It counts all that are entered, since types that share types multiply. */
export class Nesting<Type> {
  constructor(
    private readonly outer: readonly Type[] = [],
    private readonly entered: { count: number } = { count: 0 },
  ) {}

  includes(record: Type): boolean {
    return this.outer.includes(record);
  }

  enter(record: Type): Nesting<Type> {
    if (++this.entered.count > MOST_RECORDS)
      throw needsColumns(`the schema unfolds to over ${MOST_RECORDS} records`);
    return new Nesting([...this.outer, record], this.entered);
  }
}

/** The fields of several schemas, each name once. */
export function mergeFields(fields: readonly SchemaField[]): SchemaField[] {
  const merged = new Map<string, SchemaField>();
  for (const field of fields) {
    const { name } = field;
    const earlier = merged.get(name);
    if (!earlier) {
      merged.set(name, field);
    } else if ('fields' in earlier && 'fields' in field) {
      merged.set(name, { name, fields: mergeFields([...earlier.fields, ...field.fields]) });
    } else if (spell(earlier) !== spell(field)) {
      throw needsColumns(
        `the field ${name} is ${spell(earlier)} in one topic and ${spell(field)} in another`,
      );
    }
  }
  return [...merged.values()];
}

function spell(field: SchemaField): string {
  return 'type' in field ? typeText(field.type) : 'a record';
}
