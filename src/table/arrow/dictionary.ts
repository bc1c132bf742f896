import type { ColumnType } from '../../core/types.ts';
import { NULL_CODE } from '../columns/bytes.ts';
import type { ScalarColumn, StringColumn } from '../columns.ts';
import { KeyIndex } from '../keyed/key-index.ts';
import { BodyWriter } from './body-writer.ts';
import { atWidth, type Encoder } from './encoder.ts';
import { dictionaryField, type WireField } from './fields.ts';
import type { IpcMessage } from './message.ts';
import { plainSize, writeNode, writeRows } from './write-plain.ts';

const MAX_SHARED_BYTES: number = 16 * 2 ** 20;

/** A column's values, numbered. */
interface Numbering {
  /** For each row, the number of its value, or NULL_CODE. */
  readonly codes: Int32Array;
  /** For each number, a row that has the value. */
  readonly rows: Int32Array;
}

/** The numbering that a string column made as it was filled. */
export function internedValues(column: StringColumn): Numbering {
  return { codes: column.codes, rows: column.firstRows.subarray(0, column.pool.count) };
}

export function distinctValues(column: ScalarColumn): Numbering {
  const index = new KeyIndex([column]);
  const codes = new Int32Array(column.length);
  for (let row = 0; row < codes.length; row++) codes[row] = column.isNull(row) ? NULL_CODE : index.add(row);
  return { codes, rows: index.rows.subarray(0, index.count) };
}

function capacityOf(bits: number): number {
  return 2 ** (bits - 1);
}

/** Sends one dictionary for the upload or, where that would be too large, a new one for each record batch. */
export class DictionaryEncoder implements Encoder {
  readonly label: string;
  private readonly bits: number;
  private readonly isShared: boolean;
  private localCodes: Int32Array | undefined = undefined;

  constructor(
    private readonly column: ScalarColumn,
    private readonly type: ColumnType,
    private readonly numbering: Numbering,
    private readonly id: number,
    bits?: number,
  ) {
    const count = numbering.rows.length;
    this.bits = bits ?? [8, 16].find((width) => count <= capacityOf(width)) ?? 32;
    this.label = `dictionary${this.bits}`;
    const valueBytes = column.byteLength - (column.length - count) * column.rowBytes;
    this.isShared = count <= capacityOf(this.bits) && valueBytes <= MAX_SHARED_BYTES;
  }

  field(plain: WireField): WireField {
    return dictionaryField(plain, this.id, this.bits);
  }

  reach(start: number, end: number): number {
    return this.isShared ? end : start + this.renumber(start, end).codes.length;
  }

  size(start: number, end: number): number {
    return ((end - start) * this.bits) / 8 + (this.isShared ? 0 : plainSize(this.column, start, end));
  }

  write(body: BodyWriter, start: number, end: number): IpcMessage | undefined {
    const { codes, rows } = this.isShared
      ? { codes: this.numbering.codes.subarray(start, end), rows: this.numbering.rows }
      : this.renumber(start, end);
    writeNode(body, this.column, start, end);
    body.addBuffer(atWidth(codes, this.bits));
    return this.isShared && start > 0 ? undefined : this.dictionaryOf(rows);
  }

  /** Numbers the values of a range afresh, and stops at the first row that the index cannot hold. */
  private renumber(start: number, end: number): Numbering {
    const allCodes = this.numbering.codes;
    this.localCodes ??= new Int32Array(this.numbering.rows.length).fill(NULL_CODE);
    const localCodes = this.localCodes;
    const capacity = capacityOf(this.bits);
    const codes: number[] = [];
    const rows: number[] = [];
    for (let row = start; row < end; row++) {
      const code = allCodes[row];
      if (code !== NULL_CODE && localCodes[code] === NULL_CODE) {
        if (rows.length === capacity) break;
        localCodes[code] = rows.push(row) - 1;
      }
      codes.push(code === NULL_CODE ? NULL_CODE : localCodes[code]);
    }
    for (const row of rows) localCodes[allCodes[row]] = NULL_CODE;
    return { codes: new Int32Array(codes), rows: new Int32Array(rows) };
  }

  private dictionaryOf(rows: Int32Array): IpcMessage {
    const body = new BodyWriter();
    writeRows(body, this.column, this.type, rows);
    return body.toDictionary(this.id, rows.length);
  }
}
