import type { ColumnType } from '../../core/types.ts';
import { DoubleColumn, IntColumn, LongColumn, type ScalarColumn, StringColumn } from '../columns.ts';
import type { BodyWriter } from './body-writer.ts';
import { atWidth, type Encoder } from './encoder.ts';
import { runEndField, type WireField } from './fields.ts';
import { plainSize, writeRows } from './write-plain.ts';

/** So many runs are allowed before their average length is judged. */
const GRACE_RUNS: number = 8;

/** The column's memory as words, where equal words mean equal values. */
function wordsOf(column: ScalarColumn): Int32Array | undefined {
  if (column instanceof StringColumn) return column.codes;
  if (column instanceof IntColumn) return column.values;
  if (column instanceof LongColumn) return column.words;
  return column instanceof DoubleColumn ? new Int32Array(column.values.buffer) : undefined;
}

/** The first row from `from` on whose words differ from those of the row before. */
function skipRepeats(words: Int32Array, width: number, from: number, length: number): number {
  const end = length * width;
  let at = from * width;
  while (at < end && words[at] === words[at - width]) at++;
  return (at - (at % width)) / width;
}

/** Where each run of equal values ends. Gives up as soon as the runs are shorter than this on average. */
export function findRuns(column: ScalarColumn, minAverage: number): Int32Array | undefined {
  const { length } = column;
  const words = wordsOf(column);
  const ends: number[] = [];
  for (let row = 1; row < length; row++) {
    if (words) row = skipRepeats(words, column.rowBytes / 4, row, length);
    if (row === length || column.equals(row, column, row - 1)) continue;
    if ((ends.push(row) - GRACE_RUNS) * minAverage > row) return undefined;
  }
  ends.push(length);
  return new Int32Array(ends);
}

export class RunEndEncoder implements Encoder {
  readonly label: string;
  /** The ends of the runs that are not wholly written yet. */
  private ends: Int32Array;

  constructor(
    private readonly column: ScalarColumn,
    private readonly type: ColumnType,
    ends: Int32Array,
    private readonly bits: number = 32,
  ) {
    this.ends = ends;
    this.label = `run_end${bits}`;
  }

  field(plain: WireField): WireField {
    return runEndField(plain, this.bits);
  }

  reach(start: number, end: number): number {
    return Math.min(end, start + 2 ** (this.bits - 1) - 1);
  }

  size(_start: number, end: number): number {
    return this.endsUpTo(end).reduce(
      (sum, runEnd) => sum + this.bits / 8 + plainSize(this.column, runEnd - 1, runEnd),
      0,
    );
  }

  write(body: BodyWriter, start: number, end: number): undefined {
    const ends = this.endsUpTo(end);
    body.addNode(end - start, 0);
    body.addNode(ends.length, 0);
    body.addEmptyBuffer();
    const endsInBatch = ends.map((runEnd) => runEnd - start);
    body.addBuffer(atWidth(endsInBatch, this.bits));
    const lastRows = ends.map((runEnd) => runEnd - 1);
    writeRows(body, this.column, this.type, lastRows);
    const isLastRunCut = this.ends[ends.length - 1] > end;
    this.ends = this.ends.subarray(isLastRunCut ? ends.length - 1 : ends.length);
  }

  private endsUpTo(end: number): Int32Array {
    const last = this.ends.findIndex((runEnd) => runEnd >= end);
    return this.ends.slice(0, last + 1).fill(end, last);
  }
}
