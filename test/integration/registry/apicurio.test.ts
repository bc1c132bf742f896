import { beforeAll, expect, it } from 'vitest';
import { avroFormat } from '../../../src/formats/avro/index.ts';
import { protobufFormat } from '../../../src/formats/protobuf/index.ts';
import type { Registry } from '../../services/registry.ts';
import { sharedRegistry } from '../../services/shared.ts';
import { uniqueName } from '../../support/names.ts';
import { create, encode, framed, record, spelt, waiting } from '../../unit/avro/harness.ts';

const Row = record('Row', { v: 'int' });
const row = encode(Row, { v: 4 });
let registry: Registry;
const avro = (options = {}) => create(avroFormat, { registry: { url: registry.url }, ...options });

beforeAll(async () => {
  registry = await sharedRegistry();
});

it('reads old messages with the newest schema, once one of its messages has come', async () => {
  const topic = uniqueName('orders');
  const format = avro();
  const read = waiting(format);
  const oldId = await registry.register(`${topic}-value`, Row);
  expect(await read(framed(oldId, row), { topic })).toBe('{"v":4}');
  const newer = record('Row', {
    value: { field: { type: 'long', aliases: ['v'] } },
    unit: { field: { type: 'string', default: 'kg' } },
  });
  const newId = await registry.register(`${topic}-value`, newer);
  expect(await read(framed(newId, encode(newer, { value: 5, unit: 'g' })), { topic })).toBe(
    '{"value":5,"unit":"g"}',
  );
  expect(await read(framed(oldId, row), { topic })).toBe('{"value":4,"unit":"kg"}');
  expect(spelt(await format.describe([topic]))).toEqual({ value: 'long', unit: 'string' });
});

it('resolves a reference at its stated version, under either kind of id', async () => {
  const [part, whole] = [uniqueName('part'), uniqueName('whole')];
  await registry.register(part, record('Part', { v: 'int' }));
  await registry.register(part, record('Part', { renamed: 'string' }));
  const references = [{ name: 'Part', subject: part, version: 1 }];
  const id = await registry.register(whole, record('Whole', { part: 'Part' }), { references });
  expect(await waiting(avro())(framed(id, row))).toBe('{"part":{"v":4}}');

  const meta = `${new URL(registry.url).origin}/apis/registry/v2/groups/default/artifacts/${whole}/meta`;
  const globalId = Buffer.alloc(8);
  globalId.writeUInt32BE((await (await fetch(meta)).json()).globalId, 4);
  const read = waiting(avro({ framing: 'apicurio' }));
  expect(await read(Buffer.concat([Buffer.of(0), globalId, row]))).toBe('{"part":{"v":4}}');
  expect(await read(row, { headers: new Map([['apicurio.value.globalId', globalId]]) })).toBe(
    '{"part":{"v":4}}',
  );
  expect(await read(framed(0, Buffer.of(0, 9, 9, 9), row))).toContain('no schema with id');
});

it('tells an unknown id or subject from a wrong address', async () => {
  expect(await waiting(avro())(framed(999_999, row))).toContain('no schema with id 999999');
  await expect(avro().describe(['nothing'])).rejects.toThrow('no subject nothing-value');
  for (const url of [new URL(registry.url).origin, `${registry.url}/wrong`]) {
    await expect(waiting(avro({ registry: { url } }))(framed(1, row))).rejects.toThrow('check registry.url');
  }
});

it('reads Protobuf with references and message indexes', async () => {
  const [part, topic] = [uniqueName('part'), uniqueName('orders')];
  const schemaType = 'PROTOBUF';
  await registry.register(part, 'syntax = "proto3"; package p; message Part { int32 v = 1; }', {
    schemaType,
  });
  const schema = `syntax = "proto3"; package p; import "part.proto";
    message First { Part part = 1; } message Second { message Inner { sint32 w = 1; } }`;
  const references = [{ name: 'part.proto', subject: part, version: 1 }];
  const id = await registry.register(`${topic}-value`, schema, { schemaType, references });
  const format = create(protobufFormat, { registry: { url: registry.url }, message: 'First' });
  const read = waiting(format);
  expect(await read(framed(id, Buffer.from('000a020804', 'hex')))).toBe('{"part":{"v":4}}');
  expect(await read(framed(id, Buffer.from('0402000803', 'hex')))).toBe('{"w":-2}');
  expect(await read(framed(id, Buffer.from('0208', 'hex')))).toContain('name no message');
  expect(spelt(await format.describe([topic]))).toEqual({ part: { v: 'int' } });
});

it('reads the schema "bytes" as Confluent writes it, with no length', async () => {
  const topic = uniqueName('blobs');
  const read = waiting(avro());
  const id = await registry.register(`${topic}-value`, '"bytes"');
  for (const body of [Buffer.of(2, 7), Buffer.from('hello'), Buffer.alloc(0)]) {
    expect(await read(framed(id, body), { topic })).toBe(`"${body.toString('base64')}"`);
  }
  const decimal = { type: 'bytes', logicalType: 'decimal', precision: 9, scale: 2 };
  const decimalId = await registry.register(uniqueName('prices'), decimal);
  expect(await read(framed(decimalId, Buffer.of(4, 210)))).toBe('12.34');
});

it('makes a dead letter of any id that a registry cannot have', async () => {
  for (const id of [0, -1, 2 ** 31 - 1]) {
    expect(await waiting(avro())(framed(id, row))).toContain('no schema with id');
  }
  for (const byte of [0x00, 0x7f, 0xff]) {
    const message = Buffer.concat([Buffer.of(0), Buffer.alloc(8, byte), row]);
    expect(await waiting(avro({ framing: 'apicurio' }))(message)).toContain('no schema with id');
  }
});
