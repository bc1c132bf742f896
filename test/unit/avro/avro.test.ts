import { deflateRawSync } from 'node:zlib';
import * as zstd from '@bokuweb/zstd-wasm';
import { crc32 } from '@node-rs/crc32';
import { compressSync } from 'snappy';
import { describe, expect, it } from 'vitest';
import { Kind, Projection } from '../../../src/core/slots.ts';
import { fingerprint } from '../../../src/formats/avro/fingerprint.ts';
import { avroFormat } from '../../../src/formats/avro/index.ts';
import { SchemaParser } from '../../../src/formats/avro/parse.ts';
import { avroFiles, create, decoding, encode, framed, reading, record, spelt } from './harness.ts';

await zstd.init();

const hex = (text) => Buffer.from(text, 'hex');
const logical = (type, logicalType, extra) => ({ type, logicalType, ...extra });
const connect = (type, name, extra) => ({ type, 'connect.name': name, ...extra });
const printOf = (schema) => fingerprint(new SchemaParser().parse(JSON.stringify(schema)));
const single = (schema, value) => Buffer.concat([hex('c301'), printOf(schema), encode(schema, value)]);
const Reading = record('Reading', { id: 'long', name: 'string' });
const Tree = record('Tree', { next: ['null', 'Tree'] });
const VariableDecimal = record(
  'V',
  { scale: 'int', value: 'bytes' },
  { 'connect.name': 'io.debezium.data.VariableScaleDecimal' },
);

function container(schema, blocks, codec = 'null', pack = (bytes) => bytes) {
  const sync = Buffer.alloc(16, 7);
  const metadata = { 'avro.schema': Buffer.from(JSON.stringify(schema)), 'avro.codec': Buffer.from(codec) };
  const block = (rows) => [
    encode('int', rows.length),
    encode('bytes', pack(Buffer.concat(rows.map((row) => encode(schema, row))))),
    sync,
  ];
  return Buffer.concat([
    Buffer.from('Obj\x01'),
    encode({ type: 'map', values: 'bytes' }, metadata),
    sync,
    ...blocks.flatMap(block),
  ]);
}

it.each([
  ['long', 9007199254740993n, '9007199254740993', 'long'],
  ['float', 0.1, '0.1', 'float'],
  [logical('bytes', 'decimal', { scale: 2 }), hex('fb2e'), '-12.34', 'decimal'],
  [logical('fixed', 'decimal', { name: 'D', size: 2, scale: 1 }), hex('0100'), '25.6', 'decimal'],
  [logical('bytes', 'big-decimal'), hex('04fb2e06'), '-1.234', 'decimal'],
  [
    logical('fixed', 'uuid', { name: 'U', size: 16 }),
    hex('00112233445566778899aabbccddeeff'),
    '"00112233-4455-6677-8899-aabbccddeeff"',
    'string',
  ],
  [logical('int', 'date'), 19787, '"2024-03-05"', 'date'],
  [logical('long', 'time-micros'), 1_000_001, '"00:00:01.000001"', 'time'],
  [logical('long', 'timestamp-millis'), 1709640000125, '"2024-03-05T12:00:00.125Z"', 'instant'],
  [logical('long', 'timestamp-nanos'), 1709640000123456789n, '"2024-03-05T12:00:00.123456789Z"', 'instant'],
  [logical('long', 'local-timestamp-micros'), 1, '"1970-01-01T00:00:00.000001"', 'instant with zone'],
  [logical('string', 'date'), 'soon', '"soon"', 'string'],
  [connect('int', 'io.debezium.time.Date'), 19787, '"2024-03-05"', 'date'],
  [
    connect('bytes', 'org.apache.kafka.connect.data.Decimal', { 'connect.parameters': { scale: '2' } }),
    hex('fb2e'),
    '-12.34',
    'decimal',
  ],
  [['null', VariableDecimal], { scale: 3, value: hex('fb2e') }, '-1.234', 'decimal'],
  [['null', 'string', 'double'], 1.5, '1.5', 'union<string, double>'],
  [{ type: 'array', items: ['null', 'int'] }, [1, null], '[1,null]', 'int[]'],
  [{ type: 'map', values: 'string' }, { a: 'é' }, '{"a":"é"}', 'map<string, string>'],
  [{ type: 'array', items: Reading }, [{ id: 1, name: '' }], '[{"id":1,"name":""}]', 'json'],
  [Tree, { next: { next: null } }, '{"next":{"next":null}}', { next: 'json' }],
])('reads and describes %j', async (type, value, json, column) => {
  const schema = record('Row', { v: type });
  const format = avroFiles([schema]);
  expect(reading(format)(encode(schema, { v: value }))).toBe(`{"v":${json}}`);
  expect(spelt(await format.describe([]))).toEqual({ v: column });
});

