// Messages that name their writer's schema by its id in a registry.

import type { Frames } from '../../core/cells.ts';
import { BadMessage } from '../../core/errors.ts';
import type { Decoder, FormatContext } from '../../core/format.ts';
import type { Message, Span } from '../../core/message.ts';
import { remember, SchemaCache } from '../registry/cache.ts';
import { inContext, type RegistryClient, type SchemaId } from '../registry/client.ts';
import { IdReader } from '../registry/framing.ts';
import { parseRegistered, type SchemaLanguage, WriterSchemas } from '../registry/schemas.ts';
import { SchemaParser } from './parse.ts';
import type { AvroReader, Program } from './records.ts';
import { sameName } from './resolve.ts';
import type { AvroType } from './types.ts';

export const AVRO: SchemaLanguage<AvroType> = {
  type: 'AVRO',
  parse({ text, references }): AvroType {
    const parser = new SchemaParser();
    for (const reference of references) parser.parse(reference.text);
    return parser.parse(text);
  },
};

interface RegistrySetup {
  readonly client: RegistryClient;
  readonly style: 'confluent' | 'apicurio';
  readonly subject: string | undefined;
  /** From `schema_file`. It takes the place of the subject's newest schema. */
  readonly reader: AvroType | undefined;
  readonly context: FormatContext;
}

interface Writer {
  readonly type: AvroType;
  /** Where its newest version is, in the writer's own context. Empty if no subject is known. */
  readonly subject: string;
}

export class AvroRegistryDecoder implements Decoder {
  private readonly ids: IdReader;
  private readonly writers: WriterSchemas<Writer>;
  private readonly newest: SchemaCache<AvroType | null> = new SchemaCache();
  private readonly programs: Map<Writer, Program> = new Map();

  constructor(
    private readonly records: AvroReader,
    private readonly setup: RegistrySetup,
  ) {
    const { role } = setup.context;
    this.ids = new IdReader(setup.style, role);
    this.writers = new WriterSchemas(setup.subject, role, (id, subject) => this.loadWriter(id, subject));
  }

  decode(payload: Span, records: Frames, message: Message): void {
    const writer = this.writers.get(this.ids.read(payload, message), message);
    const program = this.programs.get(writer) ?? this.prepare(writer);
    const start = this.ids.inHeader ? payload.start : this.ids.idEnd;
    this.records.read(program, 1, payload.bytes, start, payload.end, records);
  }

  private prepare(writer: Writer): Program {
    const program = this.records.program(writer.type, this.setup.reader ?? this.newestFor(writer));
    remember(this.programs, writer, program);
    return program;
  }

  private newestFor({ type, subject }: Writer): AvroType | undefined {
    const newest = subject ? this.newest.get(subject, () => this.loadNewest(subject)) : null;
    // A topic may carry several kinds of record, and one must not get the defaults of another.
    const isOtherRecord = type.kind === 'record' && newest?.kind === 'record' && !sameName(type, newest);
    return newest && !isOtherRecord ? newest : undefined;
  }

  private async loadWriter(id: SchemaId, askedSubject: string): Promise<Writer | undefined> {
    const { client, style } = this.setup;
    const schema = await (style === 'apicurio' ? client.byGlobalId(id) : client.byId(id, askedSubject));
    if (!schema) return undefined;
    const type = parseRegistered(AVRO, schema, `the schema with id ${id}`);
    const subject = askedSubject && inContext(schema.context, askedSubject);
    // It may be newer than what was the newest.
    this.newest.delete(subject);
    this.programs.clear();
    // Confluent's serializers write a value of type bytes as it is, with no length.
    const isUnsized = style === 'confluent' && type.kind === 'bytes' && !type.special;
    return { type: isUnsized ? { ...type, special: 'rest-of-payload' } : type, subject };
  }

  private async loadNewest(subject: string): Promise<AvroType | null> {
    try {
      const schema = await this.setup.client.newest(subject);
      return schema ? parseRegistered(AVRO, schema, `the newest schema of ${subject}`) : null;
    } catch (error) {
      if (!(error instanceof BadMessage)) throw error;
      this.setup.context.log.warn("Messages are read with their writer's schema alone", {
        reason: error.reason,
      });
      return null;
    }
  }
}
