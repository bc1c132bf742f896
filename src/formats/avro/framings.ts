// The framings whose schemas come from files, and advice for a message that has another framing.
import { BadMessage } from '../../core/errors.ts';
import type { Decoder, FormatContext } from '../../core/format.ts';
import type { Message, Span } from '../../core/message.ts';
import { Malformed } from '../binary/cursor.ts';
import { hasConfluentPrefix, idHeader, looksLikeJson } from '../registry/framing.ts';
import { isContainer } from './container.ts';
import { fingerprint } from './fingerprint.ts';
import type { Framing } from './options.ts';
import type { AvroReader } from './records.ts';
import type { AvroType } from './types.ts';

const MARKER_BYTES = 2;
const SINGLE_OBJECT_PREFIX = 10;

export function rawDecoder(reader: AvroReader, schema: AvroType): Decoder {
  const program = reader.program(schema);
  return { decode: ({ bytes, start, end }, records) => reader.read(program, 1, bytes, start, end, records) };
}

function isSingleObject({ bytes, start, end }: Span): boolean {
  return end - start >= SINGLE_OBJECT_PREFIX && bytes[start] === 0xc3 && bytes[start + 1] === 0x01;
}

/** Any of the schemas may have written a message, and the last is the reader's. */
export function singleObjectDecoder(reader: AvroReader, schemas: readonly AvroType[]): Decoder {
  const writers = schemas.toReversed().map((writer) => {
    const print = fingerprint(writer);
    return {
      low: print.readInt32LE(0),
      high: print.readInt32LE(4),
      program: reader.program(writer, schemas.at(-1)),
    };
  });
  return {
    decode(payload, records): void {
      if (!isSingleObject(payload))
        throw new Malformed('it does not start with the bytes C3 01 and a fingerprint');
      const { bytes, start, end } = payload;
      const body = start + SINGLE_OBJECT_PREFIX;
      const low = bytes.readInt32LE(start + MARKER_BYTES);
      const high = bytes.readInt32LE(start + MARKER_BYTES + 4);
      const writer = writers.find((each) => each.low === low && each.high === high);
      if (!writer) {
        const print = bytes.toString('hex', start + MARKER_BYTES, body);
        throw new BadMessage(
          `no schema has the Avro fingerprint ${print}; add the writer's schema to schema_file`,
        );
      }
      reader.read(writer.program, 1, bytes, body, end, records);
    },
  };
}

const SETTINGS: Readonly<Record<Framing, string>> = {
  confluent: 'registry, with framing: confluent',
  apicurio: 'registry, with framing: apicurio',
  raw: 'schema_file, with framing: raw',
  single_object: 'schema_file, with framing: single_object',
  container: 'framing: container',
};

export function explain(
  problem: Malformed,
  framing: Framing,
  role: FormatContext['role'],
  payload: Span,
  message: Message,
): BadMessage {
  const reason = `the ${role} is not Avro with framing: ${framing}, as ${problem.reason}`;
  if (looksLikeJson(payload)) return new BadMessage(`${reason}; it looks like JSON, so set format: json`);
  const apparent = apparentFraming(payload, message, role);
  if (apparent === framing) return new BadMessage(`the Avro ${role} cannot be read, as ${problem.reason}`);
  return new BadMessage(`${reason}; it looks like ${apparent} Avro, so set ${SETTINGS[apparent]}`);
}

function apparentFraming(payload: Span, message: Message, role: FormatContext['role']): Framing {
  if (message.header(idHeader('apicurio', role))) return 'apicurio';
  if (message.header(idHeader('confluent', role))) return 'confluent';
  if (isContainer(payload)) return 'container';
  if (isSingleObject(payload)) return 'single_object';
  if (!hasConfluentPrefix(payload)) return 'raw';
  // The upper half of an 8-byte id.
  return payload.bytes.readInt32BE(payload.start + 1) === 0 ? 'apicurio' : 'confluent';
}
