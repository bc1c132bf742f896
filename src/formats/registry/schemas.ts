// From what the registry holds to parsed schemas, for any format.
import { BadMessage, BridgeError, describeError } from '../../core/errors.ts';
import type { FormatContext } from '../../core/format.ts';
import { needsColumns } from '../binary/columns.ts';
import { Malformed } from '../binary/cursor.ts';
import type { RegisteredSchema, RegistryClient, SchemaId } from './client.ts';

export interface SchemaLanguage<Parsed> {
  readonly type: 'AVRO' | 'PROTOBUF';
  parse(schema: RegisteredSchema): Parsed;
}

/** Throws a BadMessage for a schema that cannot be used. */
export function parseRegistered<Parsed>(
  language: SchemaLanguage<Parsed>,
  schema: RegisteredSchema,
  label: string,
): Parsed {
  if (schema.type !== undefined && schema.type !== language.type) {
    throw new BadMessage(`${label} is of type ${schema.type}; set format: ${schema.type.toLowerCase()}`);
  }
  try {
    return language.parse(schema);
  } catch (error) {
    throw new BadMessage(`${label} cannot be read as ${language.type}: ${describeError(error)}`);
  }
}

export function parseWriter<Parsed>(
  language: SchemaLanguage<Parsed>,
  schema: RegisteredSchema | undefined,
  id: SchemaId,
): Parsed {
  if (!schema) throw new Malformed(`the registry has no schema with id ${id}`);
  return parseRegistered(language, schema, `the schema with id ${id}`);
}

export function subjectOf(topic: string, role: FormatContext['role']): string {
  return `${topic}-${role}`;
}

/** The newest schema of `subject`, or of each topic, for a pipeline with no columns. */
export async function newestSchemas<Parsed>(
  language: SchemaLanguage<Parsed>,
  client: RegistryClient,
  where: { subject: string | undefined; topics: readonly string[]; role: FormatContext['role'] },
): Promise<Parsed[]> {
  const { role, topics } = where;
  const subjects = where.subject ? [where.subject] : topics.map((topic) => subjectOf(topic, role));
  if (subjects.length === 0) throw needsColumns(`no topic names a subject, and ${role}.subject is not set`);
  const load = async (subject: string): Promise<Parsed> => {
    const schema = await client.newest(subject);
    if (schema) return parseRegistered(language, schema, `the newest schema of ${subject}`);
    const message = `the schema registry has no subject ${subject} to take columns from; register it, set ${role}.subject, or list the pipeline's columns`;
    // Producers register their schema with their first message, which may be yet to come.
    throw new BridgeError('SUBJECT_UNKNOWN', message, { retry: true });
  };
  return Promise.all(subjects.map(load)).catch((error: unknown) => {
    throw error instanceof BadMessage ? needsColumns(error.reason) : error;
  });
}
