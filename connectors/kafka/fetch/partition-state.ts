import type { LogStream, Position } from '../../../src/plugin.ts';
import type { PinnedLog } from '../client/cluster.ts';

/** How far one partition has been fetched, which runs ahead of how far its stream has taken it. */
export class PartitionState {
  fetchFrom: Position = -1;
  /** Counts the times that the runtime has set the stream's position. What was fetched before the last is dropped. */
  seeks = 0;
  /** Where the stream stands unless the runtime has moved it. */
  expected: Position = -1;
  /** A fetch failed, and no other is made until the topic and its leader are known to be the same. */
  isSuspended = false;
  /** Set from a failed fetch until one succeeds. */
  failure: { readonly problem: string; readonly first: number; readonly last: number } | undefined;

  constructor(
    readonly log: PinnedLog,
    readonly stream: LogStream,
  ) {}

  /** Call after offering messages, before the next `await`. */
  noteProgress(): void {
    this.expected = this.stream.next;
  }

  /** Follows the stream if the runtime has moved it, and says so. */
  followMove(): boolean {
    if (this.stream.next === this.expected) return false;
    this.fetchFrom = this.expected = this.stream.next;
    this.seeks++;
    return true;
  }
}
