import { uuidText } from '../registry/framing.ts';
import { TypedValue } from '../values.ts';
import type { AvroField, AvroType } from './types.ts';

/** Defaults of records can hold further defaults, which multiply. */
const MOST_VALUES = 100_000;

/** The field's default as a plain value, or undefined when it has none that fits its type. */
export function defaultOf(field: AvroField): unknown {
  return plainValue(field.type, field.default, { values: 0 });
}

function plainValue(type: AvroType, json: unknown, count: { values: number }): unknown {
  if (++count.values > MOST_VALUES) throw new Error(`a default has more than ${MOST_VALUES} values`);
  const value = json === undefined ? undefined : bareValue(type, json, count);
  if (value === undefined) return undefined;
  if (type.special === 'uuid') return uuidText(value as Buffer, 0);
  if (type.special === 'variable-scale-decimal' && value instanceof Map) {
    const [unscaled, scale] = [value.get('value'), value.get('scale')];
    const fits = Buffer.isBuffer(unscaled) && typeof scale === 'bigint';
    return fits ? new TypedValue(unscaled, { is: 'decimal', scale: Number(scale) }) : undefined;
  }
  return type.logicalType ? new TypedValue(value, type.logicalType) : value;
}

function bareValue(type: AvroType, json: unknown, count: { values: number }): unknown {
  const number =
    typeof json === 'number' || /^(-?\d{16,}|NaN|-?Infinity)$/.test(String(json)) ? Number(json) : undefined;
  const text = typeof json === 'string' ? json : undefined;
  const object = json instanceof Object && !Array.isArray(json) ? new Map(Object.entries(json)) : undefined;
  switch (type.kind) {
    case 'null':
      return json === null ? null : undefined;
    case 'boolean':
      return typeof json === 'boolean' ? json : undefined;
    case 'int':
    case 'long':
      return Number.isInteger(number) ? BigInt(json as number | string) : undefined;
    case 'float':
      return number && Math.fround(number);
    case 'double':
      return number;
    case 'string':
    case 'enum':
      return text;
    case 'bytes':
    case 'fixed':
      return text === undefined ? undefined : Buffer.from(text, 'latin1');
    case 'array':
      return Array.isArray(json) ? json.map((item) => plainValue(type.items, item, count)) : undefined;
    case 'map':
      return (
        object && new Map([...object].map(([name, value]) => [name, plainValue(type.values, value, count)]))
      );
    case 'record': {
      if (!object) return undefined;
      const memberOf = (field: AvroField): unknown =>
        plainValue(field.type, object.has(field.name) ? object.get(field.name) : field.default, count);
      return new Map(type.fields.map((field) => [field.name, memberOf(field)]));
    }
    case 'union':
      for (const branch of type.branches) {
        const value = plainValue(branch, json, count);
        if (value !== undefined) return value;
      }
      return undefined;
    case 'constant':
      return type.value;
  }
}