it('accepts the names and defaults that Java producers register', () => {
  const schema = record(
    'Größe',
    { höhe: { field: { type: ['null', 'int'], default: 0 } } },
    { namespace: 'my-db.2024' },
  );
  expect(reading(avroFiles([schema]))(hex('0208'))).toBe('{"höhe":4}');
});

it('describes what explode would find', async () => {
  const [field] = await avroFiles([record('Row', { v: { type: 'map', values: Reading } })]).describe([]);
  expect(field.items.areNamed).toBe(true);
  expect(spelt(field.items.field.fields)).toEqual({ id: 'long', name: 'string' });
});

it('reads blocks that state their size', () => {
  expect(reading(avroFiles([{ type: 'array', items: 'int' }]))(hex('03040204020600'))).toBe('[1,2,3]');
});

describe('evolution', () => {
  const side = (symbols, extra) => ({ type: 'enum', name: 'Side', symbols, ...extra });
  const old = record('Order', { qty: 'int', note: 'bytes', gone: 'int', side: side(['BUY', 'HOLD']) });
  const current = record('Order', {
    quantity: { field: { type: ['null', 'long'], aliases: ['qty'] } },
    note: 'string',
    side: side(['BUY', 'OTHER'], { default: 'OTHER' }),
    day: { field: { type: logical('int', 'date'), default: 1 } },
    tags: { field: { type: { type: 'array', items: 'string' }, default: ['new'] } },
    most: { field: { type: 'long', default: 'MOST' } },
    owner: 'string',
  });
  const text = JSON.stringify(current).replace('"MOST"', '9223372036854775807');
  const format = avroFiles([old, text], { framing: 'single_object' });
  const bytes = single(old, { qty: 5, note: Buffer.from('hi'), gone: 9, side: 'HOLD' });

  it('applies aliases, promotions and defaults, and hides no field', () => {
    expect(reading(format)(bytes)).toBe(
      '{"quantity":5,"note":"hi","gone":9,"side":"OTHER","day":"1970-01-02","tags":["new"],"most":9223372036854775807}',
    );
  });

  it('serves a renamed field under both names', () => {
    const projection = new Projection();
    const slots = ['qty', 'quantity', 'owner'].map((name) => projection.child(name).slot);
    const [frame] = decoding(format, projection)(bytes);
    expect(slots.map((slot) => frame[slot])).toMatchObject([
      { number: 5 },
      { number: 5 },
      { kind: Kind.Absent },
    ]);
  });

  it('names an unknown fingerprint', () => {
    expect(reading(format)(single(Reading, { id: 1, name: '' }))).toContain(printOf(Reading).toString('hex'));
  });

  it("computes the fingerprint that Avro's Java library gives", () => {
    expect(printOf('null').readBigInt64LE()).toBe(7195948357588979594n);
  });
});

