import { deflateRawSync, deflateSync, gzipSync } from 'node:zlib';
import * as zstd from '@bokuweb/zstd-wasm';
import { compressFrameSync } from 'lz4-napi';
import { compressSync } from 'snappy';
import { describe, expect, it } from 'vitest';
import { decompress } from '../../../src/core/compression.ts';

await zstd.init();

const compressors = {
  gzip: gzipSync,
  deflate: deflateRawSync,
  zlib: deflateSync,
  snappy: compressSync,
  lz4: (input) => compressFrameSync(input, { contentChecksum: true, blockChecksums: true }),
  zstd: (input) => Buffer.from(zstd.compress(input)),
};
const text = Buffer.from(Array.from({ length: 40_000 }, (_, index) => `row ${index * index},`).join(''));

describe.each(Object.entries(compressors))('%s', (codec, compress) => {
  const packed = compress(text);
  const failure = (problem) => expect.objectContaining({ problem });

  it('expands up to the limit and no further', () => {
    expect(decompress(codec, packed, text.length).equals(text)).toBe(true);
    expect(() => decompress(codec, packed, text.length - 1)).toThrow(failure('too large'));
  });

  it('refuses a small input that expands hugely', () => {
    expect(() => decompress(codec, compress(Buffer.alloc(2 ** 23)), 1000)).toThrow(failure('too large'));
  });

  it('calls cut-off data corrupt', () => {
    expect(() => decompress(codec, packed.subarray(0, -9), 2 ** 26)).toThrow(failure('corrupt'));
  });
});

describe.each(['gzip', 'lz4', 'zstd'])('several %s frames', (codec) => {
  it('are all read', () => {
    const packed = compressors[codec](text);
    const twice = decompress(codec, Buffer.concat([packed, packed]), 2 ** 26);
    expect(twice.equals(Buffer.concat([text, text]))).toBe(true);
  });
});
