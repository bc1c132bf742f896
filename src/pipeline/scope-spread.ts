import type { Log } from '../core/log.ts';
import type { MappingSpec } from '../mapping/spec.ts';
import type { PendingBatch } from './pending-batch.ts';

const MOST_SCOPES = 10_000;

/** Warns once if a scope of `replace` has messages in two partitions, and no version to order them. It only samples. */
export class ScopeSpread {
  private readonly streamOfScope: Map<string, string> = new Map();
  private hasWarned: boolean = false;

  constructor(private readonly log: Log) {}

  check(batch: PendingBatch, { replace, table }: MappingSpec): void {
    if (!replace || table.version !== undefined || this.hasWarned) return;
    const { columns } = batch.rows.rows.select(replace.scope);
    if (this.streamOfScope.size > MOST_SCOPES) this.streamOfScope.clear();
    for (const { stream, firstRow } of batch.streamChanges()) {
      const scope = JSON.stringify(columns.map((column) => String(column.get(firstRow))));
      // A stream's name also changes when its log is cut.
      const partition = stream.replace(/[#~].*/, '');
      const earlier = this.streamOfScope.get(scope) ?? partition;
      this.streamOfScope.set(scope, partition);
      if (earlier === partition) continue;
      this.hasWarned = true;
      this.log.warn(
        `messages for one scope of replace come from ${earlier} and ${partition}, so a snapshot can delete later rows or miss earlier ones; give them one Kafka key in one topic, or set table.version`,
        { scope },
      );
      return;
    }
  }
}
