// Questions about parsed fields.
import type { Field, MapField, Type } from 'protobufjs';
import { SCALARS, type Scalar, scalarOf } from './scalars.ts';
import { Wire } from './wire.ts';

/** Extensions are left out, since they have no plain name. */
export function fieldsOf(type: Type): Field[] {
  return type.fieldsArray.filter((field) => !field.declaringField);
}

/** Only for a field that is no scalar. */
export function messageOf(field: Field): Type {
  return field.resolvedType as Type;
}

/** The wire type of one value. */
export function wireOf(field: Field): number {
  return scalarOf(field)?.wire ?? (field.delimited ? Wire.StartGroup : Wire.Sized);
}

/** Registries also print a map as the list of entries that it is on the wire. */
export function mapOf(field: Field): { key: Scalar; value: Field } | undefined {
  if (field.map) return { key: SCALARS[(field as unknown as MapField).keyType], value: field };
  if (!field.repeated || !field.resolvedType?.getOption('map_entry')) return undefined;
  const { key, value } = messageOf(field).fields;
  return { key: SCALARS[key.type], value };
}
