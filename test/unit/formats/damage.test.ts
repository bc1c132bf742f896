// Anything but a BadMessage stops the pipeline, so no message and no schema that it names may cause it.
import { deflateRawSync, deflateSync, gzipSync } from 'node:zlib';
import * as zstd from '@bokuweb/zstd-wasm';
import { crc32 } from '@node-rs/crc32';
import fc from 'fast-check';
import { compressFrameSync } from 'lz4-napi';
import protobuf from 'protobufjs';
import { compressSync } from 'snappy';
import { describe, expect, it } from 'vitest';
import { NotReady } from '../../../src/core/errors.ts';
import { fingerprint } from '../../../src/formats/avro/fingerprint.ts';
import { SchemaParser } from '../../../src/formats/avro/parse.ts';
import { MessageDecoder } from '../../../src/mapping/message-decoder.ts';
import { tableHeader } from '../../../src/mapping/spec.ts';
import { Batch } from '../../../src/table/batch.ts';
import { encode, framed, record, withFiles } from '../avro/harness.ts';
import { mutate, mutations } from '../avro/slots.ts';
import { messageOf, specOf } from '../mapping/support.ts';
import { standInRegistry } from '../registry/stand-in.ts';

await zstd.init();

const RUNS = 300;
const COLUMNS = {
  All: { type: 'json', from: 'value' },
  text: 'string',
  count: 'long',
  price: 'decimal',
  at: 'instant',
  clock: 'time',
  list: 'double[]',
  tags: 'map<string, union<long, string>>',
  Inner: { type: 'string', from: 'value.next.text' },
};
const WHOLE = { All: COLUMNS.All };

/** Gives a function from a message to "rows" or to the reason for its dead letter. Anything else is thrown. */
function mapping(format, config = {}) {
  const spec = specOf({ format, columns: COLUMNS, ...config });
  const decoder = new MessageDecoder([spec]);
  return async (sent) => {
    for (;;) {
      try {
        decoder.readChunk([messageOf(sent)], 0, 1);
        decoder.mappers[0].write(new Batch(tableHeader(spec)));
        return decoder.mappers[0].refusals[0]?.reason ?? 'rows';
      } catch (error) {
        if (!(error instanceof NotReady)) throw error;
        await error.ready;
      }
    }
  };
}

const withSchema = (schema, format, config?) =>
  withFiles({ schema }, (path) => mapping({ ...format, schema_file: path('schema') }, config));

const JSON_ROW = Buffer.from(
  '{"text":"ž\\n\\ud83d\\ude00","count":9007199254740993,"price":1.25e2,"at":"2024-03-05T12:00:00Z","clock":"01:02","list":[1,null,-0.5],"tags":{"a":1,"b":"x"},"next":{"text":"y"}}',
);

const decimal = (scale) => ({ type: 'bytes', logicalType: 'decimal', precision: 9, scale });
const AVRO = record('Row', {
  text: { type: 'enum', name: 'Side', symbols: ['buy', 'sell'] },
  count: 'long',
  price: decimal(2),
  at: { type: 'long', logicalType: 'timestamp-micros' },
  clock: { type: 'int', logicalType: 'time-millis' },
  list: { type: 'array', items: 'float' },
  tags: { type: 'map', values: ['null', 'int', 'string'] },
  id: { type: 'fixed', name: 'Id', size: 16, logicalType: 'uuid' },
  big: { type: 'bytes', logicalType: 'big-decimal' },
  next: ['null', 'Row'],
});
const avroRow = (next) => ({
  ...{ text: 'sell', count: 2n ** 60n, price: Buffer.of(4, 210), at: 1709640000000000n, clock: 1000 },
  ...{ list: [1.5], tags: { a: 1, b: 'x' }, id: Buffer.alloc(16, 7), big: Buffer.of(2, 5, 4), next },
});
const AVRO_ROW = encode(AVRO, avroRow(avroRow(null)));

const PROTO = `syntax = "proto3";
  import "google/protobuf/timestamp.proto"; import "google/protobuf/struct.proto";
  import "google/type/timeofday.proto"; import "confluent/type/decimal.proto";
  message Row { string text = 1; sint64 count = 2; confluent.type.Decimal price = 3; google.protobuf.Timestamp at = 4;
    google.type.TimeOfDay clock = 5; repeated float list = 6; map<string, int32> tags = 7; Row next = 8;
    oneof extra { google.protobuf.Struct any = 9; Side side = 10; } enum Side { BUY = 0; SELL = 1; } }`;
const PROTO_ROW = Buffer.from(
  '0a0161 1003 1a060a0204d21802 220808c0929caf061001 2a04080c1001 32040000c03f 3a050a01611001 42050a01625001 4a090a070a016b12022001'.replaceAll(
    ' ',
    '',
  ),
  'hex',
);

const COMPRESSORS = {
  gzip: gzipSync,
  deflate: deflateRawSync,
  zlib: deflateSync,
  snappy: compressSync,
  lz4: compressFrameSync,
  zstd: (bytes) => Buffer.from(zstd.compress(bytes)),
};

