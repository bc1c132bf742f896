import type { BadMessage } from '../core/errors.ts';
import { copyMessage, lengthOf, type Message, type Position } from '../core/message.ts';
import type { DeadLetter } from '../state/dead-letters.ts';
import { Batch } from '../table/batch.ts';
import type { TableHeader } from '../table/header.ts';

/** What an object costs beyond its payload, roughly. */
export const MESSAGE_OVERHEAD_BYTES = 512;

/** Names a message in dead letters and refusals. */
export function positionText(stream: string, position: Position): string {
  return `${stream}@${position}`;
}

export function streamOf(position: string): string {
  return position.slice(0, position.lastIndexOf('@'));
}

/** All that a run of messages led to, which is written and acknowledged as one. It is reused. */
export class Load {
  readonly batch: Batch;
  letters: DeadLetter[] = [];
  messages: number = 0;
  /** When the first message arrived, in epoch milliseconds. */
  began: number = 0;
  /** Messages that gave at least one row. */
  mapped: number = 0;
  private letterBytes: number = 0;
  // For each mapped message: its stream, its position, and where its rows end.
  private readonly streams: string[] = [];
  private readonly positions: Position[] = [];
  private readonly rowEnds: number[] = [];

  constructor(header: TableHeader) {
    this.batch = new Batch(header);
  }

  get byteLength(): number {
    return this.batch.byteLength + this.letterBytes;
  }

  /** Notes that the batch's newest rows came from this message. */
  noteRows(stream: string, position: Position): void {
    const index = this.mapped++;
    this.streams[index] = stream;
    this.positions[index] = position;
    this.rowEnds[index] = this.batch.length;
  }

  setAside(stream: string, message: Message, { reason, column }: BadMessage): void {
    const position = positionText(stream, message.position);
    this.letters.push({ position, message: copyMessage(message), column, reason, time: Date.now() });
    this.letterBytes += lengthOf(message.key) + lengthOf(message.value) + MESSAGE_OVERHEAD_BYTES;
  }

  /** The message that a row of the batch came from. */
  originOf(row: number): string {
    const index = this.rowEnds.findIndex((end) => row < end);
    return positionText(this.streams[index], this.positions[index]);
  }

  clear(): void {
    this.batch.clear();
    this.letters = [];
    this.messages = 0;
    this.began = 0;
    this.mapped = 0;
    this.letterBytes = 0;
  }
}
