import type { Position } from '../../src/plugin.ts';
import { MESSAGE_BYTES } from '../common/backpressure.ts';

/** Small, because the size of the messages is not known yet. */
const FIRST_COUNT = 16;

/** Fits a consumer's prefetch count to a number of bytes, by the mean size of the last window's messages. */
export class PrefetchTuner {
  count: number;
  /** The last delivery to an earlier consumer of the channel. Up to it, none counts against `count`. */
  private countsAfter: Position = 0;
  private seenMessages: number = 0;
  private seenBytes: number = 0;

  constructor(
    private readonly maxCount: number,
    private readonly maxBytes: number,
  ) {
    this.count = Math.min(FIRST_COUNT, maxCount);
  }

  /**
   * True if `count` has changed. It changes only when the window is full: then no delivery is on its way,
   * which the broker would take back, out of order and as a failed attempt, when the consumer is replaced.
   */
  onDelivery(tag: Position, bytes: number, acknowledged: Position): boolean {
    if (this.seenMessages === this.count) {
      // Older messages weigh less and less.
      this.seenMessages >>= 2;
      this.seenBytes *= this.seenMessages / this.count;
    }
    this.seenMessages++;
    this.seenBytes += bytes + MESSAGE_BYTES;
    if (tag - Math.max(acknowledged, this.countsAfter) < this.count) return false;

    const fitting = Math.min(Math.ceil((this.maxBytes * this.seenMessages) / this.seenBytes), this.maxCount);
    const isNear = fitting > this.count * 0.75 && fitting < Math.min(this.count * 1.5, this.maxCount);
    if (isNear || fitting === this.count) return false;
    this.count = fitting;
    this.countsAfter = tag;
    this.seenMessages = this.seenBytes = 0;
    return true;
  }
}
