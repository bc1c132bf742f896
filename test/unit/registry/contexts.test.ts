import { describe, expect, it } from 'vitest';
import { avroFormat } from '../../../src/formats/avro/index.ts';
import { protobufFormat } from '../../../src/formats/protobuf/index.ts';
import { create, framed, record, spelt, waiting } from '../avro/harness.ts';
import { standInRegistry } from './stand-in.ts';

/** Each language spells a record of two named numbers, and one that holds such a record from a reference. */
const LANGUAGES = {
  avro: {
    type: avroFormat,
    pair: (first, second) => ({ schema: record('Pair', { [first]: 'int', [second]: 'int' }) }),
    holder: { schema: record('Holder', { pair: 'Pair' }) },
    pairBytes: Buffer.of(2, 4),
    holderBytes: Buffer.of(2, 4),
  },
  protobuf: {
    type: protobufFormat,
    pair: (first, second) => ({
      schemaType: 'PROTOBUF',
      schema: `syntax = "proto3"; message Pair { int32 ${first} = 1; int32 ${second} = 2; }`,
    }),
    holder: {
      schemaType: 'PROTOBUF',
      schema: 'syntax = "proto3"; import "Pair"; message Holder { Pair pair = 1; }',
    },
    pairBytes: Buffer.of(0, 8, 1, 16, 2),
    holderBytes: Buffer.of(0, 10, 4, 8, 1, 16, 2),
  },
};
const DEFAULT = '{"bid":1,"ask":2}';
const PROD = '{"ask":1,"bid":2}';

describe.each(Object.entries(LANGUAGES))('%s', (_, { type, pair, holder, pairBytes, holderBytes }) => {
  const holding = (subject) => ({ ...holder, references: [{ name: 'Pair', subject, version: 1 }] });
  const versions = [
    { subject: 'quotes-value', id: 1, ...pair('bid', 'ask') },
    { subject: 'books-value', id: 2, ...holding('quotes-value') },
    { subject: 'only-here', id: 9, ...pair('bid', 'ask') },
    { subject: ':.prod:quotes-value', id: 1, ...pair('ask', 'bid') },
    { subject: ':.prod:linked-value', id: 1, ...pair('ask', 'bid') },
    { subject: ':.prod:depth-value', id: 2, ...holding('quotes-value') },
    { subject: ':.test:depth-value', id: 3, ...holding(':.prod:quotes-value') },
  ];
  const open = async (dialect, options = {}) =>
    create(type, { registry: await standInRegistry(versions, dialect), ...options });

  describe.each(['confluent', 'older confluent'])('on %s', (dialect) => {
    it('reads an id in the context of the configured subject, and in no other', async () => {
      const read = waiting(await open(dialect, { subject: ':.prod:quotes-value' }));
      expect(await read(framed(1, pairBytes))).toBe(PROD);
      expect(await read(framed(2, holderBytes))).toBe(`{"pair":${PROD}}`);
      expect(await read(framed(9, pairBytes))).toContain('no schema with id 9');
    });

    it('keeps apart the schemas of topics that share an id', async () => {
      const read = waiting(await open(dialect));
      for (let round = 0; round < 2; round++) {
        expect(await read(framed(1, pairBytes), { topic: 'quotes' })).toBe(DEFAULT);
        expect(await read(framed(1, pairBytes), { topic: 'linked' })).toBe(PROD);
      }
    });

    it("finds a reference in its referrer's context, unless it names one", async () => {
      const read = waiting(await open(dialect));
      expect(await read(framed(2, holderBytes), { topic: 'books' })).toBe(`{"pair":${DEFAULT}}`);
      expect(await read(framed(2, holderBytes), { topic: 'depth' })).toBe(`{"pair":${PROD}}`);
      expect(await read(framed(3, holderBytes), { topic: 'depth' })).toBe(`{"pair":${PROD}}`);
      const columns = spelt(await (await open(dialect)).describe(['depth']));
      expect(Object.keys(columns.pair)).toEqual(['ask', 'bid']);
    });
  });

  it.each(['confluent', 'ignoring', 'rejecting', 'filtering'])(
    'reads the default context of a registry that is %s',
    async (dialect) => {
      const read = waiting(await open(dialect));
      for (const topic of ['books', 'unregistered']) {
        expect(await read(framed(2, holderBytes), { topic })).toBe(`{"pair":${DEFAULT}}`);
        expect(await read(framed(7, pairBytes), { topic })).toContain('no schema with id 7');
      }
    },
  );
});

it("takes defaults from the newest schema of the writer's own context", async () => {
  const withUnit = (unit) => record('Row', { v: 'int', unit: { field: { type: 'string', default: unit } } });
  const registry = await standInRegistry([
    { subject: 'orders-value', id: 5, schema: withUnit('lb') },
    { subject: ':.prod:orders-value', id: 1, schema: record('Row', { v: 'int' }) },
    { subject: ':.prod:orders-value', id: 2, schema: withUnit('kg') },
  ]);
  expect(await waiting(create(avroFormat, { registry }))(framed(1, Buffer.of(8)))).toBe(
    '{"v":4,"unit":"kg"}',
  );
});
