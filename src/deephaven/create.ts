import { BridgeError } from '../core/errors.ts';
import { encodeTableSchema } from '../table/arrow/index.ts';
import type { TableHeader } from '../table/header.ts';
import { legalName, nameProblem } from '../table/names.ts';
import type { Export, Session } from './session.ts';

/** Deephaven would rewrite such a name silently, or scripts could not use it. */
export function requireLegalName(name: string): void {
  const problem = nameProblem(name);
  if (!problem) return;
  const message = `The name ${JSON.stringify(name)} ${problem}; try ${legalName(name)}`;
  throw new BridgeError('ILLEGAL_NAME', message, { retry: false });
}

export async function createInputTable(session: Session, header: TableHeader): Promise<Export> {
  for (const { name } of [header, ...header.columns]) requireLegalName(name);
  const schema = encodeTableSchema(header.columns);
  const kind = { [header.kind]: { keys: header.keys } };
  return session.export(({ ticket }) => session.call('CreateInputTable', { result: ticket, schema, kind }));
}
