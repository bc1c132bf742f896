import fc from 'fast-check';
import protobuf from 'protobufjs';
import { expect, it } from 'vitest';
import { protobufFormat } from '../../../src/formats/protobuf/index.ts';
import { create, reading, withFiles } from '../avro/harness.ts';

const schemaWith = (more) =>
  `syntax = "proto3"; message Trade { string symbol = 1; int32 size = 2; ${more} }`;
const Newer = protobuf
  .parse(schemaWith('string venue = 3; double price = 4; int64 time = 5;'))
  .root.lookupType('Trade');
const open = (options = {}, context = {}) =>
  withFiles({ 'trade.proto': schemaWith('') }, (path) =>
    reading(create(protobufFormat, { schema_file: path('trade.proto'), ...options }, context)),
  );
const bare = (trade) => Buffer.from(Newer.encode(trade).finish());
const delimited = (...trades) => Buffer.concat(trades.map((trade) => Newer.encodeDelimited(trade).finish()));
const json = ({ symbol = '', size = 0 }) => JSON.stringify({ symbol, size });
const TRADES = Array.from({ length: 300 }, (_, length) => ({ symbol: 'x'.repeat(length), size: 7 }));

it('refuses length-prefixed messages of every length, and names the framing', () => {
  const read = open();
  for (const trade of TRADES) {
    expect(read(delimited(trade)), trade.symbol).toContain('set framing: delimited');
    // Two messages of ten bytes are also one valid bare message, since 10 is the tag of `symbol`.
    if (bare(trade).length === 10) continue;
    expect(read(delimited(trade, trade)), trade.symbol).toContain('set framing: delimited');
  }
  expect(read(delimited({}))).toContain('set framing: delimited');
});

it.each(['writeUInt32BE', 'writeUInt32LE'])('refuses a length from %s', (write) => {
  const read = open();
  for (const body of TRADES.map(bare)) {
    const prefix = Buffer.alloc(4);
    prefix[write](body.length);
    expect(read(Buffer.concat([prefix, body]))).toContain('its length in four bytes');
  }
});

it('still reads bare messages that are empty or come from a newer schema', () => {
  const read = open();
  expect(read(Buffer.alloc(0))).toBe(json({}));
  // The first byte, as a length, spans exactly the rest.
  expect(read(bare({ venue: 'v'.repeat(25) }))).toBe(json({}));
  expect(read(bare({ symbol: 'abc', venue: 'defg' }))).toBe(json({ symbol: 'abc' }));
  const members = { symbol: fc.string(), size: fc.nat(), venue: fc.string({ maxLength: 40 }) };
  const trades = fc.record({ ...members, price: fc.double(), time: fc.nat() }, { requiredKeys: [] });
  const check = (trade) => void expect(read(bare({ ...trade }))).toBe(json(trade));
  fc.assert(fc.property(trades, check), { seed: 1, numRuns: 5000 });
});

it('reads each message of a payload with framing: delimited', () => {
  const read = open({ framing: 'delimited' }, { limits: { rowsPerMessage: 3 } });
  const trades = [TRADES[200], {}, { size: 1, venue: 'v' }];
  expect(read(delimited(...trades))).toBe(trades.map(json).join('\n'));
  expect(read(delimited(...trades, {}))).toContain('limits.rows_per_message');
  expect(read(delimited(...trades).subarray(0, -1))).toContain('ends too early');
  expect(read(Buffer.alloc(0))).toContain('ends too early');
  expect(read(bare(TRADES[3]))).toContain('set framing: raw');
});

it('takes no framing beside a registry', () => {
  const options = { registry: { url: 'http://127.0.0.1:1' }, framing: 'delimited' };
  expect(() => create(protobufFormat, options)).toThrow('needs schema_file');
});
