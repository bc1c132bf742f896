import { BadMessage } from '../core/errors.ts';
import type { Limits } from '../core/limits.ts';
import type { Batch } from '../table/batch.ts';
import type { ReadStage } from './path-resolver.ts';
import type { RowWriter } from './row-writer.ts';

/** With fewer rows than this, what they repeat is not worth measuring. */
const MANY_ROWS = 64;

/** Bounds the rows of one message. Each row copies the fields around its item, so a small message can fill memory. */
export class ExpansionLimit {
  private startLength: number = 0;
  private startBytes: number = 0;
  /** Counted apart, because a batch stores equal strings once. */
  private repeatedBytes: number = 0;

  constructor(
    private readonly limits: Limits,
    private readonly rows: RowWriter,
  ) {}

  begin(batch: Batch): void {
    this.startLength = batch.length;
    this.startBytes = batch.byteLength;
    this.repeatedBytes = 0;
  }

  /** The bytes that each of `count` rows copies from the parts of the message up to this stage. */
  bytesPerRow(count: number, stage: ReadStage): number {
    return count < MANY_ROWS ? 0 : this.rows.bytesKnownBy(stage);
  }

  charge(batch: Batch, repeatedBytes: number): BadMessage | undefined {
    const { rowsPerMessage, decompressedBytes } = this.limits;
    this.repeatedBytes += repeatedBytes;
    if (batch.length - this.startLength > rowsPerMessage) {
      return new BadMessage(`the message gives more than ${rowsPerMessage} rows (limits.rows_per_message)`);
    }
    if (this.repeatedBytes <= decompressedBytes && batch.byteLength - this.startBytes <= decompressedBytes)
      return undefined;
    return new BadMessage(
      `the message's rows take more than ${decompressedBytes} bytes (limits.decompressed_size)`,
    );
  }
}
