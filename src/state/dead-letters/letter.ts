// An encoded letter: five doubles, then fields that each have their length in front.
import { type Message, PlainMessage, type Span } from '../../core/message.ts';

export interface DeadLetter {
  /** Unique within the pipeline: `orders/3@1207`. */
  readonly position: string;
  readonly message: Message;
  readonly column?: string;
  readonly reason: string;
  /** Epoch milliseconds. */
  readonly time: number;
  /** The epoch of the table that the message was meant for. Format 1 did not store it. */
  readonly tableEpoch?: string;
}

/** Marks bytes that the source could not open. They are not a message, so no mapping may read them. */
export const UNOPENED_HEADER = 'dh-bridge.unopened';

const NUMBERS_BYTES = 5 * 8;
const MISSING = -1;
const MAX_UTF8_BYTES_PER_UNIT = 3;

/** Appends letters to one growing buffer. */
class LetterWriter {
  bytes: Buffer = Buffer.allocUnsafe(512);
  length: number = 0;

  /** Gives where the letter ends. */
  write(letter: DeadLetter): number {
    const { message } = letter;
    this.number(letter.time);
    this.number(message.position);
    this.number(message.partition);
    this.number(message.timestamp);
    this.number(message.received);
    this.text(letter.position);
    this.text(letter.reason);
    this.text(letter.column);
    this.text(message.topic);
    this.span(message.key);
    this.span(message.value);
    for (const [name, value] of Object.entries(message.captures)) {
      this.text(name);
      this.text(value);
    }
    this.integer(MISSING);
    for (const name of message.headerNames()) {
      this.text(name);
      this.span(message.header(name));
    }
    this.integer(MISSING);
    this.text(letter.tableEpoch);
    return this.length;
  }

  private number(value: number | undefined): void {
    this.reserve(8);
    this.length = this.bytes.writeDoubleLE(value ?? Number.NaN, this.length);
  }

  private integer(value: number): void {
    this.reserve(4);
    this.length = this.bytes.writeInt32LE(value, this.length);
  }

  private text(text: string | undefined): void {
    this.reserve(4 + (text?.length ?? 0) * MAX_UTF8_BYTES_PER_UNIT);
    this.endField(text === undefined ? MISSING : this.bytes.write(text, this.length + 4));
  }

  private span(span: Span | null | undefined): void {
    this.reserve(4 + (span ? span.end - span.start : 0));
    this.endField(span ? span.bytes.copy(this.bytes, this.length + 4, span.start, span.end) : MISSING);
  }

  private endField(length: number): void {
    this.integer(length);
    this.length += Math.max(length, 0);
  }

  private reserve(length: number): void {
    if (this.length + length <= this.bytes.length) return;
    const larger = Buffer.allocUnsafe(Math.max(this.length + length, 2 * this.bytes.length));
    this.bytes.copy(larger, 0, 0, this.length);
    this.bytes = larger;
  }
}

export function encodeLetters(letters: readonly DeadLetter[]): Buffer[] {
  const writer = new LetterWriter();
  const ends = letters.map((letter) => writer.write(letter));
  return ends.map((end, index) => writer.bytes.subarray(index === 0 ? 0 : ends[index - 1], end));
}

export function readPosition(bytes: Buffer): string {
  const start = NUMBERS_BYTES + 4;
  return bytes.toString('utf8', start, start + bytes.readInt32LE(NUMBERS_BYTES));
}

/** The letter owns its bytes, so that keeping it does not keep a whole file in memory. */
export function readLetter(bytes: Buffer): DeadLetter {
  let at = 0;
  function number(): number | undefined {
    at += 8;
    const value = bytes.readDoubleLE(at - 8);
    return Number.isNaN(value) ? undefined : value;
  }
  function field<T>(convert: (start: number, end: number) => T): T | undefined {
    const length = bytes.readInt32LE(at);
    at += 4 + Math.max(length, 0);
    return length === MISSING ? undefined : convert(at - length, at);
  }
  function pairs<T>(readValue: () => T | undefined): [string, T][] {
    const found: [string, T][] = [];
    for (let name = text(); name !== undefined; name = text()) {
      const value = readValue();
      if (value !== undefined) found.push([name, value]);
    }
    return found;
  }
  const text = (): string | undefined => field((start, end) => bytes.toString('utf8', start, end));
  const copy = (): Buffer | undefined => field((start, end) => Buffer.from(bytes.subarray(start, end)));

  const [time = 0, offset = 0, partition, timestamp, received] = [
    number(),
    number(),
    number(),
    number(),
    number(),
  ];
  const [position = '', reason = '', column, topic = ''] = [text(), text(), text(), text()];
  const [key, value] = [copy(), copy()];
  const captures = Object.fromEntries(pairs(text));
  const headers = new Map(pairs(copy));
  const tableEpoch = at < bytes.length ? text() : undefined;
  const parts = { position: offset, topic, partition, timestamp, received, key, captures, headers };
  const message = new PlainMessage({ ...parts, value: value ?? null });
  return { position, message, column, reason, time, tableEpoch };
}
