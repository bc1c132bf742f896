// Messages that stand for one value.

import type { Type } from 'protobufjs';
import type { Cell } from '../../core/cells.ts';
import { BadMessage } from '../../core/errors.ts';
import { Kind, type LogicalType, type Slot } from '../../core/slots.ts';
import type { ScalarName } from '../../core/types.ts';
import type { ByteCursor } from '../binary/cursor.ts';

export interface Composite {
  readonly column: ScalarName;
  /** The fields that `combine` is given, in order. */
  readonly parts: readonly string[];
  /** The types of those fields. */
  readonly types: string;
  readonly combine: (cell: Cell, parts: readonly Slot[], cursor: ByteCursor) => void;
}

const INSTANT: LogicalType = { is: 'instant', unit: 'ns' };
const DURATION: LogicalType = { is: 'duration', unit: 'ns' };
const TIME: LogicalType = { is: 'time', unit: 'ns' };
const DATE: LogicalType = { is: 'date' };
const MS_PER_DAY = 86_400_000;
const ZERO_BYTE: Buffer = Buffer.alloc(1);

function nanoseconds(logicalType: LogicalType): Composite['combine'] {
  return (cell, [seconds, nanos], { cells }) => {
    if (seconds.kind !== Kind.Integer || Math.abs(nanos.number) >= 1e9) {
      throw new BadMessage('a Timestamp or Duration is outside the range that Protobuf allows');
    }
    const total = seconds.number * 1e9 + nanos.number;
    if (Number.isSafeInteger(total)) cells.setNumber(cell, Kind.Integer, total);
    else cells.setBig(cell, BigInt(seconds.number) * 1_000_000_000n + BigInt(nanos.number));
    cells.setLogicalType(cell, logicalType);
  };
}

function combineDate(cell: Cell, [year, month, day]: readonly Slot[], { cells }: ByteCursor): void {
  const date = new Date(0);
  date.setUTCFullYear(year.number, month.number - 1, day.number);
  if (year.number === 0 || date.getUTCMonth() !== month.number - 1 || date.getUTCDate() !== day.number) {
    throw new BadMessage(
      `the Date ${year.number}-${month.number}-${day.number} is not a day of the calendar`,
    );
  }
  cells.setNumber(cell, Kind.Integer, date.getTime() / MS_PER_DAY);
  cells.setLogicalType(cell, DATE);
}

function combineTime(
  cell: Cell,
  [hours, minutes, seconds, nanos]: readonly Slot[],
  { cells }: ByteCursor,
): void {
  cells.setNumber(
    cell,
    Kind.Integer,
    ((hours.number * 60 + minutes.number) * 60 + seconds.number) * 1e9 + nanos.number,
  );
  cells.setLogicalType(cell, TIME);
}

function combineDecimal(cell: Cell, [value, scale]: readonly Slot[], cursor: ByteCursor): void {
  const { cells } = cursor;
  if (value.start === value.end) cells.setSpan(cell, Kind.Bytes, ZERO_BYTE, 0, 1);
  else cells.setSpan(cell, Kind.Bytes, value.bytes, value.start, value.end);
  cells.setLogicalType(cell, cursor.decimal(scale.number));
}

const COMPOSITES: Readonly<Record<string, Composite>> = {
  '.google.protobuf.Timestamp': {
    column: 'instant',
    parts: ['seconds', 'nanos'],
    types: 'int64 int32',
    combine: nanoseconds(INSTANT),
  },
  '.google.protobuf.Duration': {
    column: 'duration',
    parts: ['seconds', 'nanos'],
    types: 'int64 int32',
    combine: nanoseconds(DURATION),
  },
  '.google.type.Date': {
    column: 'date',
    parts: ['year', 'month', 'day'],
    types: 'int32 int32 int32',
    combine: combineDate,
  },
  '.google.type.TimeOfDay': {
    column: 'time',
    parts: ['hours', 'minutes', 'seconds', 'nanos'],
    types: 'int32 int32 int32 int32',
    combine: combineTime,
  },
  '.confluent.type.Decimal': {
    column: 'decimal',
    parts: ['value', 'scale'],
    types: 'bytes int32',
    combine: combineDecimal,
  },
};

/** A schema may give such a name to a message with other fields, which is then an ordinary one. */
export function compositeOf(type: Type): Composite | undefined {
  const composite = COMPOSITES[type.fullName];
  const fields = composite?.parts.map((name) => type.fields[name]);
  const types = fields?.map(
    (field) => field && !field.repeated && !field.map && !field.hasPresence && field.type,
  );
  return types?.join(' ') === composite?.types ? composite : undefined;
}

export function isWrapper(type: Type): boolean {
  return /^\.google\.protobuf\.(Double|Float|U?Int(32|64)|Bool|String|Bytes)Value$/.test(type.fullName);
}

/** Struct, Value and ListValue, which hold any JSON. */
export function isDynamic(type: Type): boolean {
  return /^\.google\.protobuf\.(Struct|Value|ListValue)$/.test(type.fullName);
}

/** Confluent's registry knows these files, so schemas import them with no reference. */
export const BUILT_IN_FILES: ReadonlyMap<string, string> = new Map(
  [
    ['google/type/date.proto', 'google.type', 'Date { int32 year = 1; int32 month = 2; int32 day = 3; }'],
    [
      'google/type/timeofday.proto',
      'google.type',
      'TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }',
    ],
    [
      'google/type/money.proto',
      'google.type',
      'Money { string currency_code = 1; int64 units = 2; int32 nanos = 3; }',
    ],
    ['google/type/latlng.proto', 'google.type', 'LatLng { double latitude = 1; double longitude = 2; }'],
    [
      'confluent/type/decimal.proto',
      'confluent.type',
      'Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }',
    ],
  ].map(([file, space, message]) => [file, `syntax = "proto3"; package ${space}; message ${message}`]),
);
