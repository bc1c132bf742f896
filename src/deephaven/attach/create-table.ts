import { decodeSchema, encodeExportSchema } from '../../table/arrow/index.ts';
import type { TableHeader } from '../../table/header.ts';
import type { Deephaven } from '../client.ts';
import { quoted, variableIn } from '../console.ts';
import { createInputTable } from '../create.ts';
import { newVariable } from './names.ts';

/** Creates the table. Subscribers get maps, unions and encoded columns only from one with a Barrage schema. */
export async function createTable(client: Deephaven, header: TableHeader): Promise<void> {
  const { scope } = client;
  const schema = encodeExportSchema(header.columns);
  // The name appears only when the table is complete, in case this process dies on the way.
  const draft = schema ? newVariable('anchor', header.name) : header.name;
  await scope.publish(draft, (session) => createInputTable(session, header));
  if (!schema) return;
  const obstacle = await setBarrageSchema(client, draft, schema);
  const sent = new Map((await scope.find(draft))?.columns.map(({ name, arrowType }) => [name, arrowType]));
  await scope.bind(header.name, draft);
  await scope.retire(draft);

  const wanted = new Map(decodeSchema(schema).fields.map(({ name, arrowType }) => [name, arrowType]));
  const losses = header.columns
    .filter(({ name, type, export: encoded }) => {
      const isSpecial = encoded || type.name === 'map' || type.name === 'union';
      return isSpecial && sent.get(name) !== wanted.get(name);
    })
    .map((column) => `${column.name} ${column.export ? 'unencoded' : 'as text'}`);
  if (losses.length === 0) return;
  const reason = obstacle ?? 'the server ignores its Barrage schema';
  client.log.warn(`subscribers of ${header.name} will receive ${losses.join(', ')}, because ${reason}`);
}

/** Gives the reason if it cannot. */
async function setBarrageSchema(
  client: Deephaven,
  variable: string,
  framed: Uint8Array,
): Promise<string | undefined> {
  if ((await client.console.language()) !== 'python') return 'the server has no Python console';
  const table = variableIn('python', variable);
  const message = quoted(Buffer.from(framed).toString('base64'));
  const javaType = (name: string): string => `__import__('jpy').get_type('${name}')`;
  const bytes = `${javaType('java.util.Base64')}.getDecoder().decode(${message})`;
  const buffer = `${javaType('java.nio.ByteBuffer')}.wrap(${bytes})`;
  const schema = `${javaType('org.apache.arrow.vector.types.pojo.Schema')}.deserializeMessage(${buffer})`;
  const failure = await client.console.run(
    'python',
    `${table} = ${table}.with_attributes({'BarrageSchema': ${schema}})`,
  );
  return failure && `setting its Barrage schema failed: ${failure}`;
}
