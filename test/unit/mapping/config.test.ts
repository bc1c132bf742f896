import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { typeText } from '../../../src/core/types.ts';
import { checkMapping } from '../../../src/mapping/check.ts';
import { columnsFromSchema } from '../../../src/mapping/from-schema.ts';
import {
  columnsOptions,
  conditionOptions,
  envelopeOptions,
  explodeOptions,
} from '../../../src/mapping/options.ts';
import { parsePath, pathText } from '../../../src/mapping/path.ts';
import { tableHeader } from '../../../src/mapping/spec.ts';
import { parseType } from '../../../src/mapping/type-syntax.ts';
import { specOf } from './support.ts';

const lines = (issues) => issues.map(({ path, message }) => `${path.join('/')}: ${message}`);

test.each([
  'value',
  'value.a.b',
  'value.r[0][1]',
  'value["PM2.5"]',
  'key["a \\"b\\""]',
  'item["x y"].0',
  'headers.x-id',
  'topic.site',
  'meta.item_key',
])('the path %s is spelled as it was written', (written) =>
  expect(pathText(parsePath(written))).toBe(written),
);

test.each(['int[][]', 'map<string, union<string, double[]>>', 'union<map<string, int>, long>[]'])(
  'the type %s is spelled as it was written',
  (written) => expect(typeText(parseType(written))).toBe(written),
);

test('encodings and exports reach the header', () => {
  const columns = { a: { type: 'string', encoding: 'dictionary16', export: 'run_end' }, b: 'int' };
  expect(tableHeader(specOf({ columns })).columns).toEqual([
    { name: 'a', type: { name: 'string' }, encoding: { name: 'dictionary', bits: 16 }, export: 'run_end' },
    { name: 'b', type: { name: 'int' } },
  ]);
});

test('the schema for editors allows the short forms', () => {
  const schema = (options) => z.toJSONSchema(options, { io: 'input' });
  expect(schema(columnsOptions).additionalProperties).toMatchObject({
    type: ['object', 'string'],
    required: ['type'],
  });
  expect(schema(conditionOptions).additionalProperties.type).toContain('number');
  expect(schema(explodeOptions).type).toEqual(['string', 'object']);
});

describe('a mistake in one setting', () => {
  test.each([
    ['integer', /^c\/type: "integer" is not a type; did you mean int\?/],
    ['doubel[]', /did you mean double\?/],
    [null, /^c\/type: is needed/],
    [{ type: 'map<string' }, /in quotes/],
    [{ type: 'map<int, int>' }, /keys are always strings/],
    [{ type: 'union<int, int>' }, /two or more different types/],
    [{ type: 'int', from: 'temp' }, /^c\/from.*write value.temp/],
    [{ type: 'int', from: '$.a.b' }, /write value.a.b/],
    [{ type: 'int', from: ['value.a', 'header.x'] }, /^c\/from\/1: .*did you mean headers\?/],
    [{ type: 'int', from: 'meta.ofset' }, /did you mean offset\?/],
    [{ type: 'int', from: 'value.r[*].v' }, /use explode/],
    [{ type: 'int', from: 'value.a', const: 1 }, /^c\/const: cannot be given together with from/],
    [{ type: 'int', encoding: 'dictionary12' }, /^c\/encoding: .*did you mean dictionary/],
    [{ type: 'instant', format: 'unix_millis' }, /^c\/format: must be unix, unix_ms/],
    [{ type: 'instant', format: 'iso8601' }, /needs no format/],
    [{ type: 'instant', format: '%Y-%m-%d' }, /yyyy-MM-dd/],
    [{ type: 'instant', format: 'YYYY-MM-dd' }, /write yyyy/],
    [{ type: 'instant', format: 'yyyy-MM-ddTHH:mm' }, /write 'T'/],
    [{ type: 'instant', format: 'yyyy-mm-dd HH:mm' }, /MM is the month/],
    [{ type: 'instant', format: 'yyyy-MM-dd hh:mm' }, /write HH/],
    [{ type: 'instant', zone: 'Europe/Berln' }, /^c\/zone: .*did you mean Europe\/Berlin\?/],
    [{ type: 'instant', zone: 'BST' }, /ambiguous/],
    [{ type: 'int', when: { kind: 1 } }, /^c\/when\/kind: .*write value.kind/],
    [{ type: 'int', when: { 'value.a': {} } }, /^c\/when\/value.a: needs a value/],
    [{ type: 'int', when: { 'value.a': { gt: [1] } } }, /^c\/when\/value.a\/gt: must be/],
  ])('%j', (column, expected) => {
    expect(lines(columnsOptions.safeParse({ c: column }).error.issues)).toEqual([
      expect.stringMatching(expected),
    ]);
  });

  test('in explode and envelope', () => {
    expect(lines(explodeOptions.safeParse({ bid: 'bids' }).error.issues)[0]).toMatch(/^bid: .*value.bids/);
    expect(lines(envelopeOptions.safeParse('debezum').error.issues)[0]).toMatch(/did you mean debezium\?/);
  });
});

