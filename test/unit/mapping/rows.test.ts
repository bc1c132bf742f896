import { deflateRawSync, deflateSync, gzipSync } from 'node:zlib';
import * as zstd from '@bokuweb/zstd-wasm';
import { compressFrameSync } from 'lz4-napi';
import { compressSync } from 'snappy';
import { describe } from 'vitest';
import { Numeral } from '../../../src/core/types.ts';
import { nanos, testCases } from './support.ts';

await zstd.init();

const v = { v: 'int' };

describe('paths', () =>
  testCases({
    'nested fields, elements and a dot in a name': {
      config: {
        columns: {
          Pm: { type: 'int', from: 'value.air["PM2.5"]' },
          Second: { type: 'int', from: 'value.r[1]' },
          Third: { type: 'int', from: 'value.r[2]' },
        },
      },
      messages: ['{"air":{"PM2.5":11},"r":[1,2]}'],
      rows: [{ Pm: 11, Second: 2, Third: null }],
    },
    'topic, captures, headers and metadata': {
      config: {
        captures: ['site', 'constructor'],
        columns: {
          Topic: { type: 'string', from: 'topic' },
          Site: { type: 'int', from: 'topic.site' },
          Other: { type: 'string', from: 'topic.constructor' },
          Trace: { type: 'json', from: 'headers.x-trace.id' },
          Raw: { type: 'bytes', from: 'headers.raw' },
          Partition: { type: 'int', from: 'meta.partition' },
          Offset: { type: 'long', from: 'meta.offset' },
          Sent: { type: 'instant', from: 'meta.timestamp' },
          Received: { type: 'long', from: 'meta.received' },
        },
      },
      messages: [
        {
          value: '{}',
          topic: 'café/7',
          captures: { site: '7' },
          headers: { 'x-trace.id': 'a"b', raw: Buffer.of(255) },
          partition: 3,
          timestamp: 1000,
          received: 5,
        },
        { value: '{}', received: 6 },
      ],
      rows: [
        {
          Topic: 'café/7',
          Site: 7,
          Other: null,
          Trace: '"a\\"b"',
          Raw: Buffer.of(255),
          Partition: 3,
          Offset: 0n,
          Sent: nanos('1970-01-01T00:00:01Z'),
          Received: 5n,
        },
        {
          Topic: 'test',
          Site: null,
          Other: null,
          Trace: null,
          Raw: null,
          Partition: null,
          Offset: 1n,
          Sent: null,
          Received: 6n,
        },
      ],
    },
    'the first present path wins, also when it is null': {
      config: { columns: { T: { type: 'int', from: ['value.new', 'value.old', 'key'] } } },
      messages: ['{"new":1,"old":2}', '{"old":2}', '{"new":null,"old":2}', { key: '3', value: '{}' }],
      rows: [{ T: 1 }, { T: 2 }, { T: null }, { T: 3 }],
    },
    'a key that nothing wants is not decoded': {
      config: { key: 'json', columns: v },
      messages: [{ key: '{broken', value: '{"v":8}' }],
      rows: [{ v: 8 }],
    },
    'a broken key is named as the key, and an earlier key does not linger': {
      config: { key: 'json', columns: { ...v, Id: { type: 'int', from: 'key.id' } } },
      messages: [{ key: '{broken', value: '{"v":1}' }, { key: '{"id":7}', value: '{"v":2}' }, '{"v":3}'],
      rows: [
        { v: 2, Id: 7 },
        { v: 3, Id: null },
      ],
      refused: [/^in the key/],
    },
    'a JSON key that is read as text': {
      config: { keys: ['Id'], columns: { ...v, Id: { type: 'int', from: 'key.id' } } },
      messages: [{ key: '{"id":7}', value: '{"v":1}' }],
      refused: [/^Id: key.id is absent.*set key.format: json/],
    },
    'names that objects also have': {
      config: { columns: JSON.parse('{"__proto__":"int","constructor":"int","toString":"int"}') },
      messages: ['{"__proto__":1,"constructor":2}'],
      rows: [JSON.parse('{"__proto__":1,"constructor":2,"toString":null}')],
    },
  }));

