import { BadMessage } from '../core/errors.ts';
import type { Limits } from '../core/limits.ts';
import type { Frame, Frames } from '../core/slots.ts';

/** A message may hold this many full lists, so that exploded rows can carry arrays of their own. */
const FULL_LISTS = 5;

export function tooDeep(limits: Limits): BadMessage {
  return new BadMessage(`the value is nested more than ${limits.nesting} levels deep (limits.nesting)`);
}

export function numberTooLong(limits: Limits): BadMessage {
  return new BadMessage(`a number is longer than ${limits.numberLength} characters (limits.number_length)`);
}

/** Bounds the frames of one message, since each takes far more memory than the bytes that ask for it. */
export class FrameBudget {
  private readonly perList: number;
  private used: number = 0;

  constructor(limits: Limits) {
    this.perList = limits.rowsPerMessage;
  }

  reset(): void {
    this.used = 0;
  }

  addTo(frames: Frames): Frame {
    if (frames.count >= this.perList || ++this.used > this.perList * FULL_LISTS) throw this.exceeded(frames);
    return frames.add();
  }

  private exceeded(frames: Frames): BadMessage {
    return new BadMessage(
      frames.count >= this.perList
        ? `the message has more than ${this.perList} records or elements in one list (limits.rows_per_message)`
        : `the message has more than ${this.perList * FULL_LISTS} elements in all (${FULL_LISTS} times limits.rows_per_message)`,
    );
  }
}
