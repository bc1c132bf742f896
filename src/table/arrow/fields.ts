import { Type } from 'apache-arrow/fb/type';
import type { ColumnType, ScalarName } from '../../core/types.ts';

/** An Arrow field, with only what Deephaven's types need. apache-arrow's own model lacks run-end encoding. */
export interface WireField {
  readonly name: string;
  readonly type: Type;
  /** The width of a fixed-width value. */
  readonly bits?: number;
  readonly unsigned?: boolean;
  /** On times in a unit other than nanoseconds, which the bridge never writes. */
  readonly coarse?: boolean;
  /** On a union whose members each have a row for every row, which the bridge never writes. */
  readonly sparse?: boolean;
  readonly required?: boolean;
  readonly children?: readonly WireField[];
  readonly dictionary?: { readonly id: number; readonly bits: number };
  readonly metadata?: ReadonlyMap<string, string>;
}

const SCALARS: Readonly<Record<ScalarName, Omit<WireField, 'name'> & { java: string }>> = {
  string: { type: Type.Utf8, java: 'java.lang.String' },
  json: { type: Type.Utf8, java: 'java.lang.String' },
  bytes: { type: Type.Binary, java: 'byte[]' },
  decimal: { type: Type.Binary, java: 'java.math.BigDecimal' },
  boolean: { type: Type.Bool, java: 'java.lang.Boolean' },
  byte: { type: Type.Int, bits: 8, java: 'byte' },
  short: { type: Type.Int, bits: 16, java: 'short' },
  char: { type: Type.Int, bits: 16, unsigned: true, java: 'char' },
  int: { type: Type.Int, bits: 32, java: 'int' },
  long: { type: Type.Int, bits: 64, java: 'long' },
  float: { type: Type.FloatingPoint, bits: 32, java: 'float' },
  double: { type: Type.FloatingPoint, bits: 64, java: 'double' },
  instant: { type: Type.Timestamp, bits: 64, java: 'java.time.Instant' },
  date: { type: Type.Date, bits: 32, java: 'java.time.LocalDate' },
  time: { type: Type.Time, bits: 64, java: 'java.time.LocalTime' },
  duration: { type: Type.Duration, bits: 64, java: 'java.time.Duration' },
};

/** As the server reports it in `deephaven:type`. */
export function javaTypeOf(type: ColumnType): string {
  switch (type.name) {
    case 'array':
      return `${javaTypeOf(type.element)}[]`;
    case 'map':
      return 'java.util.Map';
    case 'union':
      return 'java.lang.Object';
    default:
      return SCALARS[type.name].java;
  }
}

export function plainField(name: string, type: ColumnType): WireField {
  const metadata = new Map([['deephaven:type', javaTypeOf(type)]]);
  switch (type.name) {
    case 'array':
      metadata.set('deephaven:componentType', javaTypeOf(type.element));
      return { name, metadata, type: Type.List, children: [plainField('item', type.element)] };
    case 'map': {
      const children = [
        { ...plainField('key', { name: 'string' }), required: true },
        plainField('value', type.value),
      ];
      const entries = { name: 'entries', type: Type.Struct_, required: true, children };
      return { name, metadata, type: Type.Map, children: [entries] };
    }
    case 'union': {
      const children = type.members.map((member, index) => plainField(String(index), member));
      return { name, metadata, type: Type.Union, children };
    }
    default:
      if (type.name === 'bytes') metadata.set('deephaven:componentType', 'byte');
      return { name, metadata, ...SCALARS[type.name] };
  }
}

/** As the server sends a map or a union when the table has no Barrage schema: each value as Java prints it. */
export function textField(name: string, type: ColumnType): WireField {
  const plain = plainField(name, type);
  if (type.name === 'array') return { ...plain, children: [textField('item', type.element)] };
  return { name, metadata: plain.metadata, type: Type.Utf8 };
}

export function dictionaryField(plain: WireField, id: number, bits: number): WireField {
  return { ...plain, dictionary: { id, bits } };
}

export function runEndField(plain: WireField, bits: number): WireField {
  const ends = { name: 'run_ends', type: Type.Int, bits, required: true };
  const children = [ends, { ...plain, name: 'values' }];
  return { name: plain.name, metadata: plain.metadata, type: Type.RunEndEncoded, children };
}

/** Such as `Utf8`, `Int32`, `Dictionary<Int32, Utf8>` or `RunEndEncoded<Int32, Utf8>`. */
export function describeField(field: WireField): string {
  const name = `${field.unsigned ? 'U' : ''}${Type[field.type].replace('_', '')}${field.bits ?? ''}`;
  const plain = field.children?.length ? `${name}<${field.children.map(describeField).join(', ')}>` : name;
  return field.dictionary ? `Dictionary<Int${field.dictionary.bits}, ${plain}>` : plain;
}
