import { BridgeError } from '../core/errors.ts';
import { typeText } from '../core/types.ts';
import { javaTypeOf } from '../table/arrow/index.ts';
import type { TableHeader } from '../table/header.ts';
import { legalName, nameProblem } from '../table/names.ts';
import type { TableInfo } from './table-info.ts';

/** Deephaven would rewrite such a name silently, or scripts could not use it. */
export function requireLegalName(name: string): void {
  const problem = nameProblem(name);
  if (!problem) return;
  const message = `The name ${JSON.stringify(name)} ${problem}; try ${legalName(name)}`;
  throw new BridgeError('ILLEGAL_NAME', message, { retry: false });
}

/** Why rows with this header cannot be written to that table. Order does not matter. */
export function differences(header: TableHeader, info: TableInfo): string[] {
  if (!info.kind) return ['it is not an input table'];
  const found: string[] = [];
  if (info.kind !== header.kind) {
    found.push(`its kind is ${info.kind}, but the config has ${header.kind}`);
  } else if (info.keys.toSorted().join() !== header.keys.toSorted().join()) {
    found.push(`its keys are [${info.keys.join(', ')}], but the config has [${header.keys.join(', ')}]`);
  }
  const unmatched = new Map(info.columns.map(({ name, javaType }) => [name, javaType]));
  for (const { name, type } of header.columns) {
    const javaType = unmatched.get(name);
    unmatched.delete(name);
    if (javaType === undefined) found.push(`it has no column ${name}`);
    else if (javaType !== javaTypeOf(type)) {
      found.push(`its column ${name} is ${javaType}, but the config has ${typeText(type)}`);
    }
  }
  for (const [name, javaType] of unmatched)
    found.push(`its column ${name} (${javaType}) is not in the config`);
  return found;
}

export function requireFit(header: TableHeader, info: TableInfo): void {
  const found = differences(header, info);
  if (found.length === 0) return;
  const fix = info.kind
    ? 'Change the config to match, use another table name, or rebuild the table with dh-bridge reset'
    : 'Use another table name, or delete that one in Deephaven';
  const message = `The table ${header.name} exists and does not fit: ${found.join('; ')}. ${fix}`;
  throw new BridgeError('TABLE_MISFIT', message, { retry: false });
}
