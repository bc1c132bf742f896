export const PIPELINE_STATES = ['restoring', 'live', 'incomplete', 'paused', 'failed'] as const;
export type PipelineState = (typeof PIPELINE_STATES)[number];

/** A snapshot of one pipeline. Counts run from the start of the process, and cover only what is acknowledged. */
export interface PipelineStatus {
  readonly pipeline: string;
  readonly table: string;
  readonly state: PipelineState;
  /** Why the state is not `live`. */
  readonly reason: string;
  readonly guarantee: string;
  /** Both the broker and Deephaven are connected, and the table has room. */
  readonly ready: boolean;
  /** Work waits and nothing moves, although nothing is known to be away or full. */
  readonly stalled: boolean;
  readonly messages: number;
  readonly rows: number;
  readonly deletes: number;
  readonly skipped: number;
  readonly deadLetters: number;
  /** Unchanged values that became null, because the table had no earlier one. */
  readonly missingValues: number;
  readonly restores: number;
  /** Messages that are not yet acknowledged, with those in the broker where it tells. */
  readonly lag: number;
  readonly oldestUnacknowledgedMs: number;
  /** From 0 to 1, while restoring. */
  readonly progress: number | undefined;
  /** What the table is estimated to take of the server's heap. */
  readonly heapBytes: number;
  /** The same, as a part of the budget for all the bridge's tables on the server. */
  readonly budgetShare: number;
}

/** A dead letter without its payload. */
export interface Rejection {
  readonly pipeline: string;
  /** Unique within the pipeline: `orders/3@1207`. */
  readonly position: string;
  readonly column: string | undefined;
  readonly reason: string;
  /** Epoch milliseconds. */
  readonly time: number;
}

/** The events that a snapshot cannot carry. */
export interface Observer {
  /** A batch was acknowledged to the broker, this long after its first message arrived. */
  acknowledged(pipeline: string, seconds: number): void;
  /** These are now stored as dead letters. */
  rejected(rejections: readonly Rejection[]): void;
}
