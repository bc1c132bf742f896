// The settings of a mapping, each checked by itself. `check.ts` has the rules that span several.
import { z } from 'zod';
import { flag, integer, list, section, text } from '../core/settings.ts';
import { didYouMean } from '../core/suggest.ts';
import { type ColumnType, Numeral } from '../core/types.ts';
import type { ColumnHeader, Encoding } from '../table/header.ts';
import { type Path, parsePath } from './path.ts';
import { TimePattern } from './time/pattern.ts';
import { NAMED_FORMATS } from './time/reader.ts';
import { zoneNamed } from './time/zone.ts';
import { parseType } from './type-syntax.ts';

export type Literal = string | number | boolean | null | Numeral;

export interface Test {
  readonly eq?: readonly Literal[];
  readonly not?: readonly Literal[];
  readonly exists?: boolean;
  readonly gt?: Literal;
  readonly gte?: Literal;
  readonly lt?: Literal;
  readonly lte?: Literal;
}

/** All entries must hold. `written` is the entry's key in the config. */
export type ConditionOptions = readonly {
  readonly written: string;
  readonly path: Path;
  readonly test: Test;
}[];

export interface ColumnOptions extends ColumnHeader {
  /** The first path that is present wins. Empty for a `const`. */
  readonly from: readonly Path[];
  readonly const?: unknown;
  readonly default?: unknown;
  readonly required?: boolean;
  readonly null_if?: readonly Literal[];
  readonly format?: string;
  readonly zone?: string;
  readonly scale?: number;
  readonly when?: ConditionOptions;
  /** Set on the position columns that the bridge adds. */
  readonly bookkeeping?: boolean;
}

/** In the order of the table. */
export type ColumnsOptions = readonly ColumnOptions[];

/** One branch with no name, or the named ones. */
export type ExplodeOptions = readonly { readonly name?: string; readonly path: Path }[];

/** With no `when`, every message is a snapshot. */
export interface ReplaceOptions {
  readonly when?: ConditionOptions;
  readonly scope: readonly string[];
}

export type EnvelopeOptions = (typeof ENVELOPES)[number];

const ENVELOPES = ['debezium', 'connect', 'cloudevents'] as const;
const ENCODINGS: ReadonlyMap<string, Encoding> = new Map<string, Encoding>([
  ...(['auto', 'plain', 'dictionary', 'run_end'] as const).map((name) => [name, { name }] as const),
  ...([8, 16, 32, 64] as const).map((bits) => [`dictionary${bits}`, { name: 'dictionary', bits }] as const),
  ...([16, 32] as const).map((bits) => [`run_end${bits}`, { name: 'run_end', bits }] as const),
]);

function isBlock(written: unknown): written is Record<string, unknown> {
  return (
    typeof written === 'object' &&
    written !== null &&
    !Array.isArray(written) &&
    !(written instanceof Numeral)
  );
}

function oneOf<const Word extends string>(words: readonly Word[]): z.ZodType<Word> {
  const error = (issue: { input?: unknown }): string =>
    `must be one of ${words.join(', ')}${didYouMean(String(issue.input), words)}`;
  return z.enum(words, { error });
}

/** Turns a parser's SyntaxError into an issue. */
function attempt<Parsed>(context: z.RefinementCtx, parse: () => Parsed, path: string[] = []): Parsed {
  try {
    return parse();
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    context.addIssue({ code: 'custom', path, message: error.message });
    return z.NEVER;
  }
}

/** Zod's records drop this key, so it passes through them under a stand-in. */
const PROTO = '__proto__';
const PROTO_STAND_IN = `${PROTO}\u200b`;

/** A block whose keys the user chooses. */
function entriesOf<Value>(value: z.ZodType<Value>, example: string): z.ZodType<[string, Value][]> {
  const rename = (block: object, from: string, to: string): [string, Value][] =>
    Object.entries(block).map(([key, entry]) => [key === from ? to : key, entry]);
  const problem = `must be a map with at least one entry, such as ${example}`;
  return z
    .preprocess(
      (written) => (isBlock(written) ? Object.fromEntries(rename(written, PROTO, PROTO_STAND_IN)) : written),
      z.record(z.string(), value, problem).refine((block) => Object.keys(block).length > 0, problem),
    )
    .transform((block) => rename(block, PROTO_STAND_IN, PROTO));
}

const path = text.transform((written, context): Path => attempt(context, () => parsePath(written)));

const type = z
  .string({
    error: (issue) => `${issue.input == null ? 'is needed' : 'must be a type'}, such as string or double`,
  })
  .transform((written, context): ColumnType => attempt(context, () => parseType(written)));

const format = text.superRefine((written, context) => {
  if (!NAMED_FORMATS.includes(written)) attempt(context, () => checkPattern(written));
});

function checkPattern(written: string): void {
  if (/^(iso|rfc[-_ ]?3339)/i.test(written)) throw new SyntaxError('ISO 8601 needs no format; leave it out');
  if (/^(unix|epoch|base|hex|milli|micro|nano|sec)|^[mun]?s$/i.test(written)) {
    throw new SyntaxError(
      `must be ${NAMED_FORMATS.join(', ')} or a time pattern${didYouMean(written, NAMED_FORMATS)}`,
    );
  }
  new TimePattern(written);
}

