import type { Enum, Field } from 'protobufjs';
import type { Cell } from '../../core/cells.ts';
import { Kind, type LogicalType } from '../../core/slots.ts';
import type { ScalarName } from '../../core/types.ts';
import { TypedValue } from '../values.ts';
import { Wire, type WireCursor } from './wire.ts';

export interface Scalar {
  readonly wire: number;
  readonly column: ScalarName;
  /** What a field without presence means when it is left out. */
  readonly zero: unknown;
  readonly read: (cursor: WireCursor, cell: Cell) => void;
}

const FLOAT32: LogicalType = { is: 'float32' };

function integer32(wire: number, column: ScalarName, read: (cursor: WireCursor) => number): Scalar {
  return {
    wire,
    column,
    zero: 0,
    read: (cursor, cell) => cursor.cells.setNumber(cell, Kind.Integer, read(cursor)),
  };
}

function varint64(signed: boolean): Scalar {
  const read: Scalar['read'] = (cursor, cell) =>
    cursor.setInteger(cell, cursor.varint(), cursor.high, signed);
  return { wire: Wire.Varint, column: signed ? 'long' : 'decimal', zero: 0, read };
}

function fixed64(signed: boolean): Scalar {
  const read: Scalar['read'] = (cursor, cell) => {
    const start = cursor.take(8);
    cursor.setInteger(cell, cursor.view.getInt32(start, true), cursor.view.getInt32(start + 4, true), signed);
  };
  return { wire: Wire.Fixed64, column: signed ? 'long' : 'decimal', zero: 0, read };
}

/** Unsigned types get the next wider column, which holds all their values. */
export const SCALARS: Readonly<Record<string, Scalar>> = {
  int32: integer32(Wire.Varint, 'int', (cursor) => cursor.varint()),
  uint32: integer32(Wire.Varint, 'long', (cursor) => cursor.varint() >>> 0),
  sint32: integer32(Wire.Varint, 'int', (cursor) => {
    const zigzag = cursor.varint();
    return (zigzag >>> 1) ^ -(zigzag & 1);
  }),
  fixed32: integer32(Wire.Fixed32, 'long', (cursor) => cursor.view.getUint32(cursor.take(4), true)),
  sfixed32: integer32(Wire.Fixed32, 'int', (cursor) => cursor.view.getInt32(cursor.take(4), true)),
  int64: varint64(true),
  uint64: varint64(false),
  sint64: { wire: Wire.Varint, column: 'long', zero: 0, read: (cursor, cell) => cursor.readZigzag(cell) },
  fixed64: fixed64(false),
  sfixed64: fixed64(true),
  bool: {
    wire: Wire.Varint,
    column: 'boolean',
    zero: false,
    read: (cursor, cell) =>
      cursor.cells.setNumber(cell, Kind.Boolean, (cursor.varint() | cursor.high) === 0 ? 0 : 1),
  },
  double: {
    wire: Wire.Fixed64,
    column: 'double',
    zero: 0,
    read: (cursor, cell) =>
      cursor.cells.setNumber(cell, Kind.Double, cursor.view.getFloat64(cursor.take(8), true)),
  },
  float: {
    wire: Wire.Fixed32,
    column: 'float',
    zero: new TypedValue(0, FLOAT32),
    read(cursor, cell): void {
      cursor.cells.setNumber(cell, Kind.Double, cursor.view.getFloat32(cursor.take(4), true));
      cursor.cells.setLogicalType(cell, FLOAT32);
    },
  },
  string: {
    wire: Wire.Sized,
    column: 'string',
    zero: '',
    read: (cursor, cell) => cursor.readText(cell, cursor.length()),
  },
  bytes: {
    wire: Wire.Sized,
    column: 'bytes',
    zero: Buffer.alloc(0),
    read: (cursor, cell) => cursor.readBytes(cell, cursor.length()),
  },
};

const NULL_VALUE: Scalar = {
  wire: Wire.Varint,
  column: 'string',
  zero: null,
  read(cursor, cell): void {
    cursor.skipVarint();
    cursor.cells.kinds[cell] = Kind.Null;
  },
};

/** Undefined for a field that holds messages. */
export function scalarOf({ resolvedType, type }: Field): Scalar | undefined {
  if (!resolvedType) return SCALARS[type];
  if (resolvedType.fullName === '.google.protobuf.NullValue') return NULL_VALUE;
  return 'values' in resolvedType ? enumScalar(resolvedType) : undefined;
}

/** Gives names. A number that the schema does not know stays a number, as in Protobuf's own JSON. */
function enumScalar({ values }: Enum): Scalar {
  const entries = Object.entries(values);
  // Reversed, so that the first of several aliases wins.
  const names = new Map(entries.toReversed().map(([name, number]) => [number, Buffer.from(name)]));
  const read: Scalar['read'] = (cursor, cell) => {
    const number = cursor.varint();
    const name = names.get(number);
    if (name) cursor.cells.setSpan(cell, Kind.Text, name, 0, name.length);
    else cursor.cells.setNumber(cell, Kind.Integer, number);
  };
  return { wire: Wire.Varint, column: 'string', zero: entries[0]?.[0] ?? 0, read };
}

/** The value of a field that is left out, or undefined when that leaves it absent. */
export function defaultOf(field: Field, scalar: Scalar): unknown {
  if (!field.hasPresence) return scalar.zero;
  const stated: unknown = field.options?.default;
  if (stated === undefined) return undefined;
  if (field.type === 'bytes') return Buffer.from(String(stated));
  if (field.type === 'float') return new TypedValue(Math.fround(Number(stated)), FLOAT32);
  // The parser has rounded a larger one, and no value is better than a wrong one.
  return field.long && !Number.isSafeInteger(stated) ? undefined : stated;
}
