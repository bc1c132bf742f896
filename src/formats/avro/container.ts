// A message that is a whole Avro file: a header with the schema, then blocks of records.

import { Cells, type Frames } from '../../core/cells.ts';
import { DecompressionError, decompress } from '../../core/compression.ts';
import { BadMessage } from '../../core/errors.ts';
import type { Decoder } from '../../core/format.ts';
import { inputProblem, loadLibrary } from '../../core/library.ts';
import type { Span } from '../../core/message.ts';
import { Kind, Projection } from '../../core/slots.ts';
import { ByteCursor, Malformed } from '../binary/cursor.ts';
import { remember } from '../registry/cache.ts';
import { AvroCompiler } from './compile.ts';
import { SchemaParser } from './parse.ts';
import { readCount } from './primitives.ts';
import type { AvroReader, Program } from './records.ts';
import { run } from './steps.ts';
import type { AvroType } from './types.ts';

const MAGIC = 0x4f626a01;
const SYNC_BYTES = 16;
const CHECKSUM_BYTES = 4;
const LARGEST_SCHEMA: number = 2 ** 20;
const SCHEMAS_KEPT = 32;
const CODECS = ['null', 'deflate', 'snappy', 'zstandard'];

const METADATA: Projection = new Projection();
const SCHEMA_SLOT: number = METADATA.child('avro.schema').slot;
const CODEC_SLOT: number = METADATA.child('avro.codec').slot;

export function isContainer({ bytes, start, end }: Span): boolean {
  return end - start >= 4 && bytes.readUInt32BE(start) === MAGIC;
}

export class ContainerDecoder implements Decoder {
  private readonly file: ByteCursor;
  private readonly metadata: Cells = new Cells();
  private readonly readMetadata: Program;
  private readonly programs: Map<string, Program> = new Map();
  private checksums: typeof import('@node-rs/crc32') | undefined = undefined;

  constructor(
    private readonly records: AvroReader,
    private readonly reader: AvroType | undefined,
  ) {
    const { limits } = records.cursor;
    this.file = new ByteCursor(limits);
    this.readMetadata = new AvroCompiler(limits).program(
      { kind: 'map', values: { kind: 'bytes' } },
      METADATA,
    );
  }

  decode(payload: Span, records: Frames): void {
    const { file } = this;
    const { bytes } = payload;
    const { program, codec } = this.readHeader(payload);
    const sync = file.take(SYNC_BYTES);
    let room = file.limits.decompressedBytes;
    while (file.at < file.end) {
      const count = readCount(file);
      const start = file.take(readCount(file));
      const end = file.take(SYNC_BYTES);
      if (bytes.compare(bytes, sync, sync + SYNC_BYTES, end, end + SYNC_BYTES) !== 0) {
        throw new Malformed("a block does not end with the file's sync marker");
      }
      if (codec === 'null') {
        this.records.read(program, count, bytes, start, end, records);
      } else if (count > 0) {
        const block = this.expand(codec, bytes.subarray(start, end), room);
        room -= block.length;
        records.cells.heldBytes += block.length;
        this.records.read(program, count, block, 0, block.length, records);
      }
    }
  }

  private readHeader(payload: Span): { program: Program; codec: string } {
    if (!isContainer(payload)) throw new Malformed('it does not start with "Obj"');
    const { metadata } = this;
    metadata.reset();
    this.file.startMessage(metadata);
    this.file.moveTo(payload.bytes, payload.start + 4, payload.end);
    const frame = metadata.addFrame(METADATA);
    run(this.readMetadata, this.file, frame);
    const named = metadata.load(frame + CODEC_SLOT);
    const codec = named.kind === Kind.Absent ? 'null' : named.text();
    if (!CODECS.includes(codec)) {
      const name = JSON.stringify(codec.slice(0, 40));
      throw new BadMessage(
        `the Avro container uses the codec ${name}; the bridge reads ${CODECS.join(', ')}`,
      );
    }
    const schema = metadata.load(frame + SCHEMA_SLOT);
    if (schema.kind === Kind.Absent) throw new Malformed('its header holds no schema');
    if (schema.end - schema.start > LARGEST_SCHEMA) {
      throw new BadMessage('the schema in the Avro container is larger than 1 MiB');
    }
    return { program: this.programFor(schema.text()), codec };
  }

  private programFor(schema: string): Program {
    const known = this.programs.get(schema);
    if (known) return known;
    let writer: AvroType;
    try {
      writer = new SchemaParser().parse(schema);
    } catch (error) {
      const problem = inputProblem(error, 'parsing a schema').slice(0, 200);
      throw new BadMessage(`the schema in the Avro container is not valid: ${problem}`);
    }
    const program = this.records.program(writer, this.reader);
    remember(this.programs, schema, program, SCHEMAS_KEPT);
    return program;
  }

  private expand(codec: string, block: Buffer, room: number): Buffer {
    try {
      if (codec === 'zstandard') return decompress('zstd', block, room);
      // A copy, since a small result is a view of a far larger buffer, which the cells would keep alive.
      if (codec === 'deflate') return Buffer.from(decompress('deflate', block, room));
      const expanded = decompress('snappy', block.subarray(0, -CHECKSUM_BYTES), room);
      this.checksums ??= loadLibrary('@node-rs/crc32');
      if (this.checksums?.crc32(expanded) === block.readUInt32BE(block.length - CHECKSUM_BYTES))
        return expanded;
      throw new Malformed('a block fails its checksum');
    } catch (error) {
      if (!(error instanceof DecompressionError)) throw error;
      if (error.problem === 'corrupt') throw new Malformed(error.message);
      const limit = this.file.limits.decompressedBytes;
      throw new BadMessage(
        `the Avro container expands to more than ${limit} bytes (limits.decompressed_size)`,
      );
    }
  }
}