describe('containers', () => {
  const rows = [1, 2, 3].map((id) => ({ id, name: 'x'.repeat(50) }));
  const checksum = (bytes) => hex(crc32(bytes).toString(16).padStart(8, '0'));
  const open = (limits) => reading(create(avroFormat, { framing: 'container' }, { limits }));

  it.each([
    ['deflate', deflateRawSync],
    ['snappy', (bytes) => Buffer.concat([compressSync(bytes), checksum(bytes)])],
    ['zstandard', (bytes) => Buffer.from(zstd.compress(bytes))],
  ])('reads %s blocks up to the limit', (codec, pack) => {
    const bytes = container(Reading, [rows.slice(0, 2), rows.slice(2)], codec, pack);
    expect(open()(bytes)).toBe(rows.map((row) => JSON.stringify(row)).join('\n'));
    expect(open({ decompressedBytes: 150 })(bytes)).toContain('limits.decompressed_size');
  });

  it('refuses damage and unknown codecs', () => {
    const bytes = container(Reading, [rows]);
    expect(open()(bytes.subarray(0, -1))).toContain('ends too early');
    expect(open()(Buffer.concat([bytes.subarray(0, -1), hex('00')]))).toContain('sync marker');
    expect(open()(container(Reading, [rows], 'xz'))).toContain('codec "xz"');
    const wrongSum = (block) => Buffer.concat([compressSync(block), hex('00000000')]);
    expect(open()(container(Reading, [rows], 'snappy', wrongSum))).toContain('checksum');
  });
});

describe('the wrong framing', () => {
  const row = { id: 77, name: 'abc' };
  const payloads = {
    'framing: raw': encode(Reading, row),
    'framing: single_object': single(Reading, row),
    'framing: container': container(Reading, [[row]]),
    'framing: confluent': framed(7, encode(Reading, row)),
    'framing: apicurio': framed(0, hex('00000007'), encode(Reading, row)),
    'format: json': Buffer.from(JSON.stringify(row)),
  };

  it.each(['raw', 'single_object', 'container'])('under %s names the right one', (framing) => {
    const read = reading(avroFiles([Reading], { framing }));
    for (const [setting, bytes] of Object.entries(payloads)) {
      if (setting.endsWith(framing)) expect(read(bytes)).toBe(JSON.stringify(row));
      else expect(read(bytes)).toMatch(new RegExp(`^refused: .* set .*${setting}$`));
    }
  });
});

describe('limits', () => {
  const nulls = { type: 'array', items: 'null' };
  const billions = Buffer.concat([...Array(1000).fill(encode('int', 2 ** 31 - 1)), hex('00')]);

  it('skips countless items of no width, and refuses to list them', () => {
    const projection = new Projection();
    const { slot } = projection.child(2 ** 32);
    expect(decoding(avroFiles([nulls]), projection)(billions)[0][slot].kind).toBe(Kind.Null);
    expect(reading(avroFiles([nulls]))(billions)).toContain('limits.rows_per_message');
  });

  it('bounds records that double at each level', async () => {
    let schema = record('R0', { v: 'null' });
    for (let level = 1; level < 60; level++) schema = record(`R${level}`, { a: schema, b: `R${level - 1}` });
    await expect(avroFiles([schema]).describe([])).rejects.toThrow('unfolds to over');
    expect(decoding(avroFiles([schema]), new Projection())(hex(''))).toHaveLength(1);
    expect(reading(avroFiles([schema], {}, { limits: { rowsPerMessage: 100 } }))(hex(''))).toContain(
      'limits.rows_per_message',
    );
  });

  it('bounds nesting, also where it is skipped', () => {
    const deep = Buffer.alloc(100_000, 2);
    const refusal = expect.objectContaining({ reason: expect.stringContaining('limits.nesting') });
    expect(() => decoding(avroFiles([Tree]), new Projection())(deep)).toThrow(refusal);
    expect(reading(avroFiles([Tree]))(deep)).toContain('limits.nesting');
  });

  it('refuses a huge scale and text that is not UTF-8', () => {
    const huge = encode(VariableDecimal, { scale: 2e9, value: hex('01') });
    expect(reading(avroFiles([VariableDecimal]))(huge)).toContain('limits.number_length');
    expect(reading(avroFiles([Reading]))(hex('020c6162636465ff'))).toContain('not valid UTF-8');
  });
});

it('refuses settings that cannot work', async () => {
  expect(() => create(avroFormat, {})).toThrow('needs registry, schema_file or framing: container');
  expect(() => create(avroFormat, { registry: { url: 'http://localhost' }, framing: 'raw' })).toThrow(
    'takes no registry',
  );
  expect(() => avroFiles([record('R', { v: 'Missing' })])).toThrow(
    /schema_file is not an Avro schema: .*Missing/,
  );
  await expect(create(avroFormat, { framing: 'container' }).describe([])).rejects.toThrow(
    "list the pipeline's columns",
  );
});
