import type { Gap } from '../coordination/log-progress.ts';
import type { BadMessage } from '../core/errors.ts';
import { copyMessage, lengthOf, type Message, type Position } from '../core/message.ts';
import type { DeadLetter } from '../state/dead-letters.ts';
import { Batch } from '../table/batch.ts';
import type { TableHeader } from '../table/header.ts';
import { RowOrigins } from '../table/keyed/key-times.ts';

/** What an object costs beyond its payload, roughly. */
const MESSAGE_OVERHEAD_BYTES = 512;

/** The memory that a kept message takes. */
export function footprintOf(message: Message): number {
  return lengthOf(message.key) + lengthOf(message.value) + MESSAGE_OVERHEAD_BYTES;
}

/** Names a message in dead letters and refusals. */
export function positionText(stream: string, position: Position): string {
  return `${stream}@${position}`;
}

/** Consecutive messages of one stream that gave one row each, but for the last, which may have given more. */
interface Run {
  readonly stream: string;
  readonly position: Position;
  readonly firstRow: number;
  count: number;
}

const NO_RUN: Run = { stream: '', position: 0, firstRow: -1, count: 0 };

/** All that some messages led to, which is written and acknowledged as one. It is reused. */
export class PendingBatch {
  readonly rows: Batch;
  /** Filled only where logs may disagree about a key. */
  readonly origins: RowOrigins = new RowOrigins();
  letters: DeadLetter[] = [];
  messages: number = 0;
  /** Messages that gave at least one row. */
  mapped: number = 0;
  /** When the first message arrived, in epoch milliseconds. */
  began: number = 0;
  /** For each stream, the first position after this batch. Set when it is sealed. */
  ends: readonly Position[] = [];
  /** By stream, where there are any. */
  readonly gaps: Map<number, Gap[]> = new Map();
  /** What its buffers are taken to hold, which is the most that it has had in them. */
  chargedBytes: number = 0;
  private letterBytes: number = 0;
  /** Most messages follow the one before and give one row, so their origins are kept as runs. */
  private runs: Run[] = [];
  private run: Run = NO_RUN;

  constructor(header: TableHeader) {
    this.rows = new Batch(header);
  }

  get byteLength(): number {
    return this.rows.byteLength + this.letterBytes;
  }

  /** Notes that the rows from `firstRow` on came from this message, or one each from `count` consecutive ones. */
  noteRows(stream: string, position: Position, firstRow: number, count: number = 1): void {
    const { run } = this;
    this.mapped += count;
    if (
      firstRow === run.firstRow + run.count &&
      position === run.position + run.count &&
      stream === run.stream
    ) {
      run.count += count;
    } else {
      this.run = { stream, position, firstRow, count };
      this.runs.push(this.run);
    }
  }

  noteGap(stream: number, gap: Gap): void {
    if (!this.gaps.get(stream)?.push(gap)) this.gaps.set(stream, [gap]);
  }

  addLetter(stream: string, message: Message, { reason, column }: BadMessage, time: number): void {
    const position = positionText(stream, message.position);
    this.letters.push({ position, message: copyMessage(message), column, reason, time });
    this.letterBytes += footprintOf(message);
  }

  /** The message that a row came from. */
  originOf(row: number): string {
    const { stream, position, firstRow, count } = this.runs.findLast((run) => run.firstRow <= row) ?? NO_RUN;
    return positionText(stream, position + Math.min(row - firstRow, count - 1));
  }

  /** The first row, and each that comes from another stream than the row before. */
  streamChanges(): readonly Pick<Run, 'stream' | 'firstRow'>[] {
    return this.runs.filter(({ stream }, index) => stream !== this.runs[index - 1]?.stream);
  }

  clear(): void {
    this.rows.clear();
    this.origins.length = 0;
    this.gaps.clear();
    this.runs = [];
    this.run = NO_RUN;
    this.letters = [];
    this.messages = 0;
    this.mapped = 0;
    this.letterBytes = 0;
  }
}
