import { copyBytes, viewOf } from '../../core/byte-view.ts';
import type { ColumnType } from '../../core/types.ts';
import { gatherWords } from '../columns/buffers.ts';
import type { BytePool } from '../columns/byte-pool.ts';
import { NULL_CODE } from '../columns/bytes.ts';
import {
  BooleanColumn,
  BytesColumn,
  type Column,
  createColumn,
  LongColumn,
  MapColumn,
  NumberColumn,
  RepeatedColumn,
  UnionColumn,
} from '../columns.ts';
import type { BodyWriter } from './body-writer.ts';

/** Writes a node and its validity bitmap, which is left out when no row is null. */
export function writeNode(body: BodyWriter, column: Column, start: number, end: number): void {
  const length = end - start;
  const bitmap = column.mayHaveNulls ? new Uint8Array((length + 7) >>> 3) : undefined;
  let nullCount = 0;
  if (bitmap) {
    for (let index = 0; index < length; index++) {
      if (column.isNull(start + index)) nullCount++;
      else bitmap[index >>> 3] |= 1 << (index & 7);
    }
  }
  body.addNode(length, nullCount);
  if (bitmap && nullCount > 0) body.addBuffer(bitmap);
  else body.addEmptyBuffer();
}

function writeBooleans(body: BodyWriter, { values }: BooleanColumn, start: number, end: number): void {
  const bitmap = new Uint8Array((end - start + 7) >>> 3);
  for (let index = 0; index < end - start; index++)
    bitmap[index >>> 3] |= (values[start + index] & 1) << (index & 7);
  body.addBuffer(bitmap);
}

/** Writes offsets that start at zero. Deephaven does not skip those of an empty array, so it gets none. */
function writeOffsets(body: BodyWriter, offsets: Int32Array, start: number, end: number): void {
  const first = offsets[start];
  const range = offsets.subarray(start, end + 1);
  if (start === end) body.addEmptyBuffer();
  else body.addBuffer(first === 0 ? range : range.map((offset) => offset - first));
}

function writeBytes(body: BodyWriter, pool: BytePool, codes: Int32Array): void {
  const poolOffsets = pool.offsets;
  const offsets = new Int32Array(codes.length + 1);
  let size = 0;
  let poolStart = -1;
  let isContiguous = true;
  for (let index = 0; index < codes.length; index++) {
    const code = codes[index];
    if (code !== NULL_CODE) {
      if (poolStart < 0) poolStart = poolOffsets[code];
      if (poolOffsets[code] !== poolStart + size) isContiguous = false;
      size += poolOffsets[code + 1] - poolOffsets[code];
    }
    offsets[index + 1] = size;
  }
  writeOffsets(body, offsets, 0, codes.length);
  body.addBuffer(
    isContiguous ? pool.bytes.subarray(poolStart, poolStart + size) : gatherBytes(pool, codes, offsets),
  );
}

function gatherBytes(pool: BytePool, codes: Int32Array, offsets: Int32Array): DataView {
  const target = viewOf(Buffer.allocUnsafe(offsets[codes.length]));
  for (let index = 0; index < codes.length; index++) {
    const code = codes[index];
    if (code !== NULL_CODE)
      copyBytes(pool.view, pool.offsets[code], pool.sizeOf(code), target, offsets[index]);
  }
  return target;
}

function writeRepeated(body: BodyWriter, column: RepeatedColumn, start: number, end: number): void {
  const first = column.offsets[start];
  const last = column.offsets[end];
  writeOffsets(body, column.offsets, start, end);
  if (column instanceof MapColumn) {
    // Arrow holds the entries in a struct.
    body.addNode(last - first, 0);
    body.addEmptyBuffer();
  }
  for (const child of column.children) writePlain(body, child, first, last);
}

/** For each member of a union, the range of its rows that a range of the union's rows uses. */
function memberRanges(column: UnionColumn, start: number, end: number): { start: number; end: number }[] {
  const ranges = column.members.map(() => ({ start: 0, end: 0 }));
  for (let row = start; row < end; row++) {
    const range = ranges[column.memberOf[row]];
    if (range.end === 0) range.start = column.memberRow[row];
    range.end = column.memberRow[row] + 1;
  }
  return ranges;
}

function writeUnion(body: BodyWriter, column: UnionColumn, start: number, end: number): void {
  const ranges = memberRanges(column, start, end);
  const memberOf = column.memberOf.subarray(start, end);
  body.addNode(end - start, 0);
  body.addBuffer(memberOf);
  body.addBuffer(
    column.memberRow.subarray(start, end).map((row, index) => row - ranges[memberOf[index]].start),
  );
  for (const [index, range] of ranges.entries())
    writePlain(body, column.members[index], range.start, range.end);
}

/** Writes a range of rows in Arrow's plain layout, as views of the column wherever it has that layout. */
export function writePlain(body: BodyWriter, column: Column, start: number, end: number): void {
  if (column instanceof UnionColumn) {
    writeUnion(body, column, start, end);
    return;
  }
  writeNode(body, column, start, end);
  writeValues(body, column, start, end);
}

/** Writes what follows the validity bitmap. */
export function writeValues(body: BodyWriter, column: Column, start: number, end: number): void {
  if (column instanceof BooleanColumn) writeBooleans(body, column, start, end);
  else if (column instanceof NumberColumn) body.addBuffer(column.values.subarray(start, end));
  else if (column instanceof LongColumn) body.addBuffer(column.words.subarray(2 * start, 2 * end));
  else if (column instanceof BytesColumn) writeBytes(body, column.pool, column.codes.subarray(start, end));
  else writeRepeated(body, column as RepeatedColumn, start, end);
}

/** Writes the listed rows in the plain layout. */
export function writeRows(body: BodyWriter, column: Column, type: ColumnType, rows: Int32Array): void {
  if (column instanceof BytesColumn) {
    // Only the codes need gathering, since the bytes can stay in their pool.
    const codes = new Int32Array(rows.length);
    gatherWords(column.codes, rows, 1, codes, 0);
    if (!codes.includes(NULL_CODE)) {
      body.addNode(rows.length, 0);
      body.addEmptyBuffer();
      writeBytes(body, column.pool, codes);
      return;
    }
  }
  const gathered = createColumn(type);
  gathered.appendRows(column, rows);
  writePlain(body, gathered, 0, rows.length);
}

/** About how many bytes `writePlain` would write. Shared strings count once for each row. */
export function plainSize(column: Column, start: number, end: number): number {
  let size = (end - start) * column.rowBytes;
  if (column instanceof BytesColumn) {
    const { codes, pool } = column;
    for (let row = start; row < end; row++) if (codes[row] !== NULL_CODE) size += pool.sizeOf(codes[row]);
  } else if (column instanceof RepeatedColumn) {
    for (const child of column.children) size += plainSize(child, column.offsets[start], column.offsets[end]);
  } else if (column instanceof UnionColumn) {
    for (const [index, range] of memberRanges(column, start, end).entries()) {
      size += plainSize(column.members[index], range.start, range.end);
    }
  }
  return size;
}
