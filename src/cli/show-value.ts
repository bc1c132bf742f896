import { type ColumnType, Numeral } from '../core/types.ts';
import { typedJson } from '../formats/typed-value.ts';

/** A stored value as people read it, ready for `jsonText`: times in ISO 8601, and numbers exact. */
export function showValue(value: unknown, type: ColumnType): unknown {
  if (value === null) return null;
  switch (type.name) {
    case 'instant':
    case 'time':
    case 'duration':
      return JSON.parse(typedJson(value as bigint, { is: type.name, unit: 'ns' }));
    case 'date':
      return JSON.parse(typedJson(value as number, { is: 'date' }));
    case 'float':
      return Number.isFinite(value) ? new Numeral(typedJson(value as number, { is: 'float32' })) : value;
    case 'decimal':
      return new Numeral(value as string);
    case 'array':
      return (value as unknown[]).map((element) => showValue(element, type.element));
    case 'map':
      return new Map(
        [...(value as Map<string, unknown>)].map(([key, entry]) => [key, showValue(entry, type.value)]),
      );
    default:
      return value;
  }
}
