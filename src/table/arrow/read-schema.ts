import { Date as DateType } from 'apache-arrow/fb/date';
import { DateUnit } from 'apache-arrow/fb/date-unit';
import { Duration } from 'apache-arrow/fb/duration';
import type { Field } from 'apache-arrow/fb/field';
import { FloatingPoint } from 'apache-arrow/fb/floating-point';
import { Int } from 'apache-arrow/fb/int';
import type { Message } from 'apache-arrow/fb/message';
import { Schema } from 'apache-arrow/fb/schema';
import { Time } from 'apache-arrow/fb/time';
import { TimeUnit } from 'apache-arrow/fb/time-unit';
import { Timestamp } from 'apache-arrow/fb/timestamp';
import { Type } from 'apache-arrow/fb/type';
import { Union } from 'apache-arrow/fb/union';
import { UnionMode } from 'apache-arrow/fb/union-mode';
import { describeField, type WireField } from './fields.ts';
import { openMessage, unframe } from './message.ts';

export interface DecodedField {
  readonly name: string;
  readonly metadata: Map<string, string>;
  /** Such as `Utf8`, `Map<Struct<Utf8, Int32>>`, `Dictionary<Int32, Utf8>` or `RunEndEncoded<Int32, Utf8>`. */
  readonly arrowType: string;
}

export interface DecodedSchema {
  readonly metadata: Map<string, string>;
  readonly fields: DecodedField[];
}

function readMetadata(owner: Field | Schema): Map<string, string> {
  const pairs = Array.from({ length: owner.customMetadataLength() }, (_, index) =>
    owner.customMetadata(index),
  );
  return new Map(pairs.map((pair) => [pair?.key() ?? '', pair?.value() ?? '']));
}

function readParameters(field: Field): Partial<WireField> {
  switch (field.typeType()) {
    case Type.Int: {
      const int: Int = field.type(new Int());
      return { bits: int.bitWidth(), unsigned: !int.isSigned() };
    }
    case Type.FloatingPoint:
      return { bits: 16 << field.type(new FloatingPoint()).precision() };
    case Type.Date:
      return { bits: field.type(new DateType()).unit() === DateUnit.DAY ? 32 : 64 };
    case Type.Timestamp:
      return { bits: 64, coarse: field.type(new Timestamp()).unit() !== TimeUnit.NANOSECOND };
    case Type.Duration:
      return { bits: 64, coarse: field.type(new Duration()).unit() !== TimeUnit.NANOSECOND };
    case Type.Time: {
      const time: Time = field.type(new Time());
      return { bits: time.bitWidth(), coarse: time.unit() !== TimeUnit.NANOSECOND };
    }
    case Type.Union:
      return { sparse: field.type(new Union()).mode() === UnionMode.Sparse };
    default:
      return {};
  }
}

function readField(field: Field): WireField {
  const encoding = field.dictionary();
  return {
    name: field.name() ?? '',
    type: field.typeType(),
    ...readParameters(field),
    children: Array.from({ length: field.childrenLength() }, (_, index) =>
      readField(field.children(index) as Field),
    ),
    dictionary: encoding
      ? { id: Number(encoding.id()), bits: encoding.indexType()?.bitWidth() ?? 32 }
      : undefined,
    metadata: readMetadata(field),
  };
}

export function readFields(message: Message): WireField[] {
  const schema: Schema = message.header(new Schema());
  return Array.from({ length: schema.fieldsLength() }, (_, index) =>
    readField(schema.fields(index) as Field),
  );
}

export function decodeSchema(framed: Uint8Array): DecodedSchema {
  const message = openMessage(unframe(framed));
  return {
    metadata: readMetadata(message.header(new Schema())),
    fields: readFields(message).map((field) => ({
      name: field.name,
      metadata: new Map(field.metadata),
      arrowType: describeField(field),
    })),
  };
}
