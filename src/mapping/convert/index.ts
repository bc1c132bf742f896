import type { ColumnType } from '../../core/types.ts';
import { fillCells } from '../../formats/values.ts';
import { LiteralSet } from '../literals.ts';
import { looseRef, type SlotRef } from '../scope.ts';
import { Base64Converter, BytesConverter } from './bytes.ts';
import type { ConversionSettings, Converter } from './converter.ts';
import { DecimalConverter, VariableScaleConverter } from './decimal.ts';
import { ListConverter, MapConverter, UnionConverter } from './nested.ts';
import { FloatingConverter, IntegerConverter, LongConverter } from './numbers.ts';
import { BooleanConverter, CharConverter, JsonConverter, StringConverter } from './text.ts';
import { DateConverter, DurationConverter, InstantConverter, TimeConverter } from './times.ts';
import { Value } from './value.ts';

export const BASE64_TYPES: readonly ColumnType['name'][] = ['bytes', 'string', 'decimal'];

/** Adds to the projection whatever the type needs below `ref`. */
export function valueAt(ref: SlotRef, type: ColumnType, settings: ConversionSettings): Value {
  const nullIf = settings.null_if && new LiteralSet(settings.null_if, settings.limits);
  return new Value(ref, converterFor(ref, type, settings), nullIf);
}

/** A `const` or a `default`, which is converted just as the same value in a message would be. */
export function constantValue(constant: unknown, type: ColumnType, settings: ConversionSettings): Value {
  const ref = looseRef();
  const value = valueAt(ref, type, { ...settings, null_if: undefined });
  ref.scope.bindNew();
  fillCells(constant, ref.projections[0], ref.cells, ref.scope.frame, settings.limits);
  return value;
}

function converterFor(ref: SlotRef, type: ColumnType, settings: ConversionSettings): Converter {
  let converter = plainConverter(ref, type, settings);
  if (settings.format === 'base64' && BASE64_TYPES.includes(type.name))
    converter = new Base64Converter(converter);
  const takesRecord = settings.fromConnect && (type.name === 'decimal' || type.name === 'double');
  return takesRecord ? new VariableScaleConverter(converter, ref) : converter;
}

function plainConverter(ref: SlotRef, type: ColumnType, settings: ConversionSettings): Converter {
  switch (type.name) {
    case 'string':
      return new StringConverter(settings);
    case 'json':
      return new JsonConverter(ref);
    case 'char':
      return new CharConverter();
    case 'boolean':
      return new BooleanConverter(settings);
    case 'bytes':
      return new BytesConverter();
    case 'byte':
    case 'short':
    case 'int':
      return new IntegerConverter(type.name, settings);
    case 'long':
      return new LongConverter(settings);
    case 'float':
    case 'double':
      return new FloatingConverter(type.name, settings);
    case 'decimal':
      return new DecimalConverter(settings);
    case 'instant':
      return new InstantConverter(settings);
    case 'date':
      return new DateConverter(settings);
    case 'time':
      return new TimeConverter(settings);
    case 'duration':
      return new DurationConverter(settings);
    case 'array':
      return new ListConverter(ref, (element) => valueAt(element, type.element, settings));
    case 'map':
      return new MapConverter(ref, (member) => valueAt(member, type.value, settings));
    case 'union':
      return new UnionConverter(
        type.members,
        type.members.map((member) => converterFor(ref, member, settings)),
      );
  }
}
