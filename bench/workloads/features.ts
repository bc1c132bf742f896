/** Binary formats, envelopes, and mappings that do more than copy fields. */
import avro from 'avsc';
import protobuf from 'protobufjs';
import { below, type Field, flag, IDENTITY, makeRow, optional, records, TRADE, words } from './fields.ts';
import type { Row, Workload } from './workload.ts';

/** Confluent's framing: a zero, the schema's id, and for Protobuf the index of the message type. */
function framed(schemaId: number, body: Uint8Array, prefixLength: number): Buffer {
  const message = Buffer.allocUnsafe(prefixLength + body.length).fill(0, 0, prefixLength);
  message.writeInt32BE(schemaId, 1);
  message.set(body, prefixLength);
  return message;
}

export function avroRecords(fields: Field[], typeOf: (field: Field) => unknown): Workload {
  const schema = {
    type: 'record',
    name: 'Trade',
    fields: fields.map((field) => ({ name: field.name, type: typeOf(field) })),
  };
  const type = avro.Type.forSchema(schema as avro.Schema);
  return {
    ...records(fields, (row, _, schemaId) => framed(schemaId, type.toBuffer(row), 5)),
    schema: { format: 'avro', text: JSON.stringify(schema) },
  };
}

export const avroTrades = avroRecords(TRADE, ({ type }) => type);

export const avroNullable = avroRecords(
  TRADE.map((field) => optional(field, 0.2)),
  ({ type }) => ['null', type],
);

const PROTO_TYPES = { string: 'string', long: 'int64', int: 'int32', double: 'double', boolean: 'bool' };
const protoFields = TRADE.map(({ name, type }, index) => `  ${PROTO_TYPES[type]} ${name} = ${index + 1};\n`);
const protoText = `syntax = "proto3";\nmessage Trade {\n${protoFields.join('')}}\n`;
const protoType = protobuf.parse(protoText, { keepCase: true }).root.lookupType('Trade');

export const protobufTrades: Workload = {
  ...records(TRADE, (row, _, schemaId) => framed(schemaId, protoType.encode(row).finish(), 6)),
  schema: { format: 'protobuf', text: protoText },
};

function changeEvent(row: Row): string {
  const source = {
    version: '3.0.0.Final',
    connector: 'postgresql',
    db: 'shop',
    table: 'trades',
    lsn: row.Seq,
  };
  return JSON.stringify({ before: null, after: row, source, op: 'u', ts_ms: 1_700_000_000_000 });
}

export const debezium: Workload = {
  ...records(TRADE, changeEvent),
  pipeline: { value: { envelope: 'debezium' } },
  peer: { within: 'after' },
};

/** Each message holds this many rows in an array. */
export function readings(rowsPerMessage: number): Workload {
  const fields = TRADE.slice(IDENTITY.length);
  return {
    columns: [...IDENTITY, ...fields.map((field) => ({ ...field, path: ['fills', '[]', field.name] }))],
    pipeline: { explode: 'value.fills' },
    peer: { finish: 'ungroup()' },
    start: (random) => (Seq, Id) => {
      const fills = Array.from({ length: rowsPerMessage }, () => makeRow(fields, random, Seq, Id));
      return { value: JSON.stringify({ Id, Seq, fills }), rows: fills.map((fill) => ({ Id, Seq, ...fill })) };
    },
  };
}

/** Each message has about a third of the fields, and the others keep their values. */
export const partialUpdates: Workload = {
  columns: TRADE,
  table: { update: 'merge' },
  start(random) {
    const latest = new Map<string, Row>();
    return (seq, id) => {
      const present = TRADE.filter((field) => IDENTITY.includes(field) || random() < 1 / 3);
      const update = makeRow(present, random, seq, id);
      latest.set(id, Object.assign(latest.get(id) ?? {}, update));
      return { value: JSON.stringify(update), rows: [latest.get(id)] };
    };
  },
};

const CANCELLABLE = [...TRADE.slice(0, -1), flag('Cancelled')];

export const halfDeletes: Workload = {
  columns: CANCELLABLE,
  pipeline: { delete_when: { 'value.Cancelled': true } },
  peer: { finish: 'where("!Cancelled")' },
  start: (random) => (seq, id) => {
    const row = makeRow(CANCELLABLE, random, seq, id);
    return { value: JSON.stringify(row), rows: [row], deletes: row.Cancelled === true };
  },
};

export const millionKeys: Workload = { ...records(TRADE), keys: 1_000_000 };

const COUNTERS = words('counter', 8);
const counters: Field = {
  name: 'Counters',
  type: 'map<string, int>',
  make: (random) =>
    Object.fromEntries(COUNTERS.filter(() => random() < 0.5).map((name) => [name, below(random, 1000)])),
};
export const maps = records([...TRADE.slice(0, -1), counters]);

/** One message in ten has text where a number belongs. */
export const tenthBad: Workload = {
  columns: TRADE,
  start: (random) => (seq, id) => {
    const row = makeRow(TRADE, random, seq, id);
    if (random() < 0.1) return { value: JSON.stringify({ ...row, Price: 'unavailable' }), rows: [] };
    return { value: JSON.stringify(row), rows: [row] };
  },
};
