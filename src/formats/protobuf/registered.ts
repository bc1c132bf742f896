// Messages that name their schema by its id in a registry.
import type { Type } from 'protobufjs';
import type { Frames } from '../../core/cells.ts';
import { BadMessage } from '../../core/errors.ts';
import type { Decoder, FormatContext } from '../../core/format.ts';
import { inputProblem } from '../../core/library.ts';
import type { Message, Span } from '../../core/message.ts';
import type { Projection } from '../../core/slots.ts';
import { Malformed } from '../binary/cursor.ts';
import { explainEngineLimit } from '../limits.ts';
import type { RegistryClient } from '../registry/client.ts';
import { hasConfluentPrefix, IdReader, looksLikeJson } from '../registry/framing.ts';
import { parseRegistered, WriterSchemas } from '../registry/schemas.ts';
import { ProtobufCompiler } from './compile.ts';
import type { ReadBody } from './fields.ts';
import { JSON_ADVICE } from './framings.ts';
import { nameOf, PROTOBUF, type ProtoFile } from './schema.ts';
import { WireCursor } from './wire.ts';

const FIRST_MESSAGE: readonly number[] = [0];

export class ProtobufRegistryDecoder implements Decoder {
  private readonly cursor: WireCursor;
  private readonly ids: IdReader;
  private readonly files: WriterSchemas<ProtoFile>;
  private readonly readers: WeakMap<Type, ReadBody> = new WeakMap();

  constructor(
    client: RegistryClient,
    configuredSubject: string | undefined,
    private readonly projection: Projection,
    private readonly context: FormatContext,
  ) {
    this.cursor = new WireCursor(context.limits);
    this.ids = new IdReader('confluent', context.role);
    this.files = new WriterSchemas(configuredSubject, context.role, async (id, subject) => {
      const schema = await client.byId(id, subject);
      return schema && parseRegistered(PROTOBUF, schema, `the schema with id ${id}`);
    });
  }

  decode(payload: Span, records: Frames, message: Message): void {
    const { cursor, ids } = this;
    try {
      const file = this.files.get(ids.read(payload, message), message);
      cursor.startMessage(records.cells);
      cursor.moveTo(ids.holder.bytes, ids.idEnd, ids.holder.end);
      const type = file.atIndexes(this.readIndexes());
      if (!type) throw new Malformed('its message indexes name no message of the schema');
      if (ids.inHeader) cursor.moveTo(payload.bytes, payload.start, payload.end);
      (this.readers.get(type) ?? this.compile(type))(cursor, records.add());
    } catch (error) {
      if (!(error instanceof Malformed)) throw explainEngineLimit(error);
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
      const read = new ProtobufCompiler(this.context.limits).message(type, this.projection);
      this.readers.set(type, read);
      return read;
    } catch (error) {
      throw new BadMessage(
        `the Protobuf message ${nameOf(type)} cannot be used: ${inputProblem(error, 'compiling a schema')}`,
      );
    }
  }
}
