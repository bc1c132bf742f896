// Messages for `init` and `preview`, from a broker or from files.
import { isUtf8 } from 'node:buffer';
import { existsSync } from 'node:fs';
import { readdir, readFile, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { Frames } from '../core/cells.ts';
import { BadMessage } from '../core/errors.ts';
import { DEFAULT_LIMITS } from '../core/limits.ts';
import { bytesOf, lengthOf, type Message, PlainMessage, type Span, spanOf } from '../core/message.ts';
import { Kind, Projection } from '../core/slots.ts';
import type { Source } from '../core/source.ts';
import { ndjsonDecoder } from '../formats/json/index.ts';
import { binaryLookalike } from '../formats/lookalikes.ts';

/** Once messages have come, this long is spent on collecting more. */
const COLLECT_MS = 2000;
const MAX_BYTES = 64 * 2 ** 20;
const BYTE_ORDER_MARK = /^\xef\xbb\xbf/;
const JSON_LINE = /^\s*\[?\s*\{\s*"/;
/** JSON that spans several lines. If it does not parse, that is an error, and not a message on each line. */
const JSON_OVER_LINES = /^\s*[[{](.*[[{,])?[ \t]*[\r\n]|[[{]\r?\n[ \t]+["{]/;

export async function peekSamples(source: Source, count: number, waitMs: number): Promise<Message[]> {
  if (!source.peek)
    throw new Error('this source cannot show messages without consuming them; use a file of samples');
  const enough = new AbortController();
  let timer = setTimeout(() => enough.abort(), waitMs);
  const messages: Message[] = [];
  let bytes = 0;
  try {
    for await (const message of source.peek(enough.signal)) {
      if (messages.push(message) === 1) {
        clearTimeout(timer);
        timer = setTimeout(() => enough.abort(), COLLECT_MS);
      }
      bytes += lengthOf(message.value);
      if (messages.length === count || bytes > MAX_BYTES) break;
    }
  } finally {
    clearTimeout(timer);
    enough.abort();
  }
  return messages;
}

/**
 * Each file of a folder is a message, and so is a binary file. A text file holds JSON values one after
 * another, or an array of them, or else a message on each line.
 */
export async function readSamples(path: string, options: { splitArray: boolean }): Promise<Buffer[]> {
  if (!existsSync(path)) throw new Error(`${path}: there is no such file`);
  if ((await stat(path)).isDirectory()) {
    const names = (await readdir(path, { withFileTypes: true }))
      .filter((entry) => entry.isFile() && !entry.name.startsWith('.'))
      .map(({ name }) => name);
    names.sort(new Intl.Collator('en', { numeric: true }).compare);
    return Promise.all(names.map((name) => readFile(join(path, name))));
  }
  const bytes = await readFile(path);
  if (binaryLookalike(spanOf(bytes))?.startsWith('UTF-16'))
    throw new Error(`${path} is UTF-16; save it as UTF-8`);
  // Latin-1 maps each byte to one character, so a line that is not UTF-8 stays one bad message.
  const text = bytes.toString('latin1').replace(BYTE_ORDER_MARK, '');
  if (!isText(spanOf(bytes)) && !JSON_LINE.test(text)) return [bytes];
  const values = jsonValues(bytes, options.splitArray);
  if (!(values instanceof BadMessage)) return values.map((value) => Buffer.from(value));
  if (JSON_OVER_LINES.test(text)) throw new Error(`${path}: ${values.reason}`);
  return text
    .split(/\r\n?|\n/)
    .filter((line) => line.trim() !== '')
    .map((line) => Buffer.from(line, 'latin1'));
}

export function isText(payload: Span): boolean {
  const bytes = bytesOf(payload);
  return isUtf8(bytes) && !bytes.subarray(0, -1).some((byte) => byte < 0x09);
}

/** Uses the bridge's own decoder, since JSON.parse would round large numbers. */
function jsonValues(bytes: Buffer, splitArray: boolean): string[] | BadMessage {
  const projection = new Projection();
  const element = projection.repeat({ members: false });
  const [wholeSlot, elementSlot] = [projection.json(), element.json()];
  const records = new Frames(projection);
  const payload = spanOf(bytes);
  try {
    const limits = { ...DEFAULT_LIMITS, rowsPerMessage: Number.MAX_SAFE_INTEGER };
    ndjsonDecoder(projection, limits).decode(
      payload,
      records,
      new PlainMessage({ position: 0, topic: '', value: bytes }),
    );
  } catch (error) {
    if (error instanceof BadMessage) return error;
    throw error;
  }
  const { cells } = records;
  const whole = records.at(0) + projection.slot;
  const isList = splitArray && records.count === 1 && cells.kindOf(whole) === Kind.Array;
  const texts = isList
    ? cells.children(whole).map((child) => cells.load(child + elementSlot))
    : Array.from({ length: records.count }, (_, index) => cells.load(records.at(index) + wholeSlot));
  return texts.map((json) => (json.kind === Kind.Absent ? 'null' : json.text()));
}
