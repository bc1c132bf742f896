import type { Cell, Cells, Frame, Frames } from '../core/cells.ts';
import { BadMessage } from '../core/errors.ts';
import type { Limits } from '../core/limits.ts';
import type { Projection } from '../core/slots.ts';

/** A message may hold this many full lists, so that exploded rows can carry arrays of their own. */
const FULL_LISTS = 5;

export function tooDeep(limits: Limits): BadMessage {
  return new BadMessage(`the value is nested more than ${limits.nesting} levels deep (limits.nesting)`);
}

/** With raised limits, a message can first reach V8's own, on calls and on strings. Other errors are passed through. */
export function explainEngineLimit(error: unknown): unknown {
  const message = error instanceof RangeError ? error.message : '';
  if (message.startsWith('Maximum call stack')) {
    return new BadMessage('the value is nested too deeply to be read, though within limits.nesting');
  }
  return message === 'Invalid string length' ? new BadMessage('the value is too long for JSON text') : error;
}

export function numberTooLong(limits: Limits): BadMessage {
  return new BadMessage(`a number is longer than ${limits.numberLength} characters (limits.number_length)`);
}

/** Bounds the frames and the JSON text of one message, which can take far more memory than its bytes. */
export class FrameBudget {
  private readonly perList: number;
  private readonly mostText: number;
  private used: number = 0;
  private text: number = 0;

  constructor(limits: Limits) {
    this.perList = limits.rowsPerMessage;
    this.mostText = limits.decompressedBytes;
  }

  reset(): void {
    this.used = 0;
    this.text = 0;
  }

  /** Names, symbols and defaults come from the schema, so one byte of a message can ask for a long text. */
  addText(bytes: number): void {
    this.text += bytes;
    if (this.text <= this.mostText) return;
    throw new BadMessage(
      `the message gives more than ${this.mostText} bytes of JSON text (limits.decompressed_size)`,
    );
  }

  addTo(records: Frames): Frame {
    this.charge(records.count);
    return records.add();
  }

  addChild(cells: Cells, parent: Cell, each: Projection): Frame {
    this.charge(cells.childCount(parent));
    const child = cells.addFrame(each);
    cells.addChild(parent, child, each);
    return child;
  }

  /** Counts one more frame, for a list that has this many. */
  charge(count: number): void {
    if (count >= this.perList || ++this.used > this.perList * FULL_LISTS) throw this.exceeded(count);
  }

  private exceeded(count: number): BadMessage {
    return new BadMessage(
      count >= this.perList
        ? `the message has more than ${this.perList} records or elements in one list (limits.rows_per_message)`
        : `the message has more than ${this.perList * FULL_LISTS} elements in all (${FULL_LISTS} times limits.rows_per_message)`,
    );
  }
}
