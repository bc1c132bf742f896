import { BridgeError } from '../core/errors.ts';
import type { Log } from '../core/log.ts';
import { holdsType } from '../core/types.ts';
import { decodeSchema, encodeExportSchema, encodeTableSchema } from '../table/arrow/index.ts';
import type { ColumnHeader, TableHeader } from '../table/header.ts';
import { quoted, type ScriptConsole, variableIn } from './console.ts';
import { requireLegalName } from './fit.ts';
import type { QueryScope } from './scope.ts';
import type { DeephavenSession, Export } from './session.ts';

export async function createInputTable(session: DeephavenSession, header: TableHeader): Promise<Export> {
  for (const { name } of [header, ...header.columns]) requireLegalName(name);
  const schema = encodeTableSchema(header.columns);
  const kind = { [header.kind]: { keys: header.keys } };
  return session.export(({ ticket }) => session.call('CreateInputTable', { result: ticket, schema, kind }));
}

/** Creates the table. Subscribers get maps, unions and encoded columns only from one with a Barrage schema. */
export async function createTable(
  scope: QueryScope,
  scripts: ScriptConsole,
  log: Log,
  header: TableHeader,
  variable: string,
  mapsAsText: boolean,
): Promise<void> {
  const schema = encodeExportSchema(header.columns, mapsAsText);
  const asText = header.columns.filter(
    (column) => mapsAsText && !column.export && holdsType(column.type, 'map'),
  );
  if (asText.length > 0) {
    const names = asText.map(({ name }) => name).join(', ');
    log.warn(
      `subscribers of ${header.name} will receive ${names} as text, because this server misstates the length of Arrow maps; set export: map to get them anyway, or use type: json`,
    );
  }
  // The name appears only when the table is complete, in case this process dies on the way.
  const draft = schema ? scope.newDraft() : variable;
  await scope.publish(draft, (session) => createInputTable(session, header));
  if (!schema) return;
  const failure = await setBarrageSchema(scripts, draft, variableIn('python', draft), schema);
  const sent = new Map((await scope.find(draft))?.columns.map(({ name, arrowType }) => [name, arrowType]));
  await scope.bind(variable, draft);
  await scope.unbind([draft]);

  const wanted = new Map(decodeSchema(schema).fields.map(({ name, arrowType }) => [name, arrowType]));
  const losses = header.columns
    .filter(({ name, type, export: encoded }) => {
      const isSpecial = encoded || holdsType(type, 'map') || holdsType(type, 'union');
      return isSpecial && sent.get(name) !== wanted.get(name);
    })
    .map((column) => `${column.name} ${column.export && column.export !== 'map' ? 'unencoded' : 'as text'}`);
  if (losses.length === 0) return;
  const reason = failure ?? 'the server ignores its Barrage schema';
  log.warn(`subscribers of ${header.name} will receive ${losses.join(', ')}, because ${reason}`);
}

/** Gives a new variable with these columns of a table, and Arrow maps in them. Undefined without a Python console. */
export async function publishExactView(
  scope: QueryScope,
  scripts: ScriptConsole,
  table: string,
  columns: readonly ColumnHeader[],
): Promise<string | undefined> {
  const schema = encodeExportSchema(columns.map(({ name, type }) => ({ name, type })));
  if (!schema || (await scripts.language()) !== 'python') return undefined;
  const draft = scope.newDraft();
  const view = `${variableIn('python', table)}.view([${columns.map(({ name }) => quoted(name))}])`;
  const failure = await setBarrageSchema(scripts, draft, view, schema);
  if (!failure) return draft;
  throw new BridgeError('SCRIPT_FAILED', `The maps of ${table} cannot be read back, because ${failure}`, {
    retry: true,
  });
}

/** Binds the variable to `table`, a Python expression, with that schema. Gives the reason if it cannot. */
async function setBarrageSchema(
  scripts: ScriptConsole,
  variable: string,
  table: string,
  framed: Uint8Array,
): Promise<string | undefined> {
  if ((await scripts.language()) !== 'python') return 'the server has no Python console';
  const message = quoted(Buffer.from(framed).toString('base64'));
  const javaType = (name: string): string => `__import__('jpy').get_type('${name}')`;
  const bytes = `${javaType('java.util.Base64')}.getDecoder().decode(${message})`;
  const buffer = `${javaType('java.nio.ByteBuffer')}.wrap(${bytes})`;
  const schema = `${javaType('org.apache.arrow.vector.types.pojo.Schema')}.deserializeMessage(${buffer})`;
  const failure = await scripts.run(
    'python',
    `${variableIn('python', variable)} = ${table}.with_attributes({'BarrageSchema': ${schema}})`,
  );
  return failure && `setting its Barrage schema failed: ${failure}`;
}
