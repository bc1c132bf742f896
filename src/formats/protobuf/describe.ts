import type { Field, Type } from 'protobufjs';
import type { SchemaField } from '../../core/format.ts';
import { arrayLeaf, type Leaf, leaf, mapLeaf, Nesting, needsColumns } from '../binary/columns.ts';
import { fieldsOf, mapOf, messageOf } from './reflect.ts';
import { scalarOf } from './scalars.ts';
import { nameOf } from './schema.ts';
import { compositeOf, isDynamic, isWrapper } from './well-known.ts';

export function describeMessage(type: Type): SchemaField[] {
  if (!isRecord(type)) throw needsColumns(`the message ${nameOf(type)} has no fields of its own`);
  return describeFields(type, new Nesting());
}

function isRecord(type: Type): boolean {
  return !compositeOf(type) && !isWrapper(type) && !isDynamic(type) && fieldsOf(type).length > 0;
}

function describeFields(type: Type, outer: Nesting<Type>): SchemaField[] {
  const inside = outer.enter(type);
  return fieldsOf(type).map((field) => {
    const { name } = field;
    const map = mapOf(field);
    const value = map?.value ?? field;
    const one = describeValue(name, value, inside);
    if (!map && !field.repeated) return one;
    const whole = map ? mapLeaf(leafOf(value)) : arrayLeaf(leafOf(value));
    return { name, ...whole, items: { field: one, areNamed: map !== undefined } };
  });
}

/** A message inside itself has no end of fields, so it stays JSON text. */
function describeValue(name: string, field: Field, outer: Nesting<Type>): SchemaField {
  const isNested = !scalarOf(field) && isRecord(messageOf(field)) && !outer.includes(messageOf(field));
  return isNested ? { name, fields: describeFields(messageOf(field), outer) } : { name, ...leafOf(field) };
}

function leafOf(field: Field): Leaf {
  const scalar = scalarOf(field);
  if (scalar) return leaf(scalar.column);
  const type = messageOf(field);
  return isWrapper(type) ? leafOf(type.fields.value) : leaf(compositeOf(type)?.column ?? 'json');
}
