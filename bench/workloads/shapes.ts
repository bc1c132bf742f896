/** JSON as different producers write it. */
import {
  below,
  type Field,
  flag,
  IDENTITY,
  manyFields,
  micros,
  oneOf,
  optional,
  price,
  quantity,
  records,
  TRADE,
  words,
} from './fields.ts';
import type { Random, Row, Workload } from './workload.ts';

const label = (name: string) => oneOf(name, words(`${name.toLowerCase()}-`, 40));
const MIXED = [label, price, quantity, micros, price, flag];
const hex = (random: Random) => (2 ** 32 + below(random, 2 ** 32)).toString(16).slice(1);

export const trades = records(TRADE);

export const wide = (columns: number) => records(manyFields(columns, MIXED));

export function fewOf(fields: number): Workload {
  const all = manyFields(fields, MIXED);
  const wanted = [0, 1, Math.floor(fields / 3), Math.floor(fields / 2), fields - 1];
  return { ...records(all), columns: wanted.map((index) => all[index]) };
}

const PARENTS = {
  Symbol: ['instrument'],
  Exchange: ['instrument', 'listing'],
  Side: ['order'],
  Quantity: ['order'],
  Price: ['order', 'fill'],
  Commission: ['order', 'fill', 'costs'],
};

export const nested = records(
  TRADE.map((field) => ({ ...field, path: [...(PARENTS[field.name] ?? []), field.name] })),
  ({ Symbol: symbol, Exchange, Side, Quantity, Price, Commission, ...top }) =>
    JSON.stringify({
      ...top,
      instrument: { Symbol: symbol, listing: { Exchange } },
      order: { Side, Quantity, fill: { Price, costs: { Commission } } },
    }),
);

function shuffledJson(row: Row, random: Random): string {
  const members: string[] = [];
  for (const [name, value] of Object.entries(row)) {
    if (value !== null)
      members.splice(below(random, members.length + 1), 0, `"${name}":${JSON.stringify(value)}`);
  }
  return `{${members}}`;
}

export const shuffled = records(
  TRADE.map((field) => optional(field, 0.2)),
  shuffledJson,
);

export const pretty = records(TRADE, (row) => JSON.stringify(row, null, 2));

const PHRASES = [
  'Zürich',
  'São Paulo',
  '東京都',
  'Αθήνα',
  'she said "go"',
  'C:\\temp',
  'two\nlines',
  'ok 👍',
];
const phrase = (name: string): Field => ({
  name,
  type: 'string',
  make: (random) => `${PHRASES[below(random, 8)]} ${PHRASES[below(random, 8)]} ${below(random, 100)}`,
});
const escapeUnit = (unit: string) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;

/** Half of the messages are ASCII only, as Python writes them. */
export const escaped = records(manyFields(10, [phrase, price]), (row, random) =>
  random() < 0.5 ? JSON.stringify(row) : JSON.stringify(row).replace(/[^ -~]/g, escapeUnit),
);

const token = (name: string): Field => ({
  name,
  type: 'string',
  make: (random) => `${hex(random)}-${hex(random)}-${hex(random)}`,
});
export const uniqueStrings = records(manyFields(10, [token, price]));

const measurement = (name: string): Field => ({
  name,
  type: 'double',
  make: (random) => (random() + random() / 2 ** 32) * 360 - 180,
});
export const longDoubles = records(manyFields(10, [measurement]));

const isoTime = (name: string): Field => ({
  name,
  type: 'instant',
  make: (random, seq) =>
    new Date(1_700_000_000_000 + seq * 10 + below(random, 1e9))
      .toISOString()
      .replace('Z', `${100 + below(random, 900)}Z`),
});
export const isoTimes = records(manyFields(10, [isoTime, label, price]));

const amount = (name: string): Field => ({
  name,
  type: 'decimal',
  make: (random) => `${below(random, 1e6)}.${1000 + below(random, 9000)}`,
});
export const decimals = records(manyFields(10, [amount, label]));

const PROSE = words('word', 40_000).join(' ');
const document: Field = {
  name: 'Body',
  type: 'string',
  make(random) {
    const start = below(random, PROSE.length - 100_000);
    return PROSE.slice(start, start + 100_000);
  },
};
export const large = records([...IDENTITY, document, price('Score')]);
