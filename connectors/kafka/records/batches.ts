import { crc32c } from '@node-rs/crc32';
import type { Position } from '../../../src/plugin.ts';
import { int64At, viewOf } from '../client/wire.ts';
import * as layout from './layout.ts';

const CURRENT_MAGIC = 2;
/** The four bytes that take a CRC-32C register from zero to its starting value, all ones. */
const RESTART_CRC = 0x641f6454;

export type BatchDefect = 'damaged' | 'old format';

/** The whole and sound record batches at the start of one partition's part of a fetch. */
export class Batches {
  readonly view: DataView;
  /** Where each batch begins, and last where the last one ends. */
  readonly starts: number[] = [0];
  readonly baseOffsets: Position[] = [];
  /** What is wrong with the batch after them, unless it is merely cut short. */
  defect: BatchDefect | undefined;
  private lastChecksum = 0;

  /** Overwrites the fields before each batch's attributes. */
  constructor(readonly bytes: Buffer) {
    this.view = viewOf(bytes);
    this.index();
    if (this.count > 0 && !this.matches(0, this.count - 1)) {
      this.baseOffsets.length = this.baseOffsets.findIndex((_, batch) => !this.matches(batch, batch));
      this.defect = 'damaged';
    }
  }

  get count(): number {
    return this.baseOffsets.length;
  }

  /** Also right when compaction has removed the batch's last records, or all. */
  offsetAfter(batch: number): Position {
    return this.baseOffsets[batch] + this.view.getInt32(this.starts[batch] + layout.LAST_OFFSET_DELTA) + 1;
  }

  /** A copy of one batch as the broker sent it, but for its leader epoch. */
  copyOf(batch: number): Buffer {
    const copy = Buffer.from(this.bytes.subarray(this.starts[batch], this.starts[batch + 1]));
    copy.writeBigInt64BE(BigInt(this.baseOffsets[batch]), layout.BASE_OFFSET);
    copy.writeInt32BE(copy.length - layout.LEADER_EPOCH, layout.LENGTH);
    copy.writeInt32BE(-1, layout.LEADER_EPOCH);
    copy.writeInt8(CURRENT_MAGIC, layout.MAGIC);
    copy.writeUInt32BE(crc32c(copy.subarray(layout.ATTRIBUTES)), layout.CHECKSUM);
    return copy;
  }

  private index(): void {
    const { view, starts, baseOffsets } = this;
    const { length } = this.bytes;
    let previousChecksum = 0;
    for (let at = 0; at + layout.MAGIC < length; ) {
      const end = at + layout.LEADER_EPOCH + view.getInt32(at + layout.LENGTH);
      const magic = view.getInt8(at + layout.MAGIC);
      if (magic !== CURRENT_MAGIC || end < at + layout.RECORDS) {
        this.defect = magic === 0 || magic === 1 ? 'old format' : 'damaged';
        break;
      }
      if (end > length) break;
      const checksum = view.getInt32(at + layout.CHECKSUM);
      baseOffsets.push(int64At(view, at + layout.BASE_OFFSET));
      starts.push(end);
      this.chainChecksums(at, previousChecksum);
      previousChecksum = checksum;
      at = end;
    }
    this.lastChecksum = previousChecksum;
  }

  /**
   * A native call costs more than a small batch's checksum, so one call checks them all. The bytes between
   * two checked ranges become the register that a sound batch leaves (which clears it), zeros (which keep it
   * clear) and RESTART_CRC. The run then ends on the last batch's checksum, unless damage is carried along.
   */
  private chainChecksums(at: number, previousChecksum: number): void {
    const { view } = this;
    view.setInt32(at, ~previousChecksum, true);
    view.setFloat64(at + 4, 0);
    view.setFloat64(at + layout.CHECKSUM - 8, 0);
    view.setInt32(at + layout.CHECKSUM, RESTART_CRC, true);
  }

  private matches(first: number, last: number): boolean {
    const run = this.bytes.subarray(this.starts[first] + layout.ATTRIBUTES, this.starts[last + 1]);
    // Every checksum but the last has been moved to the start of the next batch, by `chainChecksums`.
    const checksum =
      last + 1 === this.count ? this.lastChecksum : ~this.view.getInt32(this.starts[last + 1], true);
    return (crc32c(run) | 0) === checksum;
  }
}
