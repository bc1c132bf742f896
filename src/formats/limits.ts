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
  /** The frames that had to be created, as opposed to reused. */
  private created: number = 0;
  /** The first list of the last message. */
  private outermost: Frames | undefined = undefined;

  constructor(limits: Limits) {
    this.perList = limits.rowsPerMessage;
  }

  reset(): void {
    this.used = 0;
    // Each list keeps its greatest size, so messages that are long in different places would add up without end.
    if (this.created > this.perList * FULL_LISTS) this.dropNestedLists();
  }

  addTo(frames: Frames): Frame {
    if (frames.count >= this.perList || ++this.used > this.perList * FULL_LISTS) throw this.exceeded(frames);
    if (this.used === 1) this.outermost = frames;
    if (frames.at(frames.count) === undefined) this.created++;
    return frames.add();
  }

  private dropNestedLists(): void {
    this.created = 0;
    for (let index = 0; this.outermost?.at(index) !== undefined; index++) {
      for (const slot of this.outermost.at(index)) slot.children = undefined;
    }
  }

  private exceeded(frames: Frames): BadMessage {
    return new BadMessage(
      frames.count >= this.perList
        ? `the message has more than ${this.perList} records or elements in one list (limits.rows_per_message)`
        : `the message has more than ${this.perList * FULL_LISTS} elements in all (${FULL_LISTS} times limits.rows_per_message)`,
    );
  }
}
