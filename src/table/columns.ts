import type { ColumnType } from '../core/types.ts';
import { Tally } from './columns/buffers.ts';
import { BytesColumn } from './columns/bytes.ts';
import { Column, ScalarColumn } from './columns/column.ts';
import { DecimalColumn } from './columns/decimal.ts';
import { ListColumn, MapColumn, RepeatedColumn } from './columns/lists.ts';
import { LongColumn } from './columns/long.ts';
import {
  BooleanColumn,
  ByteColumn,
  CharColumn,
  DoubleColumn,
  FloatColumn,
  IntColumn,
  NumberColumn,
  ShortColumn,
} from './columns/numbers.ts';
import { StringColumn } from './columns/string.ts';
import { UnionColumn } from './columns/union.ts';

export {
  BooleanColumn,
  ByteColumn,
  BytesColumn,
  CharColumn,
  Column,
  DecimalColumn,
  DoubleColumn,
  FloatColumn,
  IntColumn,
  ListColumn,
  LongColumn,
  MapColumn,
  NumberColumn,
  RepeatedColumn,
  ScalarColumn,
  ShortColumn,
  StringColumn,
  UnionColumn,
};

export function createColumn(type: ColumnType, tally: Tally = new Tally()): Column {
  switch (type.name) {
    case 'string':
    case 'json':
      return new StringColumn(tally);
    case 'bytes':
      return new BytesColumn(tally);
    case 'decimal':
      return new DecimalColumn(tally);
    case 'boolean':
      return new BooleanColumn();
    case 'byte':
      return new ByteColumn();
    case 'short':
      return new ShortColumn();
    case 'char':
      return new CharColumn();
    case 'int':
    case 'date':
      return new IntColumn();
    case 'long':
    case 'instant':
    case 'time':
    case 'duration':
      return new LongColumn();
    case 'float':
      return new FloatColumn();
    case 'double':
      return new DoubleColumn();
    case 'array':
      return new ListColumn(createColumn(type.element, tally), tally);
    case 'map':
      return new MapColumn(new StringColumn(tally), createColumn(type.value, tally), tally);
    case 'union':
      return new UnionColumn(
        type.members,
        type.members.map((member) => createColumn(member, tally)),
        tally,
      );
  }
}
