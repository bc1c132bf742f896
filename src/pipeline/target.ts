import { type Plan, positionColumnsOf } from '../config/plan.ts';
import { openTable, type TableRequest } from '../coordination/open-table.ts';
import type { TableHandle } from '../coordination/table-handle.ts';
import type { DeephavenClient } from '../deephaven/api.ts';
import { columnsFromSchema } from '../mapping/from-schema.ts';
import type { ColumnsOptions } from '../mapping/options.ts';
import { type MappingSpec, tableHeader } from '../mapping/spec.ts';
import { Capacity } from './capacity.ts';
import type { PipelineContext } from './context.ts';

/** One epoch of a pipeline's table, and the mapping that fits it. */
export interface Target {
  readonly table: TableHandle;
  readonly mapping: MappingSpec;
  readonly capacity: Capacity;
}

/** The columns in the config or, if it has none, in the schema. */
export async function columnsOf({ mapping, source }: Plan): Promise<ColumnsOptions> {
  return mapping.columns.length > 0 ? mapping.columns : columnsFromSchema(mapping, source.topics ?? []);
}

/** Columns that the user did not list are written only if the table has them. */
export function mappingFor(
  plan: Plan,
  columns: ColumnsOptions,
  existing: { readonly columns: readonly { readonly name: string }[] } | undefined,
): MappingSpec {
  const exists = ({ name }: { name: string }): boolean =>
    existing?.columns.some((column) => column.name === name) ?? true;
  const positions = positionColumnsOf(plan);
  const own = plan.mapping.columns.length > 0 ? columns : columns.filter(exists);
  return { ...plan.mapping, columns: [...own, ...(positions.every(exists) ? positions : [])] };
}

/** Whether the table has the columns that give each row's position in its log. */
export function holdsOffsets(mapping: MappingSpec): boolean {
  return mapping.columns.some((column) => column.bookkeeping);
}

export async function openTarget(
  context: PipelineContext,
  client: DeephavenClient,
  columns: ColumnsOptions,
  signal: AbortSignal,
): Promise<Target> {
  const { plan, status, runtime } = context;
  const { name } = plan.mapping.table;
  const request: TableRequest = {
    name,
    header: (existing) => tableHeader(mappingFor(plan, columns, existing)),
    create: plan.table.create,
    setup: plan.table.setup,
    onWait: status.pauser('deephaven'),
  };
  const table = await openTable(client, runtime.clock, request, signal);
  if (table.isNew) plan.log.info(`the table ${name} is set up`);
  const mapping = mappingFor(plan, columns, table.header);
  const left = columns.filter((column) => !mapping.columns.includes(column)).map((column) => column.name);
  if (left.length > 0)
    plan.log.warn(`the table has no column for the schema's ${left.join(', ')}; dh-bridge reset adds them`);
  return { table, mapping, capacity: new Capacity(context, table) };
}