const zone = text.superRefine((written, context) => void attempt(context, () => zoneNamed(written)));

const literal = z
  .unknown()
  .refine(
    (written) => !isBlock(written) && !Array.isArray(written),
    'must be text, a number, true, false or null',
  )
  .transform((written) => written as Literal);

const bound = literal
  .refine((written) => written !== null && typeof written !== 'boolean', 'must be a number or text')
  .optional();

const test: z.ZodType<Test> = z
  .preprocess(
    (written) => (isBlock(written) ? written : { eq: written }),
    section({
      eq: list(literal).optional().describe('Equals this value, or one of these.'),
      not: list(literal).optional().describe('Equals none of these values.'),
      exists: flag.optional().describe('Is present and not null.'),
      gt: bound.describe('Is greater than this.'),
      gte: bound.describe('Is at least this.'),
      lt: bound.describe('Is less than this.'),
      lte: bound.describe('Is at most this.'),
    }).refine((block) => Object.keys(block).length > 0, {
      error: 'needs a value, or not, exists, gt, gte, lt or lte',
      when: ({ issues }) => issues.length === 0,
    }),
  )
  .meta({ type: ['object', 'array', 'string', 'number', 'boolean', 'null'] });

export const conditionOptions: z.ZodType<ConditionOptions> = entriesOf(
  test,
  '{ value.status: active }',
).transform((entries, context) =>
  entries.map(([written, test]) => ({
    written,
    path: attempt(context, () => parsePath(written), [written]),
    test,
  })),
);

const columnBlock = section({
  type: type.describe(
    'A scalar such as string, int, double or instant; T[]; map<string, T>; or union<A, B>.',
  ),
  from: list(path)
    .optional()
    .describe('A path, or a list where the first present wins. By default value.NAME.'),
  const: z.unknown().optional().describe('The same value in every row, in place of from.'),
  default: z.unknown().optional().describe('The value of an absent field. An explicit null stays null.'),
  required: flag.optional().describe('A message with no value here becomes a dead letter.'),
  null_if: list(literal).optional().describe('Values that stand for null.'),
  format: format
    .optional()
    .describe('unix, unix_ms, unix_us, unix_ns, unix_days, base64, or a pattern such as dd/MM/yyyy HH:mm.'),
  zone: zone.optional().describe('The time zone of times that name none, such as Europe/Berlin or UTC.'),
  scale: integer(0, 1000).optional().describe("A decimal's number of fraction digits."),
  when: conditionOptions.optional().describe('The column is set only by messages that meet this condition.'),
  encoding: oneOf([...ENCODINGS.keys()])
    .transform((word) => ENCODINGS.get(word))
    .optional()
    .describe('How the column travels in uploads. A number is the width of the indices in bits.'),
  export: oneOf(['dictionary', 'run_end', 'map']).optional().describe('How subscribers receive the column.'),
}).refine((block) => block.const === undefined || !block.from, {
  path: ['const'],
  error: 'cannot be given together with from; for a fallback, use default',
});

const column = z
  .preprocess((written) => (isBlock(written) ? written : { type: written }), columnBlock)
  .meta({ type: ['object', 'string'] });

export const columnsOptions: z.ZodType<ColumnsOptions> = entriesOf(column, '{ battery: int }').transform(
  (entries) =>
    entries.map(([name, block]): ColumnOptions => {
      const ownField: Path[] = block.const === undefined ? [{ root: 'value', steps: [name] }] : [];
      return { ...block, name, from: block.from ?? ownField };
    }),
);

const branches = entriesOf(path, '{ bid: value.bids, ask: value.asks }');

export const explodeOptions: z.ZodType<ExplodeOptions> = z
  .unknown()
  .transform((written, context): ExplodeOptions => {
    const schema = typeof written === 'string' ? path : branches;
    const { data, error } = schema.safeParse(written);
    for (const { path, message } of error?.issues ?? []) context.addIssue({ code: 'custom', path, message });
    if (!data) return z.NEVER;
    return Array.isArray(data) ? data.map(([name, path]) => ({ name, path })) : [{ path: data }];
  })
  .meta({ type: ['string', 'object'], additionalProperties: { type: 'string' } });

export const replaceOptions: z.ZodType<ReplaceOptions> = section({
  when: conditionOptions.optional().describe('The messages that are snapshots. By default all are.'),
  scope: z
    .union(
      [z.array(text).max(0), list(text)],
      'must be key columns, such as [Symbol], or [] for the whole table',
    )
    .describe('The key columns whose values a snapshot covers. An empty list is the whole table.'),
});

export const envelopeOptions: z.ZodType<EnvelopeOptions> = oneOf(ENVELOPES);

/** A position column that the bridge adds, such as `bookkeepingColumn('KafkaOffset', 'long', 'meta.offset')`. */
export function bookkeepingColumn(name: string, type: string, from: string): ColumnOptions {
  return { name, type: parseType(type), from: [parsePath(from)], bookkeeping: true };
}