function withChecksum(bytes) {
  const checksum = Buffer.alloc(4);
  checksum.writeUInt32BE(crc32(bytes));
  return Buffer.concat([compressSync(bytes), checksum]);
}
const BLOCK_CODECS = {
  null: (bytes) => bytes,
  deflate: deflateRawSync,
  snappy: withChecksum,
  zstandard: COMPRESSORS.zstd,
};

function container(schema, row, codec = 'null') {
  const metadata = { 'avro.schema': JSON.stringify(schema), 'avro.codec': codec };
  const sync = Buffer.alloc(16, 9);
  const head = [Buffer.from('Obj\x01'), encode({ type: 'map', values: 'string' }, metadata), sync];
  return Buffer.concat([...head, Buffer.of(2), encode('bytes', BLOCK_CODECS[codec](row)), sync]);
}

const registered = async (format, versions, config?) =>
  mapping({ format, registry: await standInRegistry(versions), subject: 'rows' }, config);
const protoVersion = (schema) => ({ subject: 'rows', id: 1, schemaType: 'PROTOBUF', schema });
const containers = (config?) => mapping({ format: 'avro', framing: 'container' }, config);

/** For each format and framing: the mapping, a valid payload, and its headers. */
const FORMATS = {
  json: () => [mapping('json'), JSON_ROW],
  'framed json': () => [mapping({ format: 'json', framing: 'registry' }), framed(1, JSON_ROW)],
  ndjson: () => [mapping('ndjson'), Buffer.from(`${JSON_ROW}\n${JSON_ROW}`)],
  json_or_text: () => [mapping('json_or_text'), JSON_ROW],
  text: () => [mapping('text', { columns: WHOLE }), Buffer.from('žluť 🐎')],
  bytes: () => [mapping('bytes', { columns: { All: { type: 'string', from: 'value' } } }), Buffer.from('ž')],
  'raw avro': () => [withSchema(AVRO, { format: 'avro' }), AVRO_ROW],
  'single-object avro': () => [
    withSchema(AVRO, { format: 'avro', framing: 'single_object' }),
    Buffer.concat([
      Buffer.of(0xc3, 1),
      fingerprint(new SchemaParser().parse(JSON.stringify(AVRO))),
      AVRO_ROW,
    ]),
  ],
  'confluent avro': async () => [
    await registered('avro', [{ subject: 'rows', id: 1, schema: AVRO }]),
    framed(1, AVRO_ROW),
  ],
  'raw protobuf': () => [withSchema(PROTO, { format: 'protobuf' }), PROTO_ROW],
  'delimited protobuf': () => [
    withSchema(PROTO, { format: 'protobuf', framing: 'delimited' }),
    protobuf.Writer.create().bytes(PROTO_ROW).bytes(PROTO_ROW).finish(),
  ],
  'confluent protobuf': async () => [
    await registered('protobuf', [protoVersion(PROTO)]),
    framed(1, Buffer.of(0), PROTO_ROW),
  ],
};
for (const codec of Object.keys(BLOCK_CODECS)) {
  FORMATS[`an avro container with ${codec}`] = () => [containers(), container(AVRO, AVRO_ROW, codec)];
}
for (const [codec, compress] of Object.entries(COMPRESSORS)) {
  FORMATS[codec] = () => [mapping('json'), compress(JSON_ROW), { 'content-encoding': codec }];
}

/** Also makes sure that the damage was real. */
async function expectNoOtherFailure(arbitraries, outcomeOf, numRuns) {
  const gaveRows = new Set();
  const check = async (...values) => void gaveRows.add((await outcomeOf(...values)) === 'rows');
  await fc.assert(fc.asyncProperty(...arbitraries, check), { seed: 1, numRuns });
  expect(gaveRows).toContain(false);
}

it.each(Object.keys(FORMATS))('damaged %s gives rows or a dead letter', async (name) => {
  const [map, value, headers] = await FORMATS[name]();
  const cuts = fc.option(fc.nat(value.length), { nil: undefined, freq: 2 });
  const outcomeOf = (changes, cut) => map({ value: mutate(value, changes).subarray(0, cut), headers });
  expect(await map({ value, headers })).toBe('rows');
  await expectNoOtherFailure([mutations, cuts], outcomeOf, RUNS);
  expect(await map({ value, headers })).toBe('rows');
});

/** Replaces tokens of a schema's text, which mostly keeps its syntax and changes its meaning. */
function rewritten(text, tokens, changes) {
  const count = text.match(tokens).length;
  const replacements = new Map(changes.map(([place, token]) => [place % count, token]));
  let index = 0;
  return text.replace(tokens, (token) => replacements.get(index++) ?? token);
}
const replacing = (tokens) =>
  fc.array(fc.tuple(fc.nat(), fc.constantFrom(...tokens)), { minLength: 1, maxLength: 2 });

