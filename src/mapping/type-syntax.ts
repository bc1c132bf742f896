import { didYouMean } from '../core/suggest.ts';
import { type ColumnType, SCALAR_TYPES, typeText } from '../core/types.ts';

/** What other tools call our types. */
const OTHER_NAMES: ReadonlyMap<string, string> = new Map(
  Object.entries({
    string: 'str text varchar utf8 uuid enum',
    boolean: 'bool',
    byte: 'int8',
    short: 'int16',
    int: 'integer int32',
    long: 'int64 bigint',
    float: 'float32',
    double: 'float64 number real',
    decimal: 'bigdecimal numeric',
    instant: 'timestamp datetime',
    date: 'localdate',
    time: 'localtime',
    bytes: 'binary blob',
    json: 'object any struct',
    'string[]': 'array list',
  }).flatMap(([ours, others]) => others.split(' ').map((other) => [other, ours] as const)),
);

/** The inverse of `typeText`. Throws a SyntaxError that says what would be right. */
export function parseType(written: string): ColumnType {
  const text = written.trim();
  if (text.endsWith('[]')) return { name: 'array', element: parseType(text.slice(0, -2)) };
  const [, generic, inside] = /^(map|union)\s*<(.*)>$/s.exec(text) ?? [];
  if (generic === 'map') return mapType(splitArguments(inside));
  if (generic === 'union') return unionType(splitArguments(inside));
  const name = SCALAR_TYPES.find((scalar) => scalar === text);
  if (name) return { name };
  throw new SyntaxError(`${JSON.stringify(text)} is not a type${hintFor(text)}`);
}

function hintFor(text: string): string {
  if (/^(map|union)\b/.test(text)) {
    return '; write "map<string, T>" or "union<A, B>", in quotes, since YAML splits at a comma inside { }';
  }
  const ours = OTHER_NAMES.get(text.toLowerCase());
  if (ours) return `; did you mean ${ours}?`;
  const all = `; use ${SCALAR_TYPES.join(', ')}, T[], map<string, T> or union<A, B>`;
  return didYouMean(text.toLowerCase(), SCALAR_TYPES) || all;
}

function mapType(types: readonly ColumnType[]): ColumnType {
  if (types.length !== 2 || types[0].name !== 'string') {
    throw new SyntaxError('a map is written map<string, T>: its keys are always strings');
  }
  return { name: 'map', value: types[1] };
}

function unionType(members: readonly ColumnType[]): ColumnType {
  if (members.length < 2 || new Set(members.map(typeText)).size < members.length) {
    throw new SyntaxError('a union needs two or more different types, as in union<string, double>');
  }
  if (members.some((member) => member.name === 'union')) {
    throw new SyntaxError('a union cannot hold a union; list all the types in one');
  }
  return { name: 'union', members };
}

function splitArguments(inside: string): ColumnType[] {
  const parts = [''];
  let depth = 0;
  for (const character of inside) {
    if (character === '<') depth++;
    if (character === '>') depth--;
    if (character === ',' && depth === 0) parts.push('');
    else parts[parts.length - 1] += character;
  }
  return parts.map(parseType);
}
