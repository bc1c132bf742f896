import type { Type } from 'protobufjs';
import { BadMessage, describeError } from '../../core/errors.ts';
import type { Decoder, FormatContext } from '../../core/format.ts';
import type { Message, Span } from '../../core/message.ts';
import type { Frames, Projection } from '../../core/slots.ts';
import { Malformed } from '../binary/cursor.ts';
import { SchemaCache } from '../registry/cache.ts';
import type { RegistryClient, SchemaId } from '../registry/client.ts';
import { hasConfluentPrefix, IdReader, looksLikeJson } from '../registry/framing.ts';
import { parseWriter } from '../registry/schemas.ts';
import { Compiler } from './compile.ts';
import type { ReadBody } from './fields.ts';
import { nameOf, PROTOBUF, type ProtoFile } from './schema.ts';
import { WireCursor } from './wire.ts';

const JSON_ADVICE = '; it looks like JSON, so set format: json';
const FIRST_MESSAGE: readonly number[] = [0];

export function rawDecoder(type: Type, projection: Projection, { limits, role }: FormatContext): Decoder {
  const cursor = new WireCursor(limits);
  const read = new Compiler(limits).message(type, projection);
  return {
    decode(payload, records): void {
      try {
        cursor.startMessage();
        cursor.moveTo(payload.bytes, payload.start, payload.end);
        read(cursor, records.add());
      } catch (error) {
        if (!(error instanceof Malformed)) throw error;
        const framed = hasConfluentPrefix(payload) ? '; it starts with a schema id, so set registry' : '';
        const advice = looksLikeJson(payload) ? JSON_ADVICE : framed;
        throw new BadMessage(
          `the ${role} is not the Protobuf message ${nameOf(type)}, as ${error.reason}${advice}`,
        );
      }
    },
  };
}

export class RegistryDecoder implements Decoder {
  private readonly projection: Projection;
  private readonly context: FormatContext;
  private readonly cursor: WireCursor;
  private readonly ids: IdReader;
  private readonly files: SchemaCache<SchemaId, ProtoFile>;
  private readonly readers: WeakMap<Type, ReadBody> = new WeakMap();

  constructor(client: RegistryClient, projection: Projection, context: FormatContext) {
    this.projection = projection;
    this.context = context;
    this.cursor = new WireCursor(context.limits);
    this.ids = new IdReader('confluent', context.role);
    this.files = new SchemaCache(async (id) => parseWriter(PROTOBUF, await client.byId(id), id));
  }

  decode(payload: Span, records: Frames, message: Message): void {
    const { cursor, ids } = this;
    try {
      const file = this.files.get(ids.read(payload, message));
      cursor.startMessage();
      cursor.moveTo(ids.holder.bytes, ids.idEnd, ids.holder.end);
      const type = file.atIndexes(this.readIndexes());
      if (!type) throw new Malformed('its message indexes name no message of the schema');
      if (ids.inHeader) cursor.moveTo(payload.bytes, payload.start, payload.end);
      (this.readers.get(type) ?? this.compile(type))(cursor, records.add());
    } catch (error) {
      if (!(error instanceof Malformed)) throw error;
      const isFramed = ids.inHeader || hasConfluentPrefix(payload);
      const unframed = isFramed ? '' : '; for bare Protobuf, set schema_file in place of registry';
      const advice = looksLikeJson(payload) ? JSON_ADVICE : unframed;
      throw new BadMessage(`the Protobuf ${this.context.role} cannot be read, as ${error.reason}${advice}`);
    }
  }

  /** A count and that many indexes, all in zigzag form. A count of zero is short for the first message. */
  private readIndexes(): readonly number[] {
    const { cursor } = this;
    const count = cursor.length() / 2;
    if (count > cursor.limits.nesting || !Number.isInteger(count))
      throw cursor.malformed('it has no message indexes');
    const indexes = count === 0 ? FIRST_MESSAGE : Array.from({ length: count }, () => cursor.length() / 2);
    if (cursor.at > cursor.end) throw cursor.cutOff();
    return indexes;
  }

  private compile(type: Type): ReadBody {
    try {
      const read = new Compiler(this.context.limits).message(type, this.projection);
      this.readers.set(type, read);
      return read;
    } catch (error) {
      throw new BadMessage(`the Protobuf message ${nameOf(type)} cannot be used: ${describeError(error)}`);
    }
  }
}
