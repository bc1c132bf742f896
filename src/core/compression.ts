import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { constants, gunzip, gunzipSync, inflateRawSync, inflateSync, type ZlibOptions } from 'node:zlib';
import { inputProblem, loadLibrary, outOfMemory, require } from './library.ts';
import { noteGarbage } from './runtime.ts';

/** `deflate` has no wrapper, `snappy` is one raw block, and `lz4` is the frame format. */
export type Codec = 'gzip' | 'deflate' | 'zlib' | 'snappy' | 'lz4' | 'zstd';

export class DecompressionError extends Error {
  constructor(
    readonly problem: 'too large' | 'corrupt',
    message: string,
  ) {
    super(message);
  }
}

/** Each method gives undefined when the output would be longer than `maxBytes`. */
interface Expander {
  expand(bytes: Buffer, maxBytes: number): Buffer | undefined;
  /** For the codecs that gain by the thread pool. */
  expandInPool?(bytes: Buffer, maxBytes: number): Promise<Buffer> | undefined;
}

/** Each is called on first use. */
const LOADERS: Readonly<Record<Codec, () => Expander>> = {
  gzip: loadGzip,
  deflate: () => withZlib(inflateRawSync),
  zlib: () => withZlib(inflateSync),
  snappy: loadSnappy,
  lz4: loadLz4,
  zstd: () => loadLibrary('@bokuweb/zstd-wasm', loadZstd),
};
const loaded: Partial<Record<Codec, Expander>> = {};
const MOST_BYTES: number = 2 ** 30;

/** Gives a buffer that the caller owns. Only bad input throws a DecompressionError. */
export function decompress(codec: Codec, bytes: Buffer, maxBytes: number): Buffer {
  loaded[codec] ??= LOADERS[codec]();
  const limit = Math.min(maxBytes, MOST_BYTES);
  let output: Buffer | undefined;
  try {
    output = loaded[codec].expand(bytes, limit);
  } catch (error) {
    const problem = inputProblem(error, `expanding ${codec} data`);
    throw new DecompressionError('corrupt', `the ${codec} data is corrupt (${problem})`);
  }
  noteGarbage(output?.length ?? 0);
  if (output && output.length <= limit) return output;
  throw new DecompressionError('too large', `the ${codec} data expands to more than ${limit} bytes`);
}

/**
 * Expands on the thread pool, so `bytes` must stay as they are until it resolves. Gives undefined if the codec
 * cannot run there or anything goes wrong. `decompress` then does the work, or says what is wrong.
 */
export async function tryDecompress(
  codec: Codec,
  bytes: Buffer,
  maxBytes: number,
): Promise<Buffer | undefined> {
  try {
    loaded[codec] ??= LOADERS[codec]();
    const output = await loaded[codec].expandInPool?.(bytes, Math.min(maxBytes, MOST_BYTES));
    noteGarbage(output?.length ?? 0);
    return output;
  } catch {
    return undefined;
  }
}

function zlibOptions(_bytes: Buffer, maxBytes: number): ZlibOptions {
  return { maxOutputLength: Math.max(maxBytes, 1) };
}

function withZlib(inflate: typeof inflateSync, optionsFor: typeof zlibOptions = zlibOptions): Expander {
  return {
    expand(bytes, maxBytes): Buffer | undefined {
      try {
        return inflate(bytes, optionsFor(bytes, maxBytes));
      } catch (error) {
        if ((error as NodeJS.ErrnoException).code === 'ERR_BUFFER_TOO_LARGE') return undefined;
        throw error;
      }
    },
  };
}

const GZIP_LENGTH_BYTES = 4;
/** The stated length may be wrong, so no more than this many times the compressed size is allocated on its word. */
const GZIP_LIKELY_RATIO = 64;

/** The data ends with its expanded length. One chunk that holds it all saves a copy, and trips to the pool. */
function gzipOptions(bytes: Buffer, maxBytes: number): ZlibOptions {
  const stated = bytes.length < GZIP_LENGTH_BYTES ? 0 : bytes.readUInt32LE(bytes.length - GZIP_LENGTH_BYTES);
  const likely = Math.min(stated, maxBytes, bytes.length * GZIP_LIKELY_RATIO);
  return { ...zlibOptions(bytes, maxBytes), chunkSize: Math.max(likely + 1, constants.Z_DEFAULT_CHUNK) };
}

function loadGzip(): Expander {
  const gunzipInPool = promisify(gunzip);
  return {
    ...withZlib(gunzipSync, gzipOptions),
    expandInPool: (bytes, maxBytes) => gunzipInPool(bytes, gzipOptions(bytes, maxBytes)),
  };
}

function loadSnappy(): Expander {
  const snappy: typeof import('snappy') = loadLibrary('snappy');
  return {
    expand(bytes, maxBytes): Buffer | undefined {
      // A block starts with its expanded length, as a varint.
      let length = 0;
      for (let index = 0; index < 5; index++) {
        length += (bytes.readUInt8(index) & 0x7f) * 128 ** index;
        if (bytes[index] < 0x80) break;
      }
      return length > maxBytes ? undefined : (snappy.uncompressSync(bytes, { asBuffer: true }) as Buffer);
    },
  };
}