describe('column options', () =>
  testCases({
    'a zero that is left out': {
      config: { columns: { n: { type: 'long', default: 0 } } },
      messages: ['{"dev":"a"}', '{"n":null}', '{"n":5}'],
      rows: [{ n: 0n }, { n: null }, { n: 5n }],
    },
    'constants and defaults of every shape': {
      config: {
        columns: {
          ...v,
          Lot: { type: 'string', const: new Numeral('007') },
          Price: { type: 'decimal', default: new Numeral('1.10') },
          Tags: { type: 'string[]', default: ['a', 1] },
          Extra: { type: 'json', const: { a: [1] } },
        },
      },
      messages: ['{"v":8}'],
      rows: [{ v: 8, Lot: '007', Price: '1.10', Tags: ['a', '1'], Extra: '{"a":[1]}' }],
    },
    required: {
      config: { columns: { a: 'int', b: { type: 'int', required: true, null_if: -1 } } },
      messages: ['{"a":1}', '{"b":null}', '{"b":-1}', '{"b":2}'],
      rows: [{ a: null, b: 2 }],
      refused: [
        /^b: value.b is absent, but the column is required/,
        /is null, but/,
        /is -1, which null_if makes null/,
      ],
    },
    'a placeholder word': {
      config: {
        format: 'text',
        columns: { T: { type: 'double', from: 'value', null_if: ['unavailable', -127] } },
      },
      messages: ['21.5', 'unavailable', '-127.00', 'unknown'],
      rows: [{ T: 21.5 }, { T: null }, { T: null }],
      refused: [/^T: value is "unknown", which is not a number; list it in null_if/],
    },
    'when, outside a merge': {
      config: { columns: { id: 'int', T: { type: 'int', from: 'value.v', when: { 'value.kind': 't' } } } },
      messages: ['{"id":1,"kind":"t","v":5}', '{"id":2,"kind":"h","v":"wet"}'],
      rows: [
        { id: 1, T: 5 },
        { id: 2, T: null },
      ],
    },
  }));

describe('payloads', () =>
  testCases({
    'not a number beside a number': {
      config: { columns: { t: 'double', rssi: 'int' } },
      messages: ['{"t":nan,"rssi":-60}'],
      rows: [{ t: Number.NaN, rssi: -60 }],
    },
    'a C string terminator and a byte-order mark': {
      config: { columns: v },
      messages: ['{"v":8}\0', '\ufeff{"v":8}'],
      rows: [{ v: 8 }, { v: 8 }],
    },
    'a bare word': {
      config: { format: 'text', columns: { State: { type: 'string', from: 'value' } } },
      messages: ['online'],
      rows: [{ State: 'online' }],
    },
    'never a row of nulls': {
      config: { columns: { ...v, n: { type: 'int', default: 0 }, Topic: { type: 'string', from: 'topic' } } },
      messages: ['{"other":1}', '"{\\"v\\":8}"', '21.5', '[{"v":1}]', 'null'],
      refused: [
        /none of the mapped fields \(value.v, value.n\)/,
        /JSON inside a string/,
        /use from: value/,
        /set explode: value/,
        /none of the mapped fields/,
      ],
    },
    'compressed among plain messages': {
      config: { columns: v },
      messages: [
        { value: gzipSync('{"v":1}'), headers: { 'content-encoding': 'gzip' } },
        '{"v":2}',
        { value: '{"v":3}', headers: { 'content-encoding': 'utf-8' } },
        { value: gzipSync('{"v":4}'), headers: { 'Content-Encoding': 'GZIP:UTF-8' } },
        { value: deflateSync('{"v":5}'), headers: { 'content-encoding': 'deflate' } },
        { value: deflateRawSync('{"v":6}'), headers: { 'content-encoding': 'deflate' } },
        { value: '{"v":7}', headers: { 'content-encoding': 'gzip' } },
        { value: '{"v":8}', headers: { 'content-encoding': 'xz' } },
      ],
      rows: [1, 2, 3, 4, 5, 6].map((number) => ({ v: number })),
      refused: [/gzip data is corrupt/, /content-encoding is xz/],
    },
    'every other content encoding': {
      config: { columns: v },
      messages: Object.entries({
        zlib: deflateSync,
        snappy: compressSync,
        lz4: compressFrameSync,
        zstd: zstd.compress,
      }).map(([name, compress], index) => ({
        value: compress(Buffer.from(`{"v":${index}}`)),
        headers: { 'content-encoding': name },
      })),
      rows: [0, 1, 2, 3].map((number) => ({ v: number })),
    },
    'a null or absent map is null, and so is a union that can hold one': {
      config: { columns: { m: 'map<string, map<string, int>>', u: 'union<map<string, int>, string>' } },
      messages: ['{"m":null}', '{"u":null}', '{"m":{"a":null}}'],
      rows: [null, null, new Map([['a', null]])].map((m) => ({ m, u: null })),
    },
    'one bad record sets all of them aside': {
      config: { format: 'ndjson', columns: v },
      messages: ['{"v":1}\n{"v":2}', '{"v":3}\n{"v":"x"}'],
      rows: [{ v: 1 }, { v: 2 }],
      refused: [/^v: in record 2, value.v is "x"/],
    },
  }));

