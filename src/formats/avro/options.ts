import { z } from 'zod';
import { fileText, list, section } from '../../core/settings.ts';
import { type RegistryOptions, registryOptions, subjectOption } from '../registry/options.ts';

const FRAMINGS = ['confluent', 'apicurio', 'raw', 'single_object', 'container'] as const;
export type Framing = (typeof FRAMINGS)[number];

export interface AvroOptions {
  readonly registry?: RegistryOptions;
  readonly subject?: string;
  /** The files' text. */
  readonly schema_file?: readonly string[];
  readonly framing?: Framing;
}

export function framingOf(options: AvroOptions): Framing {
  return options.framing ?? (options.registry ? 'confluent' : 'raw');
}

export const avroOptions: z.ZodType<AvroOptions> = section({
  registry: registryOptions.optional().describe("The schema registry that holds the writers' schemas."),
  subject: subjectOption,
  schema_file: list(fileText)
    .optional()
    .describe(
      "An .avsc file, or a list in which each may use earlier ones. The last is the reader's schema.",
    ),
  framing: z
    .enum(FRAMINGS)
    .optional()
    .describe('How a message names its schema. Default: confluent with registry, and raw without.'),
}).superRefine((options, context) => {
  const refuse = (path: string[], message: string): void =>
    context.addIssue({ code: 'custom', path, message });
  const framing = framingOf(options);
  if (framing === 'confluent' || framing === 'apicurio') {
    if (!options.registry) refuse(['framing'], `${framing} needs registry`);
  } else if (options.registry) {
    refuse(['framing'], `${framing} takes no registry, since its messages carry no schema id`);
  } else if (framing !== 'container' && !options.schema_file) {
    refuse(
      [],
      options.framing
        ? `framing: ${framing} needs schema_file`
        : 'needs registry, schema_file or framing: container',
    );
  }
  if (options.subject && !options.registry) refuse(['subject'], 'needs registry');
});
