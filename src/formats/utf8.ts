import { isUtf8 } from 'node:buffer';

/** From this length on, the platform's check repays the view and the call that it needs. */
const PLATFORM_LENGTH = 96;

export function isUtf8Span(bytes: Buffer, start: number, end: number): boolean {
  if (end - start >= PLATFORM_LENGTH) return isUtf8(bytes.subarray(start, end));
  let at = start;
  while (at < end) {
    const lead = bytes[at++];
    if (lead < 0x80) continue;
    if (lead < 0xc2 || lead > 0xf4) return false;
    const next = at + (lead < 0xe0 ? 1 : lead < 0xf0 ? 2 : 3);
    if (next > end) return false;
    // These bounds rule out overlong forms, surrogates and code points past U+10FFFF.
    const lowest = lead === 0xe0 ? 0xa0 : lead === 0xf0 ? 0x90 : 0x80;
    const highest = lead === 0xed ? 0x9f : lead === 0xf4 ? 0x8f : 0xbf;
    if (bytes[at] < lowest || bytes[at] > highest) return false;
    while (++at < next) if ((bytes[at] & 0xc0) !== 0x80) return false;
  }
  return true;
}

/** Where the text begins, after any byte-order mark. */
export function textStart(bytes: Buffer, start: number, end: number): number {
  const marked =
    end - start >= 3 && bytes[start] === 0xef && bytes[start + 1] === 0xbb && bytes[start + 2] === 0xbf;
  return marked ? start + 3 : start;
}

/** Where the text ends, before the zero bytes that C programs send after it. */
export function textEnd(bytes: Buffer, start: number, end: number): number {
  let at = end;
  while (at > start && bytes[at - 1] === 0) at--;
  return at;
}
