import { Type } from 'apache-arrow/fb/type';
import {
  BooleanColumn,
  BytesColumn,
  type Column,
  type ListColumn,
  LongColumn,
  type NumberColumn,
} from '../columns.ts';
import { type ArrayNode, type BodyReader, isBitSet, isNullIn } from './body-reader.ts';
import type { WireField } from './fields.ts';

const DAY_MS: number = 86_400_000;

function readFixedWidth(body: BodyReader, node: ArrayNode, column: NumberColumn | LongColumn): void {
  const values = body.nextBuffer();
  const { rowBytes } = column;
  column.reserve(node.length);
  const target = Buffer.from((column instanceof LongColumn ? column.words : column.values).buffer);
  const first = column.length;
  values.copy(target, first * rowBytes, 0, node.length * rowBytes);
  if (node.validity) {
    // Appending a null in place puts the column's marker over whatever the wire held.
    for (let index = 0; index < node.length; index++) {
      if (!isNullIn(node, index)) continue;
      column.length = first + index;
      column.appendNull();
    }
  }
  column.length = first + node.length;
  // Nulls may also arrive as markers.
  column.mayHaveNulls = true;
}

function readNumbers(node: ArrayNode, column: NumberColumn, valueAt: (index: number) => number): void {
  for (let index = 0; index < node.length; index++) {
    if (isNullIn(node, index)) column.appendNull();
    else column.append(valueAt(index));
  }
}

function readBytes(body: BodyReader, node: ArrayNode, column: BytesColumn): void {
  const offsets = body.nextIntegers(node.length + 1);
  const bytes = body.nextBuffer();
  for (let index = 0; index < node.length; index++) {
    if (isNullIn(node, index)) column.appendNull();
    else column.append(bytes, offsets[index], offsets[index + 1]);
  }
}

/** Java has one type for `bytes` and `byte[]`, and Deephaven sends it as binary. */
export function readBinaryAsLists(body: BodyReader, column: ListColumn): void {
  const node = body.nextNode();
  const offsets = body.nextIntegers(node.length + 1);
  const bytes = body.nextBuffer();
  const element = column.element as NumberColumn;
  element.mayHaveNulls = true;
  for (let index = 0; index < node.length; index++) {
    for (let at = offsets[index]; at < offsets[index + 1]; at++) element.append(bytes.readInt8(at));
    column.endAt(element.length, isNullIn(node, index));
  }
}

/** Appends an array of a type that has no children. */
export function readScalars(body: BodyReader, field: WireField, column: Column): void {
  const node = body.nextNode();
  if (column instanceof BytesColumn) {
    readBytes(body, node, column);
  } else if (column instanceof BooleanColumn) {
    const bitmap = body.nextBuffer();
    readNumbers(node, column, (index) => (isBitSet(bitmap, index) ? 1 : 0));
  } else if (field.type === Type.Date && field.bits === 64) {
    const millis = body.nextBuffer();
    readNumbers(node, column as NumberColumn, (index) =>
      Math.round(Number(millis.readBigInt64LE(8 * index)) / DAY_MS),
    );
  } else {
    readFixedWidth(body, node, column as NumberColumn | LongColumn);
  }
}
