import { BridgeError } from '../../core/errors.ts';
import type { Decoder, Format, FormatContext, FormatType, SchemaField } from '../../core/format.ts';
import { inputProblem } from '../../core/library.ts';
import type { Projection } from '../../core/slots.ts';
import { mergeFields, needsColumns } from '../binary/columns.ts';
import { Malformed } from '../binary/cursor.ts';
import { explainEngineLimit } from '../limits.ts';
import { RegistryClient } from '../registry/client.ts';
import { newestSchemas } from '../registry/schemas.ts';
import { ContainerDecoder } from './container.ts';
import { describeSchema } from './describe.ts';
import { explain, rawDecoder, singleObjectDecoder } from './framings.ts';
import { type AvroOptions, avroOptions, type Framing, framingOf } from './options.ts';
import { SchemaParser } from './parse.ts';
import { AvroReader } from './records.ts';
import { AVRO, AvroRegistryDecoder } from './registered.ts';
import type { AvroType } from './types.ts';

export const avroFormat: FormatType<AvroOptions> = {
  format: 'avro',
  options: avroOptions,
  create: (options, context) => new AvroFormat(options, context),
};

class AvroFormat implements Format {
  private readonly framing: Framing;
  private readonly subject: string | undefined;
  private readonly client: RegistryClient | undefined;
  private readonly files: readonly AvroType[];

  constructor(
    options: AvroOptions,
    private readonly context: FormatContext,
  ) {
    this.framing = framingOf(options);
    this.subject = options.subject;
    this.client = options.registry && new RegistryClient(options.registry);
    this.files = options.schema_file ? parseFiles(options.schema_file) : [];
  }

  decoder(projection: Projection): Decoder {
    const { framing, context } = this;
    const reader = new AvroReader(projection, context.limits);
    const framed = this.framedDecoder(reader);
    return {
      decode(payload, records, message): void {
        reader.cursor.startMessage(records.cells);
        try {
          framed.decode(payload, records, message);
        } catch (error) {
          throw error instanceof Malformed
            ? explain(error, framing, context.role, payload, message)
            : explainEngineLimit(error);
        }
      },
    };
  }

  async describe(topics: readonly string[]): Promise<SchemaField[]> {
    const file = this.files.at(-1);
    if (file) return describeSchema(file);
    if (!this.client)
      throw needsColumns('without schema_file, the schema is not known before the first container');
    const schemas = await newestSchemas(AVRO, this.client, {
      subject: this.subject,
      topics,
      role: this.context.role,
    });
    return mergeFields(schemas.flatMap(describeSchema));
  }

  private framedDecoder(records: AvroReader): Decoder {
    const { client, framing, subject, context } = this;
    const reader = this.files.at(-1);
    if (client) {
      const style = framing === 'apicurio' ? 'apicurio' : 'confluent';
      return new AvroRegistryDecoder(records, { client, style, subject, reader, context });
    }
    if (framing === 'container' || !reader) return new ContainerDecoder(records, reader);
    return framing === 'raw' ? rawDecoder(records, reader) : singleObjectDecoder(records, this.files);
  }
}

function parseFiles(texts: readonly string[]): AvroType[] {
  const parser = new SchemaParser();
  return texts.map((text, index) => {
    try {
      return parser.parse(text);
    } catch (error) {
      const key = texts.length === 1 ? 'schema_file' : `schema_file[${index}]`;
      const message = `${key} is not an Avro schema: ${inputProblem(error, 'parsing a schema')}`;
      throw new BridgeError('SCHEMA_INVALID', message, { retry: false, cause: error });
    }
  });
}