describe('limits', () =>
  testCases({
    'message and decompressed size': {
      config: { columns: v, limits: { messageBytes: 100, decompressedBytes: 1000 } },
      messages: [
        { key: 'k'.repeat(94), value: '{"v":1}' },
        { value: gzipSync(`{"v":2}${' '.repeat(1000)}`), headers: { 'content-encoding': 'gzip' } },
        { key: 'k'.repeat(93), value: '{"v":3}' },
      ],
      rows: [{ v: 3 }],
      refused: [/101 bytes.*limits.message_size/, /limits.decompressed_size/],
    },
    'rows, counted over all branches': {
      config: {
        explode: { a: 'value.a', b: 'value.b' },
        columns: { V: { type: 'int', from: 'item' } },
        limits: { rowsPerMessage: 3 },
      },
      messages: ['{"a":[1,2],"b":[3,4]}', '{"a":[1,2],"b":[3]}'],
      rows: [{ V: 1 }, { V: 2 }, { V: 3 }],
      refused: [/more than 3 rows \(limits.rows_per_message\)/],
    },
    'a large field repeated in many rows': {
      config: {
        explode: 'value.r',
        columns: { note: 'string', V: { type: 'int', from: 'item' } },
        limits: { decompressedBytes: 100_000 },
      },
      messages: [JSON.stringify({ note: 'x'.repeat(10_000), r: Array(1000).fill(1) })],
      refused: [/rows take more than 100000 bytes/],
    },
  }));

describe('explode', () =>
  testCases({
    'an array of readings': {
      config: { explode: 'value.r', columns: { gw: 'string', V: { type: 'int', from: 'item.v' } } },
      messages: [
        '{"gw":"a","r":[{"v":90},{"v":91},{}]}',
        '{"gw":"b","r":[{"v":92},{"v":"x"}]}',
        '{"gw":"c","r":[]}',
        '{"gw":"d","r":null}',
        '{"gw":"e"}',
        '{"gw":"f","r":5}',
        '{"gw":"g","r":{"v":93}}',
      ],
      rows: [
        { gw: 'a', V: 90 },
        { gw: 'a', V: 91 },
        { gw: 'a', V: null },
      ],
      refused: [
        /^V: in value.r\[1\], item.v is "x"/,
        /no value.r to explode/,
        /value.r is 5, but explode needs/,
        /item is 93, which has none of the mapped fields/,
      ],
    },
    'names as data, or a top-level array': {
      config: {
        explode: 'value',
        columns: { Name: { type: 'string', from: 'meta.item_key' }, V: { type: 'int', from: 'item.v' } },
      },
      messages: ['{"t1":{"v":1},"t2":{"v":2}}', '[{"v":3}]'],
      rows: [
        { Name: 't1', V: 1 },
        { Name: 't2', V: 2 },
        { Name: '0', V: 3 },
      ],
    },
    'names as JSON': {
      config: { explode: 'value', columns: { Name: { type: 'json', from: 'meta.item_key' } } },
      messages: ['{"t1":{"v":1}}', '[5]'],
      rows: [{ Name: '"t1"' }, { Name: '0' }],
    },
    'where skips other messages before they are exploded, and then items': {
      config: {
        explode: 'value.r',
        where: { 'value.type': 'data', item: { gt: 1 } },
        columns: { V: { type: 'int', from: 'item' }, r: 'int[]' },
      },
      messages: ['{"type":"heartbeat"}', '{"r":[1,2],"type":"data"}'],
      rows: [{ V: 2, r: [1, 2] }],
    },
    'an order book': {
      config: {
        keys: ['s', 'Side', 'Price'],
        explode: { bid: 'value.b', ask: 'value.a' },
        delete_when: { 'item[1]': 0 },
        columns: {
          s: 'string',
          Side: { type: 'string', from: 'meta.branch' },
          Price: { type: 'decimal', from: 'item[0]' },
          Size: { type: 'double', from: 'item[1]' },
        },
      },
      messages: ['{"s":"X","b":[["61.50","3"]]}', '{"s":"X","b":[["61.5","0.000"]],"a":[["61.6","2"]]}'],
      rows: [{ s: 'X', Side: 'ask', Price: '61.6', Size: 2 }],
      deletes: [{ s: 'X', Side: 'bid', Price: '61.5' }],
    },
    'a delete that needs no item needs no array': {
      config: {
        keys: ['id'],
        explode: 'value.r',
        delete_when: { 'value.gone': true },
        columns: { id: 'int', V: { type: 'int', from: 'item' } },
      },
      messages: ['{"id":7,"gone":true}'],
      deletes: [{ id: 7 }],
    },
  }));