describe('a damaged schema gives rows or a dead letter', () => {
  const JSON_VALUES = /(?<=[:,[])("[^"]*"|\d+)(?!:)(?=[,\]}])/g;
  const ODD_VALUES = [
    ...[null, true, -1, 0, 0.5, 1e9, -1e9, 1e300, [], {}, [[]], '', '\ud800', '__proto__', 'constructor'],
    ...['null', 'int', 'long', 'float', 'double', 'bytes', 'string', 'Row', 'date', 'decimal', 'uuid'],
  ].map((value) => JSON.stringify(value));

  it('in an Avro container', async () => {
    const map = containers();
    const outcomeOf = (changes) =>
      map(container(JSON.parse(rewritten(JSON.stringify(AVRO), JSON_VALUES, changes)), AVRO_ROW));
    await expectNoOtherFailure([replacing(ODD_VALUES)], outcomeOf, RUNS);
  });

  it("as Avro's reader", async () => {
    const defaults = { ...avroRow(null), count: 1, price: 'a', at: 2, id: 'x'.repeat(16), big: '' };
    const fields = AVRO.fields.map((field) => ({ ...field, default: defaults[field.name] }));
    const versions = [{ subject: 'rows', id: 1, schema: record('Row', {}) }];
    const registry = await standInRegistry(versions);
    const outcomeOf = (changes) => {
      const schema = rewritten(JSON.stringify({ ...AVRO, fields }), JSON_VALUES, changes);
      versions[1] = { subject: 'rows', id: 2, schema };
      return mapping({ format: 'avro', registry, subject: 'rows' })(framed(1));
    };
    await expectNoOtherFailure([replacing(ODD_VALUES)], outcomeOf, RUNS / 3);
  });

  it('in Protobuf', async () => {
    const versions = [];
    const registry = await standInRegistry(versions);
    const words = 'double bytes string bool uint64 Row Side repeated map group 0 1 -1 999999999999 __proto__';
    const outcomeOf = (changes) => {
      versions[0] = protoVersion(rewritten(PROTO, /[\w.]+(?= \w+ =|;|,|>)/g, changes));
      return mapping({ format: 'protobuf', registry })(framed(1, Buffer.of(0), PROTO_ROW));
    };
    await expectNoOtherFailure([replacing(words.split(' '))], outcomeOf, RUNS / 3);
  });
});

describe('an extreme schema', () => {
  const chain = (length, link, last) =>
    Array.from({ length }, (_, index) => link(`T${index}`, index === 0 ? last : `T${index - 1}`));

  it('cannot make JSON text without end from a few bytes', async () => {
    const symbols = ['s'.repeat(2 ** 19)];
    const list = { type: 'array', items: { type: 'enum', name: 'Long', symbols } };
    const value = container(list, encode(list, Array(2000).fill(symbols[0])));
    expect(await containers({ columns: WHOLE })(value)).toContain('limits.decompressed_size');
  });

  it('may nest as deeply as the limit allows', async () => {
    const config = { columns: WHOLE, limits: { nesting: 1000 } };
    const schema = record('Row', { next: ['int', 'string', 'Row'] });
    const value = container(schema, Buffer.alloc(5000, 4));
    expect(await containers(config)(value)).toContain('limits.nesting');
    const map = withSchema('message Row { repeated Row next = 1; }', { format: 'protobuf' }, config);
    let bytes = Buffer.alloc(0);
    for (let depth = 0; depth < 1200; depth++)
      bytes = protobuf.Writer.create().uint32(10).bytes(bytes).finish();
    expect(await map(bytes)).toContain('limits.nesting');
    expect(await mapping('json', config)('['.repeat(5000))).toContain('limits.nesting');
  });

  it('is refused every time when a default holds itself', async () => {
    const reader = record('Row', { next: { field: { type: 'Row', default: {} } } });
    const map = await registered('avro', [
      { subject: 'rows', id: 1, schema: record('Row', {}) },
      { subject: 'rows', id: 2, schema: reader },
    ]);
    for (let round = 0; round < 2; round++) expect(await map(framed(1))).toContain('cannot be used');
  });

  it('is refused when its defaults multiply', async () => {
    const twice = (name, inner) => {
      const field = { field: { type: inner, default: {} } };
      return record(name, { left: field, right: field });
    };
    const types = chain(22, twice, 'null');
    const reader = record('Row', { types, tree: { field: { type: 'T21', default: {} } } });
    const map = await registered('avro', [
      { subject: 'rows', id: 1, schema: record('Row', {}) },
      { subject: 'rows', id: 2, schema: reader },
    ]);
    expect(await map(framed(1))).toContain('a default has more than');
  });

  it('may give a well-known name to another message', async () => {
    const schema =
      'syntax = "proto3"; package google.protobuf; message Timestamp { int64 seconds = 1; double nanos = 2; }';
    const map = await registered('protobuf', [protoVersion(schema)], { columns: WHOLE });
    const body = protobuf.Writer.create().uint32(8).int64(2e9).uint32(17).double(0.5).finish();
    expect(await map(framed(1, Buffer.of(0), body))).toBe('rows');
  });

  it('may refer to a subject that no address can hold', async () => {
    const references = [{ name: 'Part', subject: '\ud800', version: 1 }];
    const map = await registered('avro', [{ subject: 'rows', id: 1, schema: AVRO, references }]);
    expect(await map(framed(1, AVRO_ROW))).toContain('which the registry does not have');
  });
});
