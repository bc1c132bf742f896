import type { ColumnType } from '../../core/types.ts';
import type { ScalarColumn } from '../columns.ts';
import type { BodyWriter } from './body-writer.ts';
import { atWidth, type Encoder } from './encoder.ts';
import { runEndField, type WireField } from './fields.ts';
import { plainSize, writeRows } from './write-plain.ts';

export class RunEndEncoder implements Encoder {
  readonly label: string;
  private readonly column: ScalarColumn;
  private readonly type: ColumnType;
  private readonly bits: number;

  constructor(column: ScalarColumn, type: ColumnType, bits: number = 32) {
    this.column = column;
    this.type = type;
    this.bits = bits;
    this.label = `run_end${bits}`;
  }

  field(plain: WireField): WireField {
    return runEndField(plain, this.bits);
  }

  reach(start: number, end: number): number {
    return Math.min(end, start + 2 ** (this.bits - 1) - 1);
  }

  size(start: number, end: number): number {
    return plainSize(this.column, start, end);
  }

  write(body: BodyWriter, start: number, end: number): undefined {
    const column = this.column;
    const runEnds: number[] = [];
    for (let row = start + 1; row < end; row++)
      if (!column.equals(row, column, row - 1)) runEnds.push(row - start);
    runEnds.push(end - start);
    const ends = new Int32Array(runEnds);
    body.addNode(end - start, 0);
    body.addNode(ends.length, 0);
    body.addEmptyBuffer();
    body.addBuffer(atWidth(ends, this.bits));
    writeRows(
      body,
      column,
      this.type,
      ends.map((runEnd) => start + runEnd - 1),
    );
  }
}
