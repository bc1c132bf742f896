import type { Position } from '../core/message.ts';
import type { MappingSpec } from '../mapping/spec.ts';
import type { Changes } from '../table/batch.ts';
import type { Rows } from '../table/rows.ts';
import type { PendingBatch } from './pending-batch.ts';
import type { Target } from './target.ts';

/** How far one table has taken one stream. */
export interface StreamCursor {
  /** Names the stream in dead letters. */
  readonly name: string;
  next: Position;
  /** Where a log ended at the takeover. */
  readonly backlogEnd?: Position;
  /** Messages from `next` on that give no rows, mostly because the table has them already. */
  readonly written?: Pick<ReadonlySet<Position>, 'has'>;
}

/** Where one table stands in the streams of one source buffer. It outlasts faults of Deephaven. */
export interface PositionStore {
  /** Fences former writers and finds where to resume. Gives the variable to write through. */
  takeOver(target: Target, signal: AbortSignal): Promise<string>;
  /** New cursors, each at its stream's first message that is not settled. */
  cursors(): StreamCursor[];
  /** The table's mapping, with what is known of the streams. */
  mapping?(target: Target): Promise<MappingSpec>;
  /** The scope and version of each truncate whose older rows may yet come from another stream. */
  truncates?(target: Target): Rows | undefined;
  /** Called before a scope's keys are deleted, since a repeat of their message would no longer find them. */
  beginScopeDelete?(changes: Changes, signal: AbortSignal): Promise<void>;
  /** Called before rows are sent. */
  beginWrite?(): void;
  /** Called in order, once Deephaven has acknowledged a batch. Afterwards the broker may hear of it. */
  settle(batch: PendingBatch, changes: Changes, signal: AbortSignal): Promise<void>;
  /** Called after the broker has been told, and before the next write. */
  checkpoint(target: Target): Promise<void>;
  /** Called about once a second, with the table's size. */
  tick?(target: Target, size: number): Promise<void>;
}
