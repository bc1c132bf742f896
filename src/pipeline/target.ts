import { type Plan, positionColumnsOf } from '../config/plan.ts';
import { type Attachment, attach } from '../deephaven/attach.ts';
import type { Deephaven } from '../deephaven/client.ts';
import type { TableInfo } from '../deephaven/table-info.ts';
import { columnsFromSchema } from '../mapping/from-schema.ts';
import type { ColumnsOptions } from '../mapping/options.ts';
import { type MappingSpec, tableHeader } from '../mapping/spec.ts';
import type { TableHeader } from '../table/header.ts';

/** One life of a pipeline's table, and the mapping that fits it. */
export interface Target {
  readonly client: Deephaven;
  readonly attachment: Attachment;
  readonly mapping: MappingSpec;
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

export function holdsPosition(mapping: MappingSpec): boolean {
  return mapping.columns.some((column) => column.bookkeeping);
}

export async function openTarget(
  plan: Plan,
  client: Deephaven,
  columns: ColumnsOptions,
  onWait: (reason: string) => void,
  signal: AbortSignal,
): Promise<Target> {
  const { create, setup } = plan.table;
  const header = (existing: TableInfo | undefined): TableHeader =>
    tableHeader(mappingFor(plan, columns, existing));
  const attachment = await attach(
    client,
    { name: plan.mapping.table.name, header, create, setup, onWait },
    signal,
  );
  if (attachment.isNew) plan.log.info(`the table ${plan.mapping.table.name} is set up`);
  const mapping = mappingFor(plan, columns, attachment.header);
  const left = columns.filter((column) => !mapping.columns.includes(column)).map(({ name }) => name);
  if (left.length > 0) {
    plan.log.warn(`the table has no column for the schema's ${left.join(', ')}; dh-bridge reset adds them`);
  }
  return { client, attachment, mapping };
}
