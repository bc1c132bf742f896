import { type Codec, DecompressionError, decompress } from '../core/compression.ts';
import { BadMessage } from '../core/errors.ts';
import type { Limits } from '../core/limits.ts';
import {
  bytesOf,
  lengthOf,
  type Message,
  OMITTED_PAYLOAD_HEADER,
  type Span,
  spanOf,
} from '../core/message.ts';

const CODECS: ReadonlyMap<string, Codec> = new Map([
  ['gzip', 'gzip'],
  ['x-gzip', 'gzip'],
  ['deflate', 'deflate'],
  ['zlib', 'zlib'],
  ['snappy', 'snappy'],
  ['lz4', 'lz4'],
  ['zstd', 'zstd'],
]);
const OTHER_COMPRESSIONS: ReadonlySet<string> = new Set(['br', 'bzip2', 'compress', 'lzma', 'xz', 'zip']);

/** Checks a value's size, and undoes the compression that its `content-encoding` header names. */
export class Payloads {
  private lastEncoding: Buffer = Buffer.alloc(0);
  private lastCodec: Codec | undefined = undefined;

  constructor(private readonly limits: Limits) {}

  open(value: Span, message: Message): Span {
    checkSize(message, this.limits);
    const encoding = message.header('content-encoding') ?? message.header('Content-Encoding');
    return encoding === undefined ? value : this.expand(value, encoding);
  }

  private expand(value: Span, encoding: Span): Span {
    if (this.lastEncoding.compare(encoding.bytes, encoding.start, encoding.end) !== 0) {
      this.lastCodec = codecOf(bytesOf(encoding).toString());
      this.lastEncoding = Buffer.from(bytesOf(encoding));
    }
    if (this.lastCodec === undefined) return value;
    const bytes = bytesOf(value);
    // HTTP's "deflate" has a zlib header, which many producers leave out.
    const codec = this.lastCodec === 'deflate' && hasZlibHeader(bytes) ? 'zlib' : this.lastCodec;
    try {
      return spanOf(decompress(codec, bytes, this.limits.decompressedBytes));
    } catch (error) {
      if (!(error instanceof DecompressionError)) throw error;
      const setting =
        error.problem === 'too large' ? 'limits.decompressed_size' : 'see its content-encoding header';
      throw new BadMessage(`${error.message} (${setting})`);
    }
  }
}

/** Before anything is decoded. */
export function checkSize(message: Message, { messageBytes }: Limits): void {
  const size = lengthOf(message.key) + lengthOf(message.value);
  const omitted = size === 0 ? message.header(OMITTED_PAYLOAD_HEADER) : undefined;
  if (omitted) throw new BadMessage(bytesOf(omitted).toString());
  if (size > messageBytes)
    throw new BadMessage(`the message has ${size} bytes, more than ${messageBytes} (limits.message_size)`);
}

/** The header often holds a charset, alone or as in Spring's `gzip:UTF-8`. */
function codecOf(encoding: string): Codec | undefined {
  const words = encoding.toLowerCase().split(/[\s,:;]+/);
  const compressions = words.filter((word) => CODECS.has(word) || OTHER_COMPRESSIONS.has(word));
  if (compressions.length === 0) return undefined;
  const codec = compressions.length === 1 ? CODECS.get(compressions[0]) : undefined;
  if (codec) return codec;
  const known = [...new Set(CODECS.values())].join(', ');
  throw new BadMessage(
    `the content-encoding is ${compressions.slice(0, 5).join(', ')}; it must be one of ${known}`,
  );
}

function hasZlibHeader(bytes: Buffer): boolean {
  return bytes.length >= 2 && (bytes[0] & 0x0f) === 8 && bytes.readUInt16BE(0) % 31 === 0;
}
