import type { Frames } from '../../core/cells.ts';
import { BadMessage } from '../../core/errors.ts';
import { inputProblem } from '../../core/library.ts';
import type { Limits } from '../../core/limits.ts';
import type { Projection } from '../../core/slots.ts';
import { ByteCursor, Malformed } from '../binary/cursor.ts';
import { PairMemo } from '../binary/memo.ts';
import { AvroCompiler } from './compile.ts';
import { resolve } from './resolve.ts';
import { type ReadStep, run } from './steps.ts';
import type { AvroType } from './types.ts';

export type Program = readonly ReadStep[];

/** Reads records into the wanted slots, whatever their framing. */
export class AvroReader {
  readonly cursor: ByteCursor;
  private readonly programs: PairMemo<AvroType, AvroType, Program> = new PairMemo();

  constructor(
    private readonly projection: Projection,
    limits: Limits,
  ) {
    this.cursor = new ByteCursor(limits);
  }

  program(writer: AvroType, reader: AvroType = writer): Program {
    return this.programs.get(writer, reader, () => {
      try {
        return new AvroCompiler(this.cursor.limits).program(resolve(writer, reader), this.projection);
      } catch (error) {
        if (error instanceof BadMessage) throw error;
        throw new BadMessage(`the Avro schema cannot be used: ${inputProblem(error, 'compiling a schema')}`);
      }
    });
  }

  /** Reads `count` records, which must fill the range exactly. */
  read(program: Program, count: number, bytes: Buffer, start: number, end: number, records: Frames): void {
    const { cursor } = this;
    cursor.moveTo(bytes, start, end);
    for (let index = 0; index < count; index++) run(program, cursor, cursor.budget.addTo(records));
    if (cursor.at > end) throw cursor.cutOff();
    if (cursor.at < end) throw new Malformed(`${end - cursor.at} of its bytes are left over`);
  }
}
