import { z } from 'zod';
import type { Decoder, FormatType } from '../core/format.ts';
import type { Limits } from '../core/limits.ts';
import { section } from '../core/settings.ts';
import type { Projection } from '../core/slots.ts';
import { avroFormat } from './avro/index.ts';
import { jsonDecoder, jsonOrTextDecoder, ndjsonDecoder } from './json/index.ts';
import { protobufFormat } from './protobuf/index.ts';
import { unframeJson } from './registry/framing.ts';
import { registryOptions } from './registry/options.ts';
import { bytesDecoder, textDecoder } from './text.ts';

export { fromValueFormat } from './plugin-format.ts';

const jsonOptions = section({
  framing: z
    .enum(['none', 'registry'])
    .optional()
    .describe("`registry` drops the schema id that a registry's serializer puts before the JSON."),
  registry: registryOptions
    .optional()
    .describe('Implies `framing: registry`. JSON is read without asking it.'),
}).refine(
  (block) => !(block.registry && block.framing === 'none'),
  'cannot have a registry and framing: none',
);

const jsonFormat: FormatType<z.output<typeof jsonOptions>> = {
  format: 'json',
  options: jsonOptions,
  create: (options, { limits }) => ({
    decoder(projection): Decoder {
      const json = jsonDecoder(projection, limits);
      if (options.framing !== 'registry' && !options.registry) return json;
      return { decode: (payload, records, message) => json.decode(unframeJson(payload), records, message) };
    },
  }),
};

function withoutOptions(
  format: string,
  decoder: (projection: Projection, limits: Limits) => Decoder,
): FormatType {
  return {
    format,
    options: section({}),
    create: (_options, { limits }) => ({ decoder: (projection) => decoder(projection, limits) }),
  };
}

export const builtInFormats: FormatType[] = [
  jsonFormat,
  withoutOptions('ndjson', ndjsonDecoder),
  withoutOptions('json_or_text', jsonOrTextDecoder),
  avroFormat,
  protobufFormat,
  withoutOptions('text', textDecoder),
  withoutOptions('bytes', bytesDecoder),
];
