import { type Plan, readsLog } from '../config/plan.ts';
import type { MappingSpec } from '../mapping/spec.ts';
import { holdsOffsets } from './target.ts';

/** What the pipeline promises with this table, and why. */
export function guaranteeOf(plan: Plan, mapping: MappingSpec): string {
  const { caveat, unguaranteed } = plan.source;
  const exception = unguaranteed && !caveat ? `; at most once for ${unguaranteed}` : '';
  return `${delivery(plan, mapping)}${exception}; ${restoration(plan)}`;
}

function delivery(plan: Plan, mapping: MappingSpec): string {
  const keyed = mapping.table.kind === 'keyed';
  if (plan.source.caveat) return `at most once, because ${plan.source.caveat}`;
  if (holdsOffsets(mapping)) return 'exactly once, because the table holds its own offsets';
  if (keyed) return 'at least once and in order, so a repeat leaves a keyed table as it was';
  if (!readsLog(plan)) return 'at least once, because the broker repeats what was not acknowledged';
  return plan.table.exactlyOnce
    ? `at least once, because the existing table lacks the ${plan.source.positionColumnPrefix}Topic, Partition and Offset columns`
    : 'at least once, because exactly_once is false';
}

function restoration(plan: Plan): string {
  const { restoreMs } = plan.table;
  if (restoreMs === 0) return 'rows that Deephaven loses are not restored (restore: none)';
  const extent = Number.isFinite(restoreMs) ? `of the last ${restoreMs / 1000} s ` : '';
  return `rows ${extent}that Deephaven loses are restored from ${readsLog(plan) ? 'the broker' : 'the journal'}`;
}
