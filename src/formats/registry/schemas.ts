// From what the registry holds to parsed schemas, for any format.
import { BadMessage, BridgeError } from '../../core/errors.ts';
import type { FormatContext } from '../../core/format.ts';
import { inputProblem } from '../../core/library.ts';
import type { Message } from '../../core/message.ts';
import { needsColumns } from '../binary/columns.ts';
import { Malformed } from '../binary/cursor.ts';
import { remember, SchemaCache } from './cache.ts';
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
    throw new BadMessage(
      `${label} cannot be read as ${language.type}: ${inputProblem(error, 'parsing a schema')}`,
    );
  }
}

/** Finds what was made of the schema that wrote a message. One id can mean another schema on each topic. */
export class WriterSchemas<Writer> {
  /** Empty for messages that have none. */
  private subject: string;
  private topic: string = '';
  /** The writers of the current subject, so that most messages build no string key. */
  private readonly ofSubject: Map<SchemaId, Writer> = new Map();
  private last: { readonly id: SchemaId; readonly writer: Writer } | undefined = undefined;
  private readonly cache: SchemaCache<Writer> = new SchemaCache();

  constructor(
    private readonly configuredSubject: string | undefined,
    private readonly role: FormatContext['role'],
    private readonly load: (id: SchemaId, subject: string) => Promise<Writer | undefined>,
  ) {
    this.subject = configuredSubject ?? '';
  }

  /** Throws as `SchemaCache.get` does. */
  get(id: SchemaId, message: Message): Writer {
    // Only Kafka's topics have subjects, and other brokers can have a topic for every device.
    const topic = message.partition === undefined ? '' : message.topic;
    if (topic !== this.topic && !this.configuredSubject) {
      this.topic = topic;
      this.subject = topic && subjectOf(topic, this.role);
      this.ofSubject.clear();
      this.last = undefined;
    }
    if (this.last?.id !== id)
      this.last = { id, writer: this.ofSubject.get(id) ?? this.lookUp(id, this.subject) };
    return this.last.writer;
  }

  private lookUp(id: SchemaId, subject: string): Writer {
    const writer = this.cache.get(`${id} ${subject}`, async () => {
      const loaded = await this.load(id, subject);
      if (!loaded) throw new Malformed(`the registry has no schema with id ${id}`);
      return loaded;
    });
    remember(this.ofSubject, id, writer);
    return writer;
  }
}

function subjectOf(topic: string, role: FormatContext['role']): string {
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
