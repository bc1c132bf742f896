import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import avsc from 'avsc';
import { Frames } from '../../../src/core/cells.ts';
import { BadMessage, NotReady } from '../../../src/core/errors.ts';
import { DEFAULT_LIMITS } from '../../../src/core/limits.ts';
import { PlainMessage } from '../../../src/core/message.ts';
import { Kind, Projection } from '../../../src/core/slots.ts';
import { typeText } from '../../../src/core/types.ts';
import { avroFormat } from '../../../src/formats/avro/index.ts';
import { recordingLog } from '../../support/log.ts';
import { slotsOf } from '../../support/slots.ts';

export function create(formatType, options, { role = 'value', limits = {} } = {}) {
  const context = { role, limits: { ...DEFAULT_LIMITS, ...limits }, log: recordingLog() };
  return formatType.create(formatType.options.parse(options), context);
}

/** Gives `use` a function from a name to the path of that file. */
export function withFiles(files, use) {
  const folder = mkdtempSync(join(tmpdir(), 'schemas-'));
  try {
    for (const [name, content] of Object.entries(files)) {
      writeFileSync(join(folder, name), typeof content === 'string' ? content : JSON.stringify(content));
    }
    return use((name) => join(folder, name));
  } finally {
    rmSync(folder, { recursive: true });
  }
}

export function avroFiles(schemas, options = {}, context = {}) {
  return withFiles({ ...schemas }, (path) =>
    create(avroFormat, { schema_file: Object.keys(schemas).map(path), ...options }, context),
  );
}

export const record = (name, fields, extra = {}) => ({
  type: 'record',
  name,
  fields: Object.entries(fields).map(([field, type]) =>
    type.field ? { name: field, ...type.field } : { name: field, type },
  ),
  ...extra,
});

/** Writes longs from bigints, since avsc's own are not exact. */
const exactLong = () =>
  avsc.types.LongType.__with({
    fromBuffer: (bytes) => bytes.readBigInt64LE(),
    toBuffer: (value) => Buffer.from(BigInt64Array.of(BigInt(value)).buffer),
    fromJSON: BigInt,
    toJSON: Number,
    isValid: (value) => typeof value === 'bigint' || Number.isInteger(value),
    compare: (left, right) => Math.sign(Number(left - right)),
  });

export function oracle(schema, options = {}) {
  const typeHook = (each) => ((each.type ?? each) === 'long' ? exactLong() : undefined);
  return avsc.Type.forSchema(schema, { typeHook, ...options });
}

export const encode = (schema, value) => oracle(schema).toBuffer(value);

export function framed(id, ...body) {
  const prefix = Buffer.alloc(5);
  prefix.writeInt32BE(id, 1);
  return Buffer.concat([prefix, ...body]);
}

/** Decodes the bytes from the middle of a larger buffer, as they come from Kafka. */
export function decoding(format, projection) {
  const decoder = format.decoder(projection);
  const records = new Frames(projection);
  return (value, parts = {}) => {
    const bytes = Buffer.concat([Buffer.alloc(3, 2), value, Buffer.alloc(40, 2)]);
    const message = new PlainMessage({ position: 0, topic: 'orders', partition: 0, value, ...parts });
    records.cells.reset();
    records.reset();
    decoder.decode({ bytes, start: 3, end: 3 + value.length }, records, message);
    return Array.from({ length: records.count }, (_, index) =>
      slotsOf(records.cells, records.at(index), projection),
    );
  };
}

/** Gives a function from bytes to the records' JSON, a line each, or to the reason for refusing them. */
export function reading(format, projection = new Projection()) {
  const slot = projection.json();
  const decode = decoding(format, projection);
  return (value, parts) => {
    try {
      const frames = decode(value, parts);
      return frames.map((frame) => (frame[slot].kind === Kind.Text ? frame[slot].text() : 'null')).join('\n');
    } catch (error) {
      if (error instanceof BadMessage) return `refused: ${error.reason}`;
      throw error;
    }
  };
}

/** As `reading`, and waits for schemas as the pipeline does. */
export function waiting(format) {
  const read = reading(format);
  return async (value, parts) => {
    for (;;) {
      try {
        return read(value, parts);
      } catch (error) {
        if (!(error instanceof NotReady)) throw error;
        await error.ready;
      }
    }
  };
}

export function spelt(fields) {
  const spell = (field) =>
    field.fields ? spelt(field.fields) : typeText(field.type) + (field.needsZone ? ' with zone' : '');
  return Object.fromEntries(fields.map((field) => [field.name, spell(field)]));
}
