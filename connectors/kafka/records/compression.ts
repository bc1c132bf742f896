import { type Codec, DecompressionError, decompress, tryDecompress } from '../../../src/plugin.ts';

/** By the number in a batch's attributes. */
const CODECS: readonly (Codec | undefined)[] = [undefined, 'gzip', 'snappy', 'lz4', 'zstd'];
const XERIAL_MAGIC = 0x82534e41;
const XERIAL_HEADER_BYTES = 16;
const LENGTH_BYTES = 4;

export function expandRecords(compression: number, compressed: Buffer, maxBytes: number): Buffer {
  const codec = CODECS[compression];
  if (!codec) throw new DecompressionError('corrupt', `compression ${compression} is unknown`);
  const isXerial = compressed.length > XERIAL_HEADER_BYTES && compressed.readUInt32BE(0) === XERIAL_MAGIC;
  return codec === 'snappy' && isXerial
    ? expandXerial(compressed, maxBytes)
    : decompress(codec, compressed, maxBytes);
}

/** The same on the thread pool. Gives undefined for all that it cannot do, which is left to `expandRecords`. */
export async function tryExpandRecords(
  compression: number,
  compressed: Buffer,
  maxBytes: number,
): Promise<Buffer | undefined> {
  const codec = CODECS[compression];
  return codec && tryDecompress(codec, compressed, maxBytes);
}

/** Snappy is too quick to gain by another thread, and zstd's library cannot use one. */
export function suitsThreadPool(compression: number): boolean {
  return CODECS[compression] === 'gzip' || CODECS[compression] === 'lz4';
}

/** librdkafka writes one bare snappy block, but Java a header and then blocks, each after its length. */
function expandXerial(compressed: Buffer, maxBytes: number): Buffer {
  const parts: Buffer[] = [];
  let total = 0;
  for (let start = XERIAL_HEADER_BYTES + LENGTH_BYTES; start < compressed.length; ) {
    const end = start + compressed.readUInt32BE(start - LENGTH_BYTES);
    const part = decompress('snappy', compressed.subarray(start, end), maxBytes - total);
    parts.push(part);
    total += part.length;
    start = end + LENGTH_BYTES;
  }
  return parts.length === 1 ? parts[0] : Buffer.concat(parts, total);
}
