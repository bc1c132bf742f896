import type { Frames } from '../../core/cells.ts';
import { BadMessage } from '../../core/errors.ts';
import type { Decoder } from '../../core/format.ts';
import type { Limits } from '../../core/limits.ts';
import type { Message, Span } from '../../core/message.ts';
import type { Projection } from '../../core/slots.ts';
import { binaryLookalike } from '../lookalikes.ts';
import { textDecoder } from '../text.ts';
import { isUtf8Span } from '../utf8.ts';
import { Input, NotJson } from './input.ts';
import { JsonReader } from './reader.ts';

const LINE_FEED = 0x0a;
const QUOTE = 0x22;
const OPEN_BRACKET = 0x5b;
const OPEN_BRACE = 0x7b;
const CLOSE_BRACE = 0x7d;
/** The bytes that standard JSON can begin with, besides those of true, false and null. */
const OPENERS: ReadonlySet<number> = new Set(Buffer.from('{["-0123456789'));
const WORDS: readonly Buffer[] = ['true', 'false', 'null'].map((word) => Buffer.from(word));

/** One JSON value in each payload. */
export function jsonDecoder(projection: Projection, limits: Limits): Decoder {
  return new JsonDecoder(projection, limits, false);
}

/** One JSON value on each line of a payload. */
export function ndjsonDecoder(projection: Projection, limits: Limits): Decoder {
  return new JsonDecoder(projection, limits, true);
}

/** A payload that is not JSON is one string. */
export function jsonOrTextDecoder(projection: Projection, limits: Limits): Decoder {
  return new JsonOrTextDecoder(projection, limits);
}

class JsonDecoder implements Decoder {
  private readonly reader: JsonReader;

  constructor(
    projection: Projection,
    limits: Limits,
    private readonly manyRecords: boolean,
  ) {
    this.reader = new JsonReader(projection, limits);
  }

  decode(payload: Span, records: Frames): void {
    const { reader } = this;
    const { input } = reader;
    const first = reader.open(payload, records.cells);
    try {
      let at = first;
      do {
        const end = reader.readRecord(at, records);
        at = input.skipSpace(end);
        if (at < input.end) this.checkNextRecord(end, at);
      } while (at < input.end);
    } catch (error) {
      throw error instanceof NotJson ? explain(error, payload, input, first) : error;
    }
  }

  private checkNextRecord(previousEnd: number, start: number): void {
    const { input } = this.reader;
    let separate = input.byteAt(previousEnd - 1) === CLOSE_BRACE && input.byteAt(start) === OPEN_BRACE;
    for (let at = previousEnd; at < start; at++) separate ||= input.byteAt(at) === LINE_FEED;
    if (!separate) throw input.expected(this.manyRecords ? 'a line break' : 'the end of the message', start);
    if (this.manyRecords) return;
    throw input.problem(
      'more follows the first value; for one value on each line, set format: ndjson',
      start,
    );
  }
}

function explain(error: NotJson, payload: Span, input: Input, first: number): BadMessage {
  if (first === input.end) return new NotJson('the message is empty, which is not JSON');
  const opener = input.byteAt(first);
  const lookalike = binaryLookalike(payload);
  if (lookalike !== undefined) return new BadMessage(`not JSON: it looks like ${lookalike}`);
  if (opener === OPEN_BRACE || opener === OPEN_BRACKET || opener === QUOTE) return error;
  return new NotJson(
    isPlainText(input.bytes, first, input.end)
      ? `${error.reason}; for bare text, set format: text or json_or_text`
      : `${error.reason}; it looks binary, so set the format that it has (avro, protobuf or bytes)`,
  );
}

function isPlainText(bytes: Buffer, start: number, end: number): boolean {
  for (let at = start; at < end; at++) if (bytes[at] < 0x09) return false;
  return isUtf8Span(bytes, start, end);
}

class JsonOrTextDecoder implements Decoder {
  private readonly input: Input;
  private readonly json: Decoder;
  private readonly text: Decoder;

  constructor(projection: Projection, limits: Limits) {
    this.input = new Input(limits);
    this.json = jsonDecoder(projection, limits);
    this.text = textDecoder(projection);
  }

  decode(payload: Span, records: Frames, message: Message): void {
    const { input } = this;
    const first = input.open(payload, records.cells);
    if (this.mayBeJson(first)) {
      const { count } = records;
      try {
        this.json.decode(payload, records, message);
        return;
      } catch (error) {
        // What begins as an object was meant as JSON, and would only mislead as text.
        const isObject =
          input.byteAt(first) === OPEN_BRACE && input.byteAt(input.skipSpace(first + 1)) === QUOTE;
        if (isObject || !(error instanceof NotJson)) throw error;
        records.count = count;
      }
    }
    this.text.decode(payload, records, message);
  }

  /** Spares most bare words the cost of a failed parse. */
  private mayBeJson(first: number): boolean {
    const { input } = this;
    if (OPENERS.has(input.byteAt(first))) return true;
    return WORDS.some((word) => word[0] === input.byteAt(first) && word[1] === input.byteAt(first + 1));
  }
}
