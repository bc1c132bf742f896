import { Date as DateType } from 'apache-arrow/fb/date';
import { DateUnit } from 'apache-arrow/fb/date-unit';
import { DictionaryEncoding } from 'apache-arrow/fb/dictionary-encoding';
import { Duration } from 'apache-arrow/fb/duration';
import { Endianness } from 'apache-arrow/fb/endianness';
import { Field } from 'apache-arrow/fb/field';
import { FloatingPoint } from 'apache-arrow/fb/floating-point';
import { Int } from 'apache-arrow/fb/int';
import { KeyValue } from 'apache-arrow/fb/key-value';
import { MessageHeader } from 'apache-arrow/fb/message-header';
import { Precision } from 'apache-arrow/fb/precision';
import { Schema } from 'apache-arrow/fb/schema';
import { Time } from 'apache-arrow/fb/time';
import { TimeUnit } from 'apache-arrow/fb/time-unit';
import { Timestamp } from 'apache-arrow/fb/timestamp';
import { Type } from 'apache-arrow/fb/type';
import { Union } from 'apache-arrow/fb/union';
import { UnionMode } from 'apache-arrow/fb/union-mode';
import { Builder } from 'flatbuffers';
import { holdsType } from '../../core/types.ts';
import type { ColumnHeader } from '../header.ts';
import { dictionaryField, plainField, runEndField, textField, type WireField } from './fields.ts';
import { finishMessage, frame } from './message.ts';

const EXPORT_BITS: number = 32;

function writeType(builder: Builder, { type, bits = 0, unsigned, children = [] }: WireField): number {
  switch (type) {
    case Type.Int:
      return Int.createInt(builder, bits, !unsigned);
    case Type.FloatingPoint:
      return FloatingPoint.createFloatingPoint(builder, bits === 32 ? Precision.SINGLE : Precision.DOUBLE);
    case Type.Timestamp:
      return Timestamp.createTimestamp(builder, TimeUnit.NANOSECOND, builder.createSharedString('UTC'));
    case Type.Date:
      return DateType.createDate(builder, DateUnit.DAY);
    case Type.Time:
      return Time.createTime(builder, TimeUnit.NANOSECOND, bits);
    case Type.Duration:
      return Duration.createDuration(builder, TimeUnit.NANOSECOND);
    case Type.Union:
      return Union.createUnion(
        builder,
        UnionMode.Dense,
        Union.createTypeIdsVector(builder, [...children.keys()]),
      );
    default:
      // The other types have no parameters.
      builder.startObject(0);
      return builder.endObject();
  }
}

function writeDictionary(builder: Builder, id: number, bits: number): number {
  const indexType = Int.createInt(builder, bits, true);
  DictionaryEncoding.startDictionaryEncoding(builder);
  DictionaryEncoding.addId(builder, BigInt(id));
  DictionaryEncoding.addIndexType(builder, indexType);
  return DictionaryEncoding.endDictionaryEncoding(builder);
}

export type Metadata = Iterable<readonly [key: string, value: string]>;

function writePairs(builder: Builder, metadata: Metadata): number[] {
  return [...metadata].map(([key, value]) =>
    KeyValue.createKeyValue(builder, builder.createSharedString(key), builder.createSharedString(value)),
  );
}

function writeField(builder: Builder, field: WireField): number {
  const name = builder.createSharedString(field.name);
  const type = writeType(builder, field);
  const dictionary = field.dictionary
    ? writeDictionary(builder, field.dictionary.id, field.dictionary.bits)
    : 0;
  const childFields = (field.children ?? []).map((child) => writeField(builder, child));
  const children = Field.createChildrenVector(builder, childFields);
  const metadata = Field.createCustomMetadataVector(builder, writePairs(builder, field.metadata ?? []));
  Field.startField(builder);
  Field.addName(builder, name);
  Field.addNullable(builder, !field.required);
  Field.addTypeType(builder, field.type);
  Field.addType(builder, type);
  Field.addDictionary(builder, dictionary);
  Field.addChildren(builder, children);
  Field.addCustomMetadata(builder, metadata);
  return Field.endField(builder);
}

export function writeSchema(fields: readonly WireField[], metadata?: Metadata): Uint8Array {
  const builder = new Builder();
  const written = fields.map((field) => writeField(builder, field));
  const schema = Schema.createSchema(
    builder,
    Endianness.Little,
    Schema.createFieldsVector(builder, written),
    metadata ? Schema.createCustomMetadataVector(builder, writePairs(builder, metadata)) : 0,
    0,
  );
  return finishMessage(builder, MessageHeader.Schema, schema, 0);
}

/** The framed schema that creates a table. */
export function encodeTableSchema(headers: readonly ColumnHeader[]): Uint8Array {
  return frame(writeSchema(headers.map(({ name, type }) => plainField(name, type))));
}

function hasMapOrUnion(field: WireField): boolean {
  return field.type === Type.Map || field.type === Type.Union || (field.children ?? []).some(hasMapOrUnion);
}

/**
 * The framed schema for the table's BarrageSchema attribute, unless the server's own choice serves every column.
 * With `mapsAsText`, only columns with `export: map` get Arrow maps.
 */
export function encodeExportSchema(
  headers: readonly ColumnHeader[],
  mapsAsText: boolean = false,
): Uint8Array | undefined {
  const fields = headers.map((header, index) => {
    if (mapsAsText && !header.export && holdsType(header.type, 'map'))
      return textField(header.name, header.type);
    const plain = plainField(header.name, header.type);
    if (header.export === 'dictionary') return dictionaryField(plain, index, EXPORT_BITS);
    return header.export === 'run_end' ? runEndField(plain, EXPORT_BITS) : plain;
  });
  const isNeeded = headers.some((header) => header.export) || fields.some(hasMapOrUnion);
  return isNeeded ? frame(writeSchema(fields)) : undefined;
}
