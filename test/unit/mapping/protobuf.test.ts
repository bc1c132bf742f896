import protobuf from 'protobufjs';
import { describe } from 'vitest';
import { protobufFormat } from '../../../src/formats/protobuf/index.ts';
import { create, withFiles } from '../avro/harness.ts';
import { testCases } from './support.ts';

const SCHEMA = `syntax = "proto3";
  message Report { uint64 id = 1; repeated Reading readings = 2; map<string, int32> counts = 3; optional int32 rssi = 4; }
  message Reading { enum Level { OK = 0; WARN = 1; } Level level = 1; float v = 2; }`;
const Report = protobuf.parse(SCHEMA).root.lookupType('Report');
const report = (fields) => Buffer.from(Report.encode(Report.fromObject(fields)).finish());
const format = withFiles({ 'report.proto': SCHEMA }, (path) =>
  create(protobufFormat, { schema_file: path('report.proto'), message: 'Report' }),
);

describe('Protobuf', () =>
  testCases({
    'exploded and filtered, with floats as they were written': {
      config: {
        format,
        explode: 'value.readings',
        where: { 'item.level': 'WARN' },
        columns: { id: 'long', v: { type: 'string', from: 'item.v' } },
      },
      messages: [report({ id: 7, readings: [{ v: 1 }, { level: 'WARN', v: 0.1 }] }), report({ id: 8 })],
      rows: [{ id: 7n, v: '0.1' }],
    },
    'a plain field that is left out is zero, and an optional one takes the default': {
      config: {
        format,
        columns: { id: 'long', counts: 'map<string, int>', rssi: { type: 'int', default: -1 } },
      },
      messages: [report({ counts: { a: 0 } }), report({ id: 1, rssi: 0 })],
      rows: [
        { id: 0n, counts: new Map([['a', 0]]), rssi: -1 },
        { id: 1n, counts: new Map(), rssi: 0 },
      ],
    },
    'an unsigned value past a long, and JSON in its place': {
      config: { format, columns: { id: 'long' } },
      messages: [report({ id: '18446744073709551615' }), '{"id":1}'],
      refused: [/^id: value.id is 18446744073709551615/, /set format: json/],
    },
  }));
