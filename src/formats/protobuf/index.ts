import type { Type } from 'protobufjs';
import { z } from 'zod';
import { BridgeError } from '../../core/errors.ts';
import type { Format, FormatContext, FormatType, SchemaField } from '../../core/format.ts';
import { inputProblem } from '../../core/library.ts';
import { list, path, section, text } from '../../core/settings.ts';
import { mergeFields } from '../binary/columns.ts';
import { RegistryClient } from '../registry/client.ts';
import { type RegistryOptions, registryOptions, subjectOption } from '../registry/options.ts';
import { newestSchemas } from '../registry/schemas.ts';
import { describeMessage } from './describe.ts';
import { FileDecoder } from './framings.ts';
import { ProtobufRegistryDecoder } from './registered.ts';
import { loadFile, nameOf, PROTOBUF, type ProtoFile } from './schema.ts';

interface ProtobufOptions {
  readonly registry?: RegistryOptions;
  readonly subject?: string;
  readonly schema_file?: string;
  readonly import_paths?: readonly string[];
  readonly message?: string;
  readonly framing?: 'raw' | 'delimited';
}

const protobufOptions: z.ZodType<ProtobufOptions> = section({
  registry: registryOptions.optional().describe("The schema registry that holds the writers' schemas."),
  subject: subjectOption,
  schema_file: path.optional().describe('A .proto file, for messages with no registry framing.'),
  import_paths: list(path).optional().describe("Folders to find imports in, before the file's own."),
  message: text.optional().describe('The message type, where the schema has several.'),
  framing: z
    .enum(['raw', 'delimited'])
    .optional()
    .describe('With schema_file: one bare message (the default), or messages that each follow their length.'),
})
  .refine((block) => !block.registry !== !block.schema_file, 'needs either registry or schema_file')
  .refine((block) => !block.subject || block.registry, { path: ['subject'], message: 'needs registry' })
  .refine((block) => !block.framing || block.schema_file, { path: ['framing'], message: 'needs schema_file' })
  .refine((block) => !block.import_paths || block.schema_file, {
    path: ['import_paths'],
    message: 'needs schema_file',
  });

export const protobufFormat: FormatType<ProtobufOptions> = {
  format: 'protobuf',
  options: protobufOptions,
  create: (options, context) =>
    options.registry ? fromRegistry(options.registry, options, context) : fromFile(options, context),
};

function fromFile(options: ProtobufOptions, context: FormatContext): Format {
  const type = asConfigMistake('schema_file', () =>
    chooseMessage(loadFile(options.schema_file ?? '', options.import_paths ?? []), options.message),
  );
  return {
    decoder: (projection) => new FileDecoder(type, options.framing === 'delimited', projection, context),
    describe: async () => describeMessage(type),
  };
}

function fromRegistry(
  registry: RegistryOptions,
  { subject, message }: ProtobufOptions,
  context: FormatContext,
): Format {
  const client = new RegistryClient(registry);
  return {
    decoder: (projection) => new ProtobufRegistryDecoder(client, subject, projection, context),
    async describe(topics): Promise<SchemaField[]> {
      const files = await newestSchemas(PROTOBUF, client, { subject, topics, role: context.role });
      const types = files.map((file) =>
        asConfigMistake('the newest schema', () => chooseMessage(file, message)),
      );
      return mergeFields(types.flatMap(describeMessage));
    },
  };
}

/** Without a name, the one message that no other message of the file holds. */
function chooseMessage(file: ProtoFile, name: string | undefined): Type {
  if (name !== undefined) return file.named(name);
  const isHeld = (type: Type): boolean =>
    file.messages.some(
      (other) => other !== type && other.fieldsArray.some((field) => field.resolvedType === type),
    );
  const outermost = file.messages.filter((type) => !isHeld(type));
  if (outermost.length === 1) return outermost[0];
  if (file.messages.length === 0) throw new Error('it defines no message');
  throw new Error(`it has several messages; set message to one of ${file.messages.map(nameOf).join(', ')}`);
}

function asConfigMistake(what: string, choose: () => Type): Type {
  try {
    return choose();
  } catch (error) {
    const message = `${what} cannot be used: ${inputProblem(error, 'parsing a schema')}`;
    throw new BridgeError('SCHEMA_INVALID', message, { retry: false, cause: error });
  }
}
