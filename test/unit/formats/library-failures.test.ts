// A fault of the machine or of the installation is never blamed on a message.
import Module from 'node:module';
import { gzipSync } from 'node:zlib';
import * as zstd from '@bokuweb/zstd-wasm';
import { compressFrameSync } from 'lz4-napi';
import { compressSync } from 'snappy';
import { afterEach, expect, it, vi } from 'vitest';
import { standInRegistry } from '../registry/stand-in.ts';

await zstd.init();
afterEach(() => vi.restoreAllMocks());

const TEXT = Buffer.from('text '.repeat(20_000));
const PACKED = {
  gzip: gzipSync(TEXT),
  snappy: compressSync(TEXT),
  lz4: Buffer.concat([compressFrameSync(TEXT), compressFrameSync(TEXT)]),
  zstd: Buffer.from(zstd.compress(TEXT)),
};

/** Modules that have loaded no library yet. */
async function fresh() {
  vi.resetModules();
  return {
    ...(await import('../../../src/core/compression.ts')),
    ...(await import('../../../src/formats/avro/index.ts')),
    ...(await import('../avro/harness.ts')),
  };
}

function breakLibrary(name) {
  const load = Module._load;
  vi.spyOn(Module, '_load').mockImplementation((request, ...rest) => {
    if (request.includes(name)) throw new Error('invalid ELF header');
    return load(request, ...rest);
  });
}

const fatal = (code, cause) =>
  expect.objectContaining({ code, retry: false, message: expect.stringMatching(cause) });

it.each(['snappy', 'lz4', 'zstd'])('stops when the library for %s cannot be loaded', async (codec) => {
  const { decompress } = await fresh();
  breakLibrary(codec);
  expect(() => decompress(codec, PACKED[codec], 2 ** 20)).toThrow(
    fatal('LIBRARY_UNAVAILABLE', `${codec}.*invalid ELF header`),
  );
});

it.each([
  ['gzip', 'concat'],
  ['lz4', 'concat'],
  ['zstd', 'from'],
])('stops when %s runs out of memory', async (codec, allocation) => {
  const { decompress } = await fresh();
  decompress(codec, PACKED[codec], 2 ** 20);
  vi.spyOn(Buffer, allocation).mockImplementationOnce(() => {
    throw new RangeError('Array buffer allocation failed');
  });
  expect(() => decompress(codec, PACKED[codec], 2 ** 20)).toThrow(fatal('OUT_OF_MEMORY', codec));
});

it("stops when zstd's own memory cannot grow", async () => {
  const { decompress } = await fresh();
  vi.spyOn(WebAssembly.Memory.prototype, 'grow').mockImplementation(() => {
    throw new RangeError('WebAssembly.Memory.grow(): Unable to grow instance memory');
  });
  expect(() => decompress('zstd', PACKED.zstd, 2 ** 26)).toThrow(fatal('OUT_OF_MEMORY', 'zstd'));
});

it.each(['avsc', 'crc32'])('stops when a container needs %s and it cannot be loaded', async (library) => {
  const { avroFormat, create, encode, reading } = await fresh();
  const sync = Buffer.alloc(16);
  const metadata = encode(
    { type: 'map', values: 'string' },
    { 'avro.schema': '"int"', 'avro.codec': 'snappy' },
  );
  const block = encode('bytes', Buffer.concat([compressSync(Buffer.of(2)), Buffer.alloc(4)]));
  const file = Buffer.concat([Buffer.from('Obj\x01'), metadata, sync, Buffer.of(2), block, sync]);
  breakLibrary(library);
  const read = reading(create(avroFormat, { framing: 'container' }));
  expect(() => read(file)).toThrow(fatal('LIBRARY_UNAVAILABLE', library));
});

it('stops when an Avro schema needs avsc and it cannot be loaded', async () => {
  const { avroFormat, create, framed, waiting, withFiles } = await fresh();
  const schema = '"int"';
  const registry = await standInRegistry([{ subject: 'orders-value', id: 1, schema }]);
  breakLibrary('avsc');
  const failure = fatal('LIBRARY_UNAVAILABLE', 'avsc');
  await expect(waiting(create(avroFormat, { registry }))(framed(1, Buffer.of(0)))).rejects.toEqual(failure);
  withFiles({ schema }, (path) =>
    expect(() => create(avroFormat, { schema_file: path('schema') })).toThrow(failure),
  );
});