describe('a mistake that spans settings', () => {
  const id = { id: 'int' };
  const column = (c: object) => ({ columns: { c } });
  test.each([
    [{}, /^columns: are needed/],
    [{ kind: 'keyed', columns: id }, /^table\/keys: are needed/],
    [{ keys: ['Id'], columns: id }, /^table\/keys\/0: Id is not a column; did you mean id\?/],
    [{ keys: ['id', 'id'], columns: id }, /^table\/keys\/1: id is there twice/],
    [{ keys: ['id'], columns: { id: 'bytes' } }, /cannot match as a key/],
    [{ keys: ['id'], version: 'n', columns: id }, /^table\/version: n is not a column/],
    [{ keys: ['id'], version: 'n', columns: { ...id, n: 'boolean' } }, /has no order/],
    [{ kind: 'blink', keys: ['id'], columns: id }, /^table\/keys: is only for keyed tables/],
    [{ update: 'merge', columns: id }, /^table\/update: merge is only for keyed/],
    [{ delete_when: { 'value.a': 1 }, columns: id }, /^delete_when: is only for keyed/],
    [{ columns: { 'PM2.5': 'int' } }, /call the column PM2_5, with from: value\["PM2.5"\]/],
    [{ columns: { class: 'int' } }, /reserved word/],
    [
      { captures: ['site'], ...column({ type: 'int', from: 'topic.sit' }) },
      /^columns\/c\/from: .*did you mean site\?/,
    ],
    [column({ type: 'int', from: 'item.v' }), /needs explode/],
    [{ explode: 'value.r', ...column({ type: 'string', from: 'meta.branch' }) }, /needs named branches/],
    [{ explode: 'item.r', columns: id }, /^explode: must be a path under value/],
    [{ where: { 'envelope.op': 'c' }, columns: id }, /^where\/envelope.op: .*needs value.envelope/],
    [column({ type: 'long', format: 'unix' }), /^columns\/c\/format: unix is for instant/],
    [column({ type: 'instant', format: 'HH:mm' }), /is for time/],
    [column({ type: 'instant', format: 'unix', zone: 'UTC' }), /zone: has no effect/],
    [column({ type: 'date', zone: 'UTC' }), /zone: is for instant/],
    [column({ type: 'double', scale: 2 }), /scale: is for decimal/],
    [column({ type: 'int[]', encoding: 'dictionary' }), /encoding: is only for columns of single values/],
    [column({ type: 'int[]', from: 'headers.a' }), /single values/],
    [column({ type: 'int', default: 1.5 }), /^columns\/c\/default: is 1.5, which is not a whole number/],
    [
      column({ type: 'int', const: 'x' }),
      /^columns\/c\/const: is "x", which is not a number; use type: string$/,
    ],
    [{ keys: ['c'], ...column({ type: 'int', when: { topic: 'a' } }) }, /when: cannot be used on a key/],
    [{ keys: ['c'], ...column({ type: 'int', default: null }) }, /default: cannot be null/],
  ])('%j', (config, expected) => {
    expect(lines(checkMapping(specOf(config)))).toEqual([expect.stringMatching(expected)]);
  });
});

describe('columns from a schema', () => {
  const fieldsOf = (shape: object) =>
    Object.entries(shape).map(([name, part]) => {
      if (typeof part === 'string') return { name, type: parseType(part) };
      return part.type ? { name, ...part, type: parseType(part.type) } : { name, fields: fieldsOf(part) };
    });
  const format = (shape: object) => ({ decoder() {}, describe: async () => fieldsOf(shape) });
  const columnsOf = async (config) =>
    (await columnsFromSchema(specOf(config), [])).map(
      ({ name, type, from }) => `${name} ${typeText(type)} ${from.map(pathText)}`,
    );

  test.each([
    [
      'nested records get legal names of their own',
      { format: format({ a: { b: 'int' }, a_b: 'long', class: 'string', 'é 1': 'int' }) },
      ['a_b_2 int value.a.b', 'a_b long value.a_b', 'class_ string value.class', 'e_1 int value["é 1"]'],
    ],
    [
      'a time with no zone stays text',
      { format: format({ at: { type: 'instant', needsZone: true } }) },
      ['at string value.at'],
    ],
    [
      'a Debezium log gets its op',
      { envelope: 'debezium', format: format({ before: { id: 'int' }, after: { id: 'int' }, op: 'string' }) },
      ['id int value.id', 'op string envelope.op'],
    ],
    [
      "keys read the message's key first",
      {
        keys: ['site', 'id'],
        key: format({ site: 'string', id: 'int', other: 'int' }),
        format: format({ id: 'int' }),
      },
      ['site string key.site', 'id int key.id,value.id'],
    ],
    [
      'a key with no schema',
      { keys: ['key'], format: format({ v: 'int' }) },
      ['key string key', 'v int value.v'],
    ],
    [
      'an exploded array',
      {
        explode: 'value.r',
        format: format({
          gw: 'string',
          r: { type: 'int[]', items: { field: fieldsOf({ r: 'int' })[0], areNamed: false } },
        }),
      },
      ['gw string value.gw', 'r int item'],
    ],
    [
      'exploded branches of records',
      {
        explode: { bid: 'value.b', ask: 'value.a' },
        format: format(
          Object.fromEntries(
            ['a', 'b'].map((side) => [
              side,
              { type: 'json', items: { field: fieldsOf({ level: { px: 'double' } })[0], areNamed: true } },
            ]),
          ),
        ),
      },
      ['branch string meta.branch', 'item_key string meta.item_key', 'px double item.px'],
    ],
  ])('%s', async (_name, config, expected) => expect(await columnsOf(config)).toEqual(expected));

  test('a key that no schema has stops the pipeline', async () => {
    await expect(columnsOf({ keys: ['Id'], format: format({ id: 'int' }) })).rejects.toMatchObject({
      retry: false,
      message: expect.stringMatching(/Id is not a column; did you mean id\?/),
    });
  });
});
