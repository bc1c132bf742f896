/** Writes record batches from the protocol's description, with BigInt and a bitwise checksum, unlike the reader. */
import { gzipSync } from 'node:zlib';
import * as zstd from '@bokuweb/zstd-wasm';
import { compressFrameSync } from 'lz4-napi';
import { compressSync } from 'snappy';

await zstd.init();

const int = (bytes, value) =>
  Buffer.from(
    BigInt.asUintN(bytes * 8, BigInt(value))
      .toString(16)
      .padStart(bytes * 2, '0'),
    'hex',
  );

function xerial(bytes) {
  const parts = [Buffer.from('82534e41505059000000000100000001', 'hex')];
  for (let at = 0; at < bytes.length; at += 100) {
    const block = compressSync(bytes.subarray(at, at + 100));
    parts.push(int(4, block.length), block);
  }
  return Buffer.concat(parts);
}

export const COMPRESSIONS = {
  none: [0, (bytes) => bytes],
  gzip: [1, gzipSync],
  snappy: [2, compressSync],
  xerial: [2, xerial],
  lz4: [3, (bytes) => compressFrameSync(bytes)],
  zstd: [4, (bytes) => Buffer.from(zstd.compress(bytes))],
};

function varint(value) {
  const bytes = [];
  let rest = (BigInt(value) << 1n) ^ (BigInt(value) >> 63n);
  for (; rest >= 128n; rest >>= 7n) bytes.push(Number(rest & 127n) | 128);
  return Buffer.from([...bytes, Number(rest)]);
}

const field = (bytes) =>
  bytes == null ? varint(-1) : Buffer.concat([varint(Buffer.byteLength(bytes)), Buffer.from(bytes)]);

function crc32c(bytes) {
  let crc = -1;
  for (const byte of bytes) {
    crc ^= byte;
    for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? 0x82f63b78 : 0);
  }
  return ~crc;
}

export function writeRecord({ offsetDelta = 0, timeDelta = 0, key = null, value = null, headers = [] }) {
  const fields = [varint(timeDelta), varint(offsetDelta), field(key), field(value), varint(headers.length)];
  const body = Buffer.concat([int(1, 0), ...fields, ...headers.flat().map(field)]);
  return Buffer.concat([varint(body.length), body]);
}

export function writeBatch({
  baseOffset = 0,
  records = [],
  lastOffsetDelta = records.at(-1)?.offsetDelta ?? 0,
  compression = 'none',
  baseTime = 1000,
  appendTime = undefined,
  producerId = -1,
  isMarker = false,
  count = records.length,
  body = COMPRESSIONS[compression][1](Buffer.concat(records.map(writeRecord))),
  magic = 2,
}) {
  const flags = (appendTime === undefined ? 0 : 8) | (producerId < 0 ? 0 : 16) | (isMarker ? 32 : 0);
  const checked = Buffer.concat([
    int(2, COMPRESSIONS[compression][0] | flags),
    int(4, lastOffsetDelta),
    int(8, baseTime),
    int(8, appendTime ?? baseTime),
    int(8, producerId),
    int(2, 0),
    int(4, 0),
    int(4, count),
    body,
  ]);
  const rest = Buffer.concat([int(4, 7), int(1, magic), int(4, crc32c(checked)), checked]);
  return Buffer.concat([int(8, baseOffset), int(4, rest.length), rest]);
}
