// Messages whose schema comes from a file, and advice for a payload that has another framing.
import type { Type } from 'protobufjs';
import type { Frames } from '../../core/cells.ts';
import { BadMessage } from '../../core/errors.ts';
import type { Decoder, FormatContext } from '../../core/format.ts';
import type { Span } from '../../core/message.ts';
import type { Projection } from '../../core/slots.ts';
import { Malformed } from '../binary/cursor.ts';
import { explainEngineLimit } from '../limits.ts';
import { hasConfluentPrefix, looksLikeJson } from '../registry/framing.ts';
import { ProtobufCompiler } from './compile.ts';
import type { ReadBody } from './fields.ts';
import { layoutOf, type MessageLayout } from './layout.ts';
import { nameOf } from './schema.ts';
import { WireCursor } from './wire.ts';

export const JSON_ADVICE = '; it looks like JSON, so set format: json';
const DELIMITED_ADVICE = '; it starts with its length, so set framing: delimited';
const FIXED_LENGTH_BYTES = 4;
const FIXED_LENGTH_ADVICE =
  '; it starts with its length in four bytes, so have the producer leave that out, or write a varint for framing: delimited';

/** Which kinds of field one way of reading a payload finds at the top level. */
interface Reading {
  readonly known: boolean;
  readonly unknown: boolean;
}

export class FileDecoder implements Decoder {
  private readonly cursor: WireCursor;
  private readonly read: ReadBody;
  /** Notes every known field in one place. */
  private readonly anyField: MessageLayout;

  constructor(
    private readonly type: Type,
    private readonly isDelimited: boolean,
    projection: Projection,
    private readonly context: FormatContext,
  ) {
    this.cursor = new WireCursor(context.limits);
    this.read = new ProtobufCompiler(context.limits).message(type, projection);
    this.anyField = layoutOf(type, () => 0);
  }

  decode(payload: Span, records: Frames): void {
    const { cursor } = this;
    try {
      cursor.startMessage(records.cells);
      cursor.moveTo(payload.bytes, payload.start, payload.end);
      if (this.isDelimited) this.eachDelimited(() => this.read(cursor, cursor.budget.addTo(records)));
      else this.readBare(payload, records);
    } catch (error) {
      if (!(error instanceof Malformed)) throw explainEngineLimit(error);
      const expected = `the Protobuf message ${nameOf(this.type)}`;
      throw new BadMessage(
        `the ${this.context.role} is not ${expected}, as ${error.reason}${this.advice(payload)}`,
      );
    }
  }

  /** A length in front of a message can pass for an unknown field, which then swallows the real ones. */
  private readBare(payload: Span, records: Frames): void {
    this.read(this.cursor, records.add());
    if (!this.cursor.sawUnknownField) return;
    const prefixed = this.asFixedLength(payload) ?? this.asDelimited(payload);
    const bare = prefixed?.known ? this.asBare(payload) : undefined;
    // A newer schema adds unknown fields too, so the prefixed reading must be clearly the better one.
    if (bare?.unknown && (!bare.known || !prefixed?.unknown)) {
      throw new Malformed('a bare reading finds fields that the schema lacks');
    }
  }

  private eachDelimited(readBody: () => void): void {
    const { cursor } = this;
    const { bytes, end } = cursor;
    do {
      const start = cursor.take(cursor.length());
      const next = cursor.at;
      cursor.moveTo(bytes, start, next);
      readBody();
      cursor.moveTo(bytes, next, end);
    } while (cursor.at < end);
  }

  private advice(payload: Span): string {
    if (looksLikeJson(payload)) return JSON_ADVICE;
    if (this.asFixedLength(payload)?.known) return FIXED_LENGTH_ADVICE;
    if (hasConfluentPrefix(payload)) return '; it starts with a schema id, so set registry';
    if (!this.isDelimited) return this.asDelimited(payload) ? DELIMITED_ADVICE : '';
    return this.asBare(payload)?.known ? '; it looks like one bare message, so set framing: raw' : '';
  }

  private asBare(payload: Span): Reading | undefined {
    return this.tryReading(payload, (scan) => scan());
  }

  private asDelimited(payload: Span): Reading | undefined {
    return hasOnlyDelimitedParts(payload)
      ? this.tryReading(payload, (scan) => this.eachDelimited(scan))
      : undefined;
  }

  private asFixedLength({ bytes, start, end }: Span): Reading | undefined {
    const length = end - start - FIXED_LENGTH_BYTES;
    if (length < 0 || (bytes.readUInt32BE(start) !== length && bytes.readUInt32LE(start) !== length))
      return undefined;
    return this.asBare({ bytes, start: end - length, end });
  }

  /** Undefined if the payload cannot be read in that way. */
  private tryReading({ bytes, start, end }: Span, read: (scan: () => void) => void): Reading | undefined {
    const { cursor } = this;
    let known = false;
    cursor.startMessage(cursor.cells);
    cursor.moveTo(bytes, start, end);
    try {
      read(() => {
        if (this.anyField.scan(cursor)[0]?.number) known = true;
      });
    } catch (error) {
      if (error instanceof BadMessage) return undefined;
      throw error;
    }
    return { known, unknown: cursor.sawUnknownField };
  }
}

/** Throws nothing, which keeps it cheap enough for every message of a newer schema. */
function hasOnlyDelimitedParts({ bytes, start, end }: Span): boolean {
  let at = start;
  while (at < end) {
    let length = 0;
    for (let weight = 1, more = true; more && at < end; weight *= 128) {
      more = bytes[at] >= 0x80;
      length += (bytes[at++] & 0x7f) * weight;
    }
    at += length;
  }
  return at === end;
}
