// Messages that name their writer's schema by its id in a registry.
import { BadMessage } from '../../core/errors.ts';
import type { Decoder, FormatContext } from '../../core/format.ts';
import type { Message, Span } from '../../core/message.ts';
import type { Frames } from '../../core/slots.ts';
import { SchemaCache } from '../registry/cache.ts';
import type { RegistryClient, SchemaId } from '../registry/client.ts';
import { IdReader } from '../registry/framing.ts';
import { parseRegistered, parseWriter, type SchemaLanguage, subjectOf } from '../registry/schemas.ts';
import { SchemaParser } from './parse.ts';
import type { Program, RecordReader } from './records.ts';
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

export class RegistryDecoder implements Decoder {
  private readonly records: RecordReader;
  private readonly setup: RegistrySetup;
  private readonly ids: IdReader;
  private readonly writers: SchemaCache<SchemaId, AvroType> = new SchemaCache((id) => this.loadWriter(id));
  private readonly newest: SchemaCache<string, AvroType | null> = new SchemaCache((name) =>
    this.loadNewest(name),
  );
  /** The programs for `topic`, which seldom changes from one message to the next. */
  private readonly programs: Map<SchemaId, Program> = new Map();
  private topic: string = '';

  constructor(records: RecordReader, setup: RegistrySetup) {
    this.records = records;
    this.setup = setup;
    this.ids = new IdReader(setup.style, setup.context.role);
  }

  decode(payload: Span, records: Frames, message: Message): void {
    const id = this.ids.read(payload, message);
    const start = this.ids.inHeader ? payload.start : this.ids.idEnd;
    // Only Kafka's topics have subjects, and other brokers can have a topic for every device.
    const topic = message.partition === undefined ? '' : message.topic;
    if (topic !== this.topic) {
      this.topic = topic;
      this.programs.clear();
    }
    this.records.read(
      this.programs.get(id) ?? this.prepare(id),
      1,
      payload.bytes,
      start,
      payload.end,
      records,
    );
  }

  private prepare(id: SchemaId): Program {
    const writer = this.writers.get(id);
    const program = this.records.program(writer, this.setup.reader ?? this.newestFor(writer));
    this.programs.set(id, program);
    return program;
  }

  private newestFor(writer: AvroType): AvroType | undefined {
    const subject = this.setup.subject ?? (this.topic && subjectOf(this.topic, this.setup.context.role));
    const newest = subject ? this.newest.get(subject) : null;
    // A topic may carry several kinds of record, and one must not get the defaults of another.
    const isOtherRecord = writer.kind === 'record' && newest?.kind === 'record' && !sameName(writer, newest);
    return newest && !isOtherRecord ? newest : undefined;
  }

  private async loadWriter(id: SchemaId): Promise<AvroType> {
    const { client, style } = this.setup;
    const writer = parseWriter(
      AVRO,
      await (style === 'apicurio' ? client.byGlobalId(id) : client.byId(id)),
      id,
    );
    // It may be newer than what was the newest.
    this.newest.clear();
    this.programs.clear();
    return writer;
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
