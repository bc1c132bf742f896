import type { SchemaField } from '../../core/format.ts';
import {
  arrayLeaf,
  type Leaf,
  leaf,
  logicalLeaf,
  mapLeaf,
  Nesting,
  needsColumns,
  unionLeaf,
} from '../binary/columns.ts';
import { isVariableScaleDecimal } from './specials.ts';
import type { AvroType, RecordType } from './types.ts';

export function describeSchema(schema: AvroType): SchemaField[] {
  const record = recordIn(schema);
  if (!record) throw needsColumns(`the Avro schema is of type ${schema.kind}, not a record`);
  return fieldsOf(record, new Nesting());
}

function fieldsOf(record: RecordType, outer: Nesting<RecordType>): SchemaField[] {
  const inside = outer.enter(record);
  return record.fields.map(({ name, type }) => describeValue(name, type, inside));
}

/** A record inside itself has no end of fields, so it stays JSON text. */
function describeValue(name: string, type: AvroType, outer: Nesting<RecordType>): SchemaField {
  const record = recordIn(type);
  if (record && !outer.includes(record)) return { name, fields: fieldsOf(record, outer) };
  const [only, other] = withoutNull(type);
  if (other || (only?.kind !== 'array' && only?.kind !== 'map')) return { name, ...leafOf(type) };
  const field = describeValue(name, only.kind === 'map' ? only.values : only.items, outer);
  return { name, ...leafOf(type), items: { field, areNamed: only.kind === 'map' } };
}

function withoutNull(type: AvroType): AvroType[] {
  return (type.kind === 'union' ? type.branches : [type]).filter((branch) => branch.kind !== 'null');
}

function recordIn(type: AvroType): RecordType | undefined {
  const [only, other] = withoutNull(type);
  return only?.kind === 'record' && !other && !isVariableScaleDecimal(only) ? only : undefined;
}

function leafOf(type: AvroType): Leaf {
  if (type.logicalType) return logicalLeaf(type.logicalType);
  if (type.special === 'big-decimal' || isVariableScaleDecimal(type)) return leaf('decimal');
  if (type.special === 'iso-instant') return leaf('instant');
  switch (type.kind) {
    case 'union':
      return unionLeaf(withoutNull(type).map(leafOf));
    case 'array':
      return arrayLeaf(leafOf(type.items));
    case 'map':
      return mapLeaf(leafOf(type.values));
    case 'fixed':
      return leaf(type.special === 'uuid' ? 'string' : 'bytes');
    case 'enum':
    case 'null':
      return leaf('string');
    case 'record':
    case 'constant':
      return leaf('json');
    default:
      return leaf(type.kind);
  }
}
