// Finds the format and the envelope of sample messages, and reads them as plain values.

import { Frames } from '../../core/cells.ts';
import { BadMessage } from '../../core/errors.ts';
import type { Format } from '../../core/format.ts';
import { DEFAULT_LIMITS } from '../../core/limits.ts';
import { bytesOf, type Message, type Span } from '../../core/message.ts';
import { Kind, Projection, type Slot } from '../../core/slots.ts';
import { Numeral } from '../../core/types.ts';
import { plainValue } from '../../formats/values.ts';
import { Payloads } from '../../mapping/payload.ts';

export type Fields = ReadonlyMap<string, unknown>;

const DEEPEST = 8;

export function isFields(value: unknown): value is Fields {
  return value instanceof Map;
}

export function isNested(value: unknown): boolean {
  return isFields(value) || Array.isArray(value);
}

/** The records of each payload that the format can read. Objects are Maps, and fractions are Numerals. */
export function readRecords(
  format: Format,
  messages: readonly Message[],
  part: 'key' | 'value',
): unknown[][] {
  const root = new Projection();
  for (let projection = root, depth = 0; depth < DEEPEST; depth++) {
    projection = projection.repeat({ members: true });
    projection.name();
  }
  const decoder = format.decoder(root);
  const frames = new Frames(root);
  const payloads = new Payloads(DEFAULT_LIMITS);
  return messages.flatMap((message) => {
    const payload = message[part];
    if (!payload) return [];
    try {
      frames.cells.reset();
      frames.reset();
      decoder.decode(part === 'value' ? payloads.open(payload, message) : payload, frames, message);
      return [
        Array.from(
          { length: frames.count },
          (_, index) => plainValue(frames.cells, frames.at(index), root, sampleOf) ?? null,
        ),
      ];
    } catch (error) {
      if (error instanceof BadMessage) return [];
      throw error;
    }
  });
}

/** Tells whole numbers from fractions, and copies bytes, which the decoder reuses. */
function sampleOf(slot: Slot): unknown {
  if (slot.kind === Kind.Integer) return BigInt(slot.number);
  if (slot.kind === Kind.Double) return new Numeral(String(slot.number));
  if (slot.kind === Kind.Bytes) return Buffer.from(bytesOf(slot));
  if (slot.kind !== Kind.Digits) return undefined;
  return /^-?\d+$/.test(slot.text()) ? BigInt(slot.text()) : new Numeral(slot.text());
}

export function hasRegistryFrame(payload: Span): boolean {
  return payload.end - payload.start >= 5 && payload.bytes[payload.start] === 0;
}

export interface Unwrapped {
  readonly envelope?: 'debezium' | 'connect' | 'cloudevents';
  readonly records: readonly unknown[];
  /** The field list of a Connect schema that describes the records. */
  readonly schema?: unknown;
}

export function member(value: unknown, name: string): unknown {
  return isFields(value) ? value.get(name) : undefined;
}

function hasAll(value: unknown, ...names: string[]): boolean {
  return isFields(value) && names.every((name) => value.has(name));
}

/** A field's entry in the field list of a Connect schema. */
export function schemaOf(fields: unknown, name: string): unknown {
  return Array.isArray(fields) ? fields.find((field) => member(field, 'field') === name) : undefined;
}

export function unwrap(records: readonly unknown[]): Unwrapped {
  const wrapper = records.find((record) => hasAll(record, 'schema', 'payload'));
  const schema = member(member(wrapper, 'schema'), 'fields');
  const payloads = records.map((record) =>
    hasAll(record, 'schema', 'payload') ? member(record, 'payload') : record,
  );
  if (payloads.some((payload) => hasAll(payload, 'op', 'before', 'after'))) {
    const rows = payloads.map((payload) => member(payload, 'after') ?? member(payload, 'before'));
    return { envelope: 'debezium', records: rows, schema: member(schemaOf(schema, 'after'), 'fields') };
  }
  if (wrapper) return { envelope: 'connect', records: payloads, schema };
  if (!records.some((record) => hasAll(record, 'specversion', 'data'))) return { records };
  return { envelope: 'cloudevents', records: records.map((record) => member(record, 'data') ?? record) };
}
