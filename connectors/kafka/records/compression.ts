import { type Codec, DecompressionError, decompress, tryDecompress } from '../../../src/plugin.ts';

/** By the number in a batch's attributes. */
const CODECS: readonly (Codec | undefined)[] = [undefined, 'gzip', 'snappy', 'lz4', 'zstd'];
const XERIAL_MAGIC = 0x82534e41;
const XERIAL_HEADER_BYTES = 16;
const LENGTH_BYTES = 4;

export function expandRecords(compression: number, compressed: Buffer, maxBytes: number): Buffer {
  const codec = CODECS[compression];
  if (!codec) throw new DecompressionError('corrupt', `compression ${compression} is unknown`);
  let room = maxBytes;
  return join(
    Array.from(blocksOf(codec, compressed), (block) => {
      const part = decompress(codec, block, room);
      room -= part.length;
      return part;
    }),
  );
}

/**
 * The same on the thread pool, where no block may grow more than `maxRatio` times.
 * Gives undefined for all that it cannot do, and leaves that to `expandRecords`.
 */
export async function tryExpandRecords(
  compression: number,
  compressed: Buffer,
  maxBytes: number,
  maxRatio: number,
): Promise<Buffer | undefined> {
  const codec = CODECS[compression];
  if (!codec) return undefined;
  const parts = await Promise.all(
    Array.from(blocksOf(codec, compressed), (block) =>
      tryDecompress(codec, block, Math.min(maxBytes, block.length * maxRatio)),
    ),
  );
  if (!parts.every((part) => part !== undefined)) return undefined;
  return parts.reduce((total, { length }) => total + length, 0) <= maxBytes ? join(parts) : undefined;
}

/** librdkafka writes one bare snappy block, but Java a header and then blocks, each after its length. */
function* blocksOf(codec: Codec, compressed: Buffer): Generator<Buffer> {
  const isXerial = compressed.length > XERIAL_HEADER_BYTES && compressed.readUInt32BE(0) === XERIAL_MAGIC;
  if (codec !== 'snappy' || !isXerial) {
    yield compressed;
    return;
  }
  for (let start = XERIAL_HEADER_BYTES + LENGTH_BYTES; start < compressed.length; ) {
    const end = start + compressed.readUInt32BE(start - LENGTH_BYTES);
    yield compressed.subarray(start, end);
    start = end + LENGTH_BYTES;
  }
}

function join(parts: Buffer[]): Buffer {
  return parts.length === 1 ? parts[0] : Buffer.concat(parts);
}
