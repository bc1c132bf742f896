import type { Column } from '../columns.ts';
import type { BodyWriter } from './body-writer.ts';
import type { WireField } from './fields.ts';
import type { IpcMessage } from './message.ts';
import { plainSize, writePlain, writeValues } from './write-plain.ts';

/** Writes one column of one upload, a record batch at a time. */
export interface Encoder {
  /** Names the encoding and its width. Equal labels mean equal fields. */
  readonly label: string;
  field(plain: WireField): WireField;
  /** How far towards `end` one record batch can reach before an index or a run end overflows. */
  reach(start: number, end: number): number;
  /** An estimate that does not fall short by much. */
  size(start: number, end: number): number;
  /** Returns a dictionary, if one must be sent ahead of this record batch. */
  write(body: BodyWriter, start: number, end: number): IpcMessage | undefined;
}

export class PlainEncoder implements Encoder {
  readonly label: string = 'plain';

  constructor(protected readonly column: Column) {}

  field(plain: WireField): WireField {
    return plain;
  }

  reach(_start: number, end: number): number {
    return end;
  }

  size(start: number, end: number): number {
    return plainSize(this.column, start, end);
  }

  write(body: BodyWriter, start: number, end: number): undefined {
    writePlain(body, this.column, start, end);
  }
}

/** Leaves nulls as the markers that both the column and Deephaven use, which spares each side a bitmap. */
export class MarkedNullsEncoder extends PlainEncoder {
  override write(body: BodyWriter, start: number, end: number): undefined {
    body.addNode(end - start, 0);
    body.addEmptyBuffer();
    writeValues(body, this.column, start, end);
  }
}

/** Converts indices or run ends to the width that they travel in. */
export function atWidth(integers: Int32Array, bits: number): ArrayBufferView {
  if (bits === 8) return new Int8Array(integers);
  if (bits === 16) return new Int16Array(integers);
  if (bits === 32) return integers;
  const words = new Int32Array(2 * integers.length);
  for (let index = 0; index < integers.length; index++) words[2 * index] = integers[index];
  return words;
}
