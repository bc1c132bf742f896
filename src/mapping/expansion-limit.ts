import { BadMessage } from '../core/errors.ts';
import type { Limits } from '../core/limits.ts';
import type { MappedField } from './field.ts';
import type { ReadStage } from './path-resolver.ts';
import type { RowPlan } from './row-plan.ts';

/** With fewer rows than this, what they repeat is not worth measuring. */
const MANY_ROWS = 64;

/** Bounds the rows of one message. Each row copies the fields around its item, so a small message can fill memory. */
export class ExpansionLimit {
  private startLength: number = 0;
  /** Counted apart, because a batch stores equal strings once. */
  private repeatedBytes: number = 0;

  constructor(
    private readonly limits: Limits,
    private readonly fields: readonly MappedField[],
    private readonly plan: RowPlan,
  ) {}

  begin(): void {
    this.startLength = this.plan.length;
    this.repeatedBytes = 0;
  }

  /** The bytes that each of `count` rows copies from the parts of the message up to this stage. */
  bytesPerRow(count: number, stage: ReadStage): number {
    if (count < MANY_ROWS) return 0;
    return this.fields.reduce((sum, field) => sum + (field.firstPresent(stage)?.ref.byteLength() ?? 0), 0);
  }

  charge(repeatedBytes: number): BadMessage | undefined {
    const { rowsPerMessage } = this.limits;
    this.repeatedBytes += repeatedBytes;
    if (this.plan.length - this.startLength > rowsPerMessage) {
      return new BadMessage(`the message gives more than ${rowsPerMessage} rows (limits.rows_per_message)`);
    }
    return this.checkBytes(this.repeatedBytes);
  }

  checkBytes(bytes: number): BadMessage | undefined {
    const { decompressedBytes } = this.limits;
    if (bytes <= decompressedBytes) return undefined;
    return new BadMessage(
      `the message's rows take more than ${decompressedBytes} bytes (limits.decompressed_size)`,
    );
  }
}
