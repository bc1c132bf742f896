import { randomId, systemClock } from '../core/clock.ts';
import type { Log } from '../core/log.ts';
import { decodeSchema, encodeExportSchema, encodeTableSchema } from '../table/arrow/index.ts';
import type { TableHeader } from '../table/header.ts';
import { quoted, type ScriptConsole, variableIn } from './console.ts';
import { requireLegalName } from './fit.ts';
import type { Scope } from './scope.ts';
import type { Export, Session } from './session.ts';

export async function createInputTable(session: Session, header: TableHeader): Promise<Export> {
  for (const { name } of [header, ...header.columns]) requireLegalName(name);
  const schema = encodeTableSchema(header.columns);
  const kind = { [header.kind]: { keys: header.keys } };
  return session.export(({ ticket }) => session.call('CreateInputTable', { result: ticket, schema, kind }));
}

/** Creates the table. Subscribers get maps, unions and encoded columns only from one with a Barrage schema. */
export async function createTable(
  scope: Scope,
  scripts: ScriptConsole,
  log: Log,
  header: TableHeader,
  variable: string,
): Promise<void> {
  const schema = encodeExportSchema(header.columns);
  // The name appears only when the table is complete, in case this process dies on the way.
  const draft = schema ? `_bridge_draft_${randomId(systemClock)}` : variable;
  await scope.publish(draft, (session) => createInputTable(session, header));
  if (!schema) return;
  const obstacle = await setBarrageSchema(scripts, draft, schema);
  const sent = new Map((await scope.find(draft))?.columns.map(({ name, arrowType }) => [name, arrowType]));
  await scope.bind(variable, draft);
  await scope.unbind([draft]);

  const wanted = new Map(decodeSchema(schema).fields.map(({ name, arrowType }) => [name, arrowType]));
  const losses = header.columns
    .filter(({ name, type, export: encoded }) => {
      const isSpecial = encoded || type.name === 'map' || type.name === 'union';
      return isSpecial && sent.get(name) !== wanted.get(name);
    })
    .map((column) => `${column.name} ${column.export ? 'unencoded' : 'as text'}`);
  if (losses.length === 0) return;
  const reason = obstacle ?? 'the server ignores its Barrage schema';
  log.warn(`subscribers of ${header.name} will receive ${losses.join(', ')}, because ${reason}`);
}

/** Gives the reason if it cannot. */
async function setBarrageSchema(
  scripts: ScriptConsole,
  variable: string,
  framed: Uint8Array,
): Promise<string | undefined> {
  if ((await scripts.language()) !== 'python') return 'the server has no Python console';
  const table = variableIn('python', variable);
  const message = quoted(Buffer.from(framed).toString('base64'));
  const javaType = (name: string): string => `__import__('jpy').get_type('${name}')`;
  const bytes = `${javaType('java.util.Base64')}.getDecoder().decode(${message})`;
  const buffer = `${javaType('java.nio.ByteBuffer')}.wrap(${bytes})`;
  const schema = `${javaType('org.apache.arrow.vector.types.pojo.Schema')}.deserializeMessage(${buffer})`;
  const failure = await scripts.run(
    'python',
    `${table} = ${table}.with_attributes({'BarrageSchema': ${schema}})`,
  );
  return failure && `setting its Barrage schema failed: ${failure}`;
}
