// Guesses columns from sample records.
import { Numeral } from '../../core/types.ts';
import { TypedValue } from '../../formats/values.ts';
import type { Path } from '../../mapping/path.ts';
import { legalName } from '../../table/names.ts';
import type { DraftColumn, Typing } from './draft.ts';
import { isFields, isNested, member, schemaOf } from './records.ts';
import { isLookup, isTuples, MOST } from './shapes.ts';

const STRING: Typing = { type: 'string' };
const JSON_TEXT: Typing = { type: 'json' };
const TIME_NAME = /(^|_)(ts|time|timestamp|date|datetime|epoch|at|created|updated|seen)(_?[mun]?s)?$/;
/** Each unit has its own range for the years 2001 to 2099, so the size of a number tells its unit. */
const EPOCH_UNITS: readonly string[] = ['unix', 'unix_ms', 'unix_us', 'unix_ns'];
const [EARLIEST_SECONDS, LATEST_SECONDS] = [1e9, 4.1e9];
const CONNECT_TYPES: readonly (readonly [RegExp, string])[] = [
  [/Decimal$/, 'decimal'],
  [/Timestamp$/, 'instant'],
  [/\.Date$/, 'date'],
  [/\.(Micro|Nano)?Time$/, 'time'],
  [/^(float|double)/, 'double'],
  [/^int/, 'long'],
  [/^boolean$/, 'boolean'],
  [/^bytes$/, 'bytes'],
];

/** A column for each leaf, with nested objects flattened. Names may still repeat. */
export function guessColumns(samples: readonly unknown[], path: Path, schema?: unknown): DraftColumn[] {
  const values = samples.filter((value) => value !== null && value !== undefined);
  const isWholeMessage = path.steps.length === 0;
  // A stray sample at the top is a bad message, but inside a record it is a field of mixed type.
  const isRule = ({ length }: readonly unknown[]): boolean =>
    length > 0 && length >= (isWholeMessage ? MOST : 1) * values.length;
  const inside = (step: string | number): Path => ({ root: path.root, steps: [...path.steps, step] });
  const name = legalName(
    (typeof path.steps[0] === 'string' ? path.steps : [path.root, ...path.steps]).join('_'),
  );
  const column = (typings: readonly Typing[]): DraftColumn[] => [
    { name, from: [path], typings: [...typings, JSON_TEXT] },
  ];

  const declared = declaredTyping(schema);
  if (declared) return column([declared, ...guessTypings(values, name)]);
  const lists = values.filter(Array.isArray);
  if (isRule(lists) && isTuples(lists)) {
    return lists[0].flatMap((_, index) =>
      guessColumns(
        lists.map((list) => list[index]),
        inside(index),
      ),
    );
  }
  const records = values.filter(isFields);
  const names = new Set(records.flatMap((record) => [...record.keys()]));
  if (!isRule(records) || names.size === 0) return column(guessTypings(values, name));
  if (isLookup(records, { isWholeMessage })) {
    const entries = records.flatMap((record) => [...record.values()]);
    return column(collectionTypings(entries, (type) => `map<string, ${type}>`, 'its names are data'));
  }
  const fields = member(schema, 'fields') ?? schema;
  return [...names].flatMap((field) =>
    guessColumns(
      records.map((record) => record.get(field)),
      inside(field),
      schemaOf(fields, field),
    ),
  );
}

function declaredTyping(schema: unknown): Typing | undefined {
  const declared = String(member(schema, 'name') ?? member(schema, 'type'));
  const type = CONNECT_TYPES.find(([pattern]) => pattern.test(declared))?.[1];
  return type === undefined ? undefined : { type };
}

function guessTypings(values: readonly unknown[], name: string): Typing[] {
  const all = (test: (value: unknown) => boolean): boolean => values.every(test);
  const [first] = values;
  if (first === undefined) return [{ ...STRING, remark: 'null in every sample' }];
  if (first instanceof TypedValue)
    return [{ type: first.logicalType.is.replace('float32', 'float').replace('local-instant', 'string') }];
  if (all((value) => typeof value === 'boolean')) return [{ type: 'boolean' }];
  if (all((value) => typeof value === 'bigint'))
    return [...epochTypings(values, name), { type: 'long' }, { type: 'decimal' }];
  if (all((value) => typeof value === 'bigint' || value instanceof Numeral)) {
    return [...epochTypings(values, name), { type: 'double' }, { type: 'decimal' }];
  }
  if (all(Buffer.isBuffer)) return [{ type: 'bytes' }];
  if (all(Array.isArray)) return collectionTypings(values.flat(), (type) => `${type}[]`, 'a list');
  if (values.some(isNested)) return [];
  if (all((value) => /^\d{4}-\d\d-\d\d$/.test(String(value)))) return [{ type: 'date' }, STRING];
  if (!all((value) => /^\d{4}-\d\d-\d\d[T ]\d\d:/.test(String(value)))) return [STRING];
  return [
    { type: 'instant' },
    { ...STRING, remark: 'a time with no zone; to use it, set type: instant and a zone' },
  ];
}

function collectionTypings(
  parts: readonly unknown[],
  typeOf: (part: string) => string,
  what: string,
): Typing[] {
  const present = parts.filter((part) => part !== null);
  if (present.length === 0 || present.some(isNested)) {
    return [{ ...JSON_TEXT, remark: `${what}; explode gives a row for each element` }];
  }
  return guessTypings(present, '').map(({ type }) => ({ type: typeOf(type) }));
}

function epochTypings(values: readonly unknown[], name: string): Typing[] {
  if (!TIME_NAME.test(name.replace(/([a-z])([A-Z])/g, '$1_$2').toLowerCase())) return [];
  const numbers = values.map((value) => Number(value instanceof Numeral ? value.text : value));
  const format = EPOCH_UNITS.find((_, index) =>
    numbers.every(
      (number) => number / 1000 ** index >= EARLIEST_SECONDS && number / 1000 ** index <= LATEST_SECONDS,
    ),
  );
  return format
    ? [{ type: 'instant', format, remark: 'the unit is judged from the size of the samples' }]
    : [];
}