/** The library takes no limit and reads one frame, so frames are measured first. */
function loadLz4(): Expander {
  const lz4: typeof import('lz4-napi') = loadLibrary('lz4-napi');
  return {
    expand(bytes, maxBytes): Buffer | undefined {
      const pieces: Buffer[] = [];
      let room = maxBytes;
      do {
        const length = fittingLz4Frame(bytes, room);
        if (length === undefined) return undefined;
        const piece = lz4.decompressFrameSync(bytes.subarray(0, length));
        pieces.push(piece);
        room -= piece.length;
        bytes = bytes.subarray(length);
      } while (bytes.length > 0);
      return pieces.length === 1 ? pieces[0] : Buffer.concat(pieces);
    },
    expandInPool: (bytes, maxBytes) =>
      fittingLz4Frame(bytes, maxBytes) === bytes.length ? lz4.decompressFrame(bytes) : undefined,
  };
}

/** The length of the first frame, unless it expands to more than `room`. */
function fittingLz4Frame(bytes: Buffer, room: number): number | undefined {
  let frame = measureLz4Frame(bytes, () => lz4BlockLimit(bytes));
  if (frame.expanded > room) frame = measureLz4Frame(bytes, lz4BlockLength);
  return frame.expanded > room ? undefined : frame.length;
}

const LZ4_MAGIC = 0x184d2204;
const Lz4Flag = { DictionaryId: 0x01, Checksum: 0x04, ContentSize: 0x08, BlockChecksums: 0x10 } as const;
const LZ4_STORED_BLOCK = 0x8000_0000;

function lz4BlockLimit(frame: Buffer): number {
  return 256 * 4 ** ((frame[5] >> 4) & 7);
}

function measureLz4Frame(
  frame: Buffer,
  measureBlock: (block: Buffer) => number,
): { length: number; expanded: number } {
  if (frame.readUInt32LE(0) !== LZ4_MAGIC) throw new Error('it is not an LZ4 frame');
  const sizeIf = (flag: number, size: number): number => (frame[4] & flag ? size : 0);
  let at = 7 + sizeIf(Lz4Flag.ContentSize, 8) + sizeIf(Lz4Flag.DictionaryId, 4);
  let expanded = 0;
  for (let header = frame.readUInt32LE(at); header !== 0; header = frame.readUInt32LE(at)) {
    const size = header % LZ4_STORED_BLOCK;
    at += 4;
    expanded += header >= LZ4_STORED_BLOCK ? size : measureBlock(frame.subarray(at, at + size));
    at += size + sizeIf(Lz4Flag.BlockChecksums, 4);
  }
  return { length: at + 4 + sizeIf(Lz4Flag.Checksum, 4), expanded };
}

/** Adds up the block's literal and match lengths. */
function lz4BlockLength(block: Buffer): number {
  let at = 0;
  const extend = (length: number): number => {
    for (let more = length === 15; more; more = block[at++] === 255) length += block.readUInt8(at);
    return length;
  };
  let expanded = 0;
  while (at < block.length) {
    const token = block[at++];
    const literals = extend(token >> 4);
    at += literals + 2;
    expanded += literals + (at > block.length ? 0 : extend(token & 15) + 4);
  }
  return expanded;
}

/** The reference library, as Emscripten builds it. */
interface ZstdModule {
  readonly HEAPU8: Uint8Array;
  instantiateWasm(imports: object, receive: (instance: object) => void): void;
  init(): void;
  _malloc(size: number): number;
  _free(address: number): void;
  _ZSTD_createDCtx(): number;
  _ZSTD_decompress_usingDict(...contextOutputInputDictionary: number[]): number;
}
declare const WebAssembly: Record<'Module' | 'Instance', new (...parts: object[]) => object>;

const ZSTD_NO_MEMORY = -64;
const ZSTD_OUTPUT_TOO_SMALL = -70;

function loadZstd(name: string): Expander {
  // The package's own entry point starts asynchronously, so Emscripten's hook is used instead.
  const folder = dirname(require.resolve(name));
  const script = join(folder, 'zstd.js');
  // It can be started only once, so this copy is shared with no other user of the package.
  delete require.cache[script];
  const zstd: ZstdModule = require(script).Module;
  delete require.cache[script];
  const code = new WebAssembly.Module(readFileSync(join(folder, 'zstd.wasm')));
  zstd.instantiateWasm = (imports, receive): void => receive(new WebAssembly.Instance(code, imports));
  zstd.init();
  const context = zstd._ZSTD_createDCtx();
  const expand: Expander['expand'] = (bytes, maxBytes) => {
    // Pages that are never written take no memory.
    const input = zstd._malloc(bytes.length + maxBytes);
    if (input === 0) throw outOfMemory('expanding zstd data');
    const output = input + bytes.length;
    zstd.HEAPU8.set(bytes, input);
    const length = zstd._ZSTD_decompress_usingDict(context, output, maxBytes, input, bytes.length, 0, 0);
    const expanded = length < 0 ? undefined : Buffer.from(zstd.HEAPU8.subarray(output, output + length));
    zstd._free(input);
    if (expanded || length === ZSTD_OUTPUT_TOO_SMALL) return expanded;
    if (length === ZSTD_NO_MEMORY) throw outOfMemory('expanding zstd data');
    throw new Error(`zstd error ${-length}`);
  };
  return { expand };
}
