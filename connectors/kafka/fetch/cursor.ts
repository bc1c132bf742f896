import type { LogId, LogStream, Position } from '../../../src/plugin.ts';

/** How far one partition has been fetched, which runs ahead of how far its stream has taken it. */
export class Cursor {
  readonly log: LogId;
  readonly stream: LogStream;
  fetchFrom: Position = -1;
  /** Grows when the runtime moves the stream, which makes all that was fetched before useless. */
  epoch = 0;
  /** Where the stream stands unless the runtime has moved it. */
  expected: Position = -1;

  constructor(log: LogId, stream: LogStream) {
    this.log = log;
    this.stream = stream;
  }

  /** Call after offering messages, before the next `await`. */
  noteProgress(): void {
    this.expected = this.stream.next;
  }

  /** Follows the stream if the runtime has moved it, and says so. */
  followMove(): boolean {
    if (this.stream.next === this.expected) return false;
    this.fetchFrom = this.expected = this.stream.next;
    this.epoch++;
    return true;
  }
}
