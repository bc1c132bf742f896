import type { Log } from '../core/log.ts';
import type { Source } from '../core/source.ts';
import type { DeephavenOptions } from '../deephaven/options.ts';
import { bookkeepingColumn, type ColumnOptions } from '../mapping/options.ts';
import type { MappingSpec } from '../mapping/spec.ts';
import { positionNames } from '../table/position-columns.ts';

/** One pipeline, with every default filled in and its source and formats made. Nothing is connected yet. */
export interface Plan {
  readonly name: string;
  readonly log: Log;
  readonly deephaven: DeephavenOptions;
  readonly source: Source;
  readonly mapping: MappingSpec;
  readonly table: {
    readonly create: boolean;
    readonly setup: string | undefined;
    /** 0 for `none`, and Infinity for `all`. */
    readonly restoreMs: number;
    readonly exactlyOnce: boolean;
    readonly maxRows: number | undefined;
  };
  readonly batch: { readonly maxRows: number; readonly maxBytes: number; readonly intervalMs: number };
  readonly memory: {
    /** The size of the pool that all pipelines share. */
    readonly poolBytes: number;
    /** What the pipeline is sure of for its batches, and again for a queue's unacknowledged messages. */
    readonly reserveBytes: number;
    /** The most that those messages may take. */
    readonly maxHeldBytes: number;
  };
  readonly journalDirectory: string;
  readonly deadLetters: { readonly directory: string; readonly maxBytes: number };
}

/** The columns that make an append or blink table hold its own position in a log. */
export function positionColumnsOf({ source, mapping, table }: Plan): ColumnOptions[] {
  const prefix = source.positionColumnPrefix;
  if (prefix === undefined || mapping.table.kind === 'keyed' || !table.exactlyOnce) return [];
  const [topic, partition, offset] = positionNames(prefix);
  return [
    bookkeepingColumn(topic, 'string', 'topic'),
    bookkeepingColumn(partition, 'int', 'meta.partition'),
    bookkeepingColumn(offset, 'long', 'meta.offset'),
  ];
}

/** A log is read again to restore a table. Any other source needs the journal. */
export function readsLog({ source }: Plan): boolean {
  return source.positionColumnPrefix !== undefined;
}
