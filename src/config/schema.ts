import { z } from 'zod';
import { DEFAULT_LIMITS } from '../core/limits.ts';
import { duration, flag, integer, list, path, section, size, text } from '../core/settings.ts';
import { TABLE_KINDS } from '../core/types.ts';
import { deephavenOptions } from '../deephaven/options.ts';
import {
  columnsOptions,
  conditionOptions,
  envelopeOptions,
  explodeOptions,
  replaceOptions,
} from '../mapping/options.ts';
import type { Catalog } from './catalog.ts';
import { variant } from './variant.ts';

const retention = z
  .string()
  .transform((written, context) => {
    if (written === 'all') return Number.POSITIVE_INFINITY;
    if (written === 'none') return 0;
    const { data } = duration.safeParse(written);
    if (data === undefined) context.addIssue('must be all, none or a duration such as 12h or 7d');
    return data ?? z.NEVER;
  })
  .meta({ examples: ['all', 'none', '24h'] });

const table = section({
  name: text.optional().describe("The table's variable in Deephaven. By default the pipeline's name."),
  kind: z
    .enum(TABLE_KINDS)
    .describe('keyed keeps a row for each key, append all rows, blink one cycle of rows.'),
  keys: list(text).default([]).describe('The key columns of a keyed table.'),
  update: z
    .enum(['replace', 'merge'])
    .default('replace')
    .describe('merge keeps the previous value of each column that a message leaves out.'),
  version: text.optional().describe('A column; a row is never replaced by one with a lower value in it.'),
  create: flag.default(true).describe('false waits for a table that a server script owns.'),
  setup: text.optional().describe("A script in the server's language, run before the table's first row."),
  restore: retention
    .optional()
    .describe(
      'What comes back after Deephaven loses the table: all (default), none (for blink) or a duration.',
    ),
  exactly_once: flag
    .default(true)
    .describe("false leaves out Kafka's position columns, and a crash may then repeat rows."),
  max_rows: integer(1)
    .optional()
    .describe("The pipeline pauses at this size. By default all tables share half the server's heap."),
});

const batch = section({
  max_rows: integer(1).default(260_000).describe('A batch is written once it has this many rows.'),
  max_bytes: size.prefault('16MiB').describe('A batch is written once it is this large.'),
  interval: duration.prefault('100ms').describe('A batch that is not full is written at most this often.'),
});

const limits = section({
  message_size: size.optional().describe('The largest key and value together. By default 16MiB.'),
  decompressed_size: size.optional().describe('The largest message after decompression. By default 64MiB.'),
  nesting: integer(1, 1000).default(DEFAULT_LIMITS.nesting).describe('The deepest nesting.'),
  rows_per_message: integer(1).default(DEFAULT_LIMITS.rowsPerMessage).describe('The most rows in a message.'),
  number_length: integer(1).default(DEFAULT_LIMITS.numberLength).describe('The most characters in a number.'),
}).transform((block) => ({
  messageBytes: block.message_size ?? DEFAULT_LIMITS.messageBytes,
  decompressedBytes: block.decompressed_size ?? DEFAULT_LIMITS.decompressedBytes,
  nesting: block.nesting,
  rowsPerMessage: block.rows_per_message,
  numberLength: block.number_length,
}));

const listenAddress = text.transform((written, context) => {
  const [, bracketed, host, port] = /^(?:(?:\[(.+)\]|([^:]+))?:)?(\d{1,5})$/.exec(written) ?? [];
  if (!port || Number(port) > 65_535) context.addIssue('must be a host and a port, such as 127.0.0.1:9464');
  return { host: bracketed ?? host ?? '127.0.0.1', port: Number(port) };
});

export const pluginsOptions = list(path)
  .default([])
  .describe('JavaScript files that add sources or formats.');

// biome-ignore lint/nursery/useExplicitReturnType: the settings' types are inferred from this schema
function pipelineSchema({ sources, formats }: Catalog) {
  const formatTypes = new Map(formats.map((type) => [type.format, type]));
  const envelope = envelopeOptions.optional().describe('A wrapper to take off; value then means its record.');
  return section({
    source: variant({
      key: 'type',
      types: new Map(sources.map((type) => [type.type, type])),
      shared: {},
    }).describe('Where the messages come from.'),
    key: variant({ key: 'format', types: formatTypes, fallback: 'text', shared: {} })
      .prefault({})
      .describe("The format of a message's key. By default text."),
    value: variant({ key: 'format', types: formatTypes, fallback: 'json', shared: { envelope } })
      .prefault({})
      .describe("The format of a message's value. By default json."),
    explode: explodeOptions.optional().describe('Makes a row of each element here, which paths call item.'),
    where: conditionOptions.optional().describe('Only rows that meet this condition are written.'),
    delete_when: conditionOptions.optional().describe('A row that meets this condition deletes its key.'),
    replace: replaceOptions
      .optional()
      .describe("A snapshot's rows replace all rows with the same values in some of the key columns."),
    tombstones: z
      .enum(['delete', 'skip'])
      .optional()
      .describe(
        'What a message with no value does. By default it deletes, unless other topics fill its row too.',
      ),
    table: table.describe('The input table to fill.'),
    columns: columnsOptions.default([]).describe('The columns. Avro and Protobuf can supply them.'),
    batch: batch.prefault({}).describe('When rows are written.'),
    limits: limits.prefault({}).describe('Past one of these, a message becomes a dead letter.'),
    dead_letters: section({
      max_bytes: size.prefault('1GiB').describe('The pipeline pauses once its dead letters take this much.'),
    })
      .prefault({})
      .describe('The store of messages that could not become rows.'),
  });
}

const pipelineName = z
  .string()
  .regex(/^(?!__proto__$)\w[\w.-]{0,99}$/, 'must be a name of up to 100 letters, digits, _ . and -');

/** The one description of the config: it validates, and it is the source of the JSON Schema. */
// biome-ignore lint/nursery/useExplicitReturnType: the settings' types are inferred from this schema
export function configSchema(catalog: Catalog) {
  return section({
    deephaven: deephavenOptions.prefault({}).describe('The server to write to.'),
    state_dir: path
      .prefault('./state')
      .describe('Holds journals, dead letters and positions. Relative to this file.'),
    http: section({ listen: listenAddress.describe('Host and port. A port alone listens on 127.0.0.1.') })
      .optional()
      .describe('Serves /metrics, /healthz and /readyz.'),
    log: section({
      level: z.enum(['debug', 'info', 'warn', 'error']).default('info').describe('The least that is logged.'),
    })
      .prefault({})
      .describe('The log, on standard error.'),
    memory: size
      .refine((bytes) => bytes >= 2 ** 23, 'must be at least 8MiB')
      .prefault('96MiB')
      .describe('The budget for messages and rows under way, which the pipelines share.'),
    shutdown_timeout: duration.prefault('8s').describe('How long a stop waits for rows under way.'),
    status_tables: flag.default(true).describe('Publishes bridge_status and bridge_dead_letters.'),
    plugins: pluginsOptions,
    pipelines: z
      .record(pipelineName, pipelineSchema(catalog))
      .refine((pipelines) => Object.keys(pipelines).length > 0, 'needs at least one pipeline')
      .describe('Each moves one source into one table.'),
  });
}

export type Settings = z.output<ReturnType<typeof configSchema>>;
