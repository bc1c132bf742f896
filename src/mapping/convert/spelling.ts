// Slots as text, and text as slots.
import { Kind, Slot } from '../../core/slots.ts';
import { typedJson } from '../../formats/typed-value.ts';

const SHOWN_BYTES = 60;

export function hasSpan(slot: Slot): boolean {
  return slot.kind === Kind.Text || slot.kind === Kind.Digits || slot.kind === Kind.Bytes;
}

export function isScalar({ kind }: { readonly kind: Kind }): boolean {
  return kind > Kind.Null && kind < Kind.Object;
}

export function isNumeric(slot: Slot): boolean {
  return slot.kind >= Kind.Integer && slot.kind <= Kind.Digits;
}

export function spanEquals(
  slot: Slot,
  bytes: Buffer,
  start: number = 0,
  end: number = bytes.length,
): boolean {
  if (slot.end - slot.start !== end - start) return false;
  // Names and ids mostly differ at their ends.
  for (let at = end - 1, own = slot.end - 1; at >= start; at--, own--)
    if (slot.bytes[own] !== bytes[at]) return false;
  return true;
}

export function isSameScalar(left: Slot, right: Slot): boolean {
  if (left.kind !== right.kind) return false;
  if (hasSpan(left)) return spanEquals(left, right.bytes, right.start, right.end);
  return left.kind === Kind.BigInteger ? left.big === right.big : Object.is(left.number, right.number);
}

/** A few words with a number each, found in any letter case and without allocating. */
export class Words {
  private readonly entries: readonly { readonly letters: Buffer; readonly value: number }[];

  constructor(values: Readonly<Record<string, number>>) {
    this.entries = Object.entries(values).map(([word, value]) => ({ letters: Buffer.from(word), value }));
  }

  find(bytes: Buffer, start: number, end: number): number | undefined {
    for (const { letters, value } of this.entries) {
      if (letters.length !== end - start) continue;
      let matched = 0;
      while (matched < letters.length && lowerCase(bytes[start + matched]) === letters[matched]) matched++;
      if (matched === letters.length) return value;
    }
    return undefined;
  }
}

export function lowerCase(byte: number): number {
  return byte >= 0x41 && byte <= 0x5a ? byte | 0x20 : byte;
}

/** A scalar as text. What the schema calls a decimal or a time is spelled as one. */
export function textOf(slot: Slot): string {
  const raw = rawValue(slot);
  if (slot.logicalType && typeof raw !== 'string') {
    const isSpellable = slot.logicalType.is === 'float32' ? Number.isFinite(raw) : slot.kind !== Kind.Double;
    if (isSpellable) return typedJson(raw, slot.logicalType).replaceAll('"', '');
  }
  return Object.is(raw, -0) ? '-0' : String(raw);
}

function rawValue(slot: Slot): string | number | bigint | Buffer {
  switch (slot.kind) {
    case Kind.Boolean:
      return slot.number ? 'true' : 'false';
    case Kind.BigInteger:
      return slot.big;
    case Kind.Bytes:
      return slot.bytes.subarray(slot.start, slot.end);
    case Kind.Text:
      return slot.text();
    case Kind.Digits:
      return slot.logicalType && /^-?\d+$/.test(slot.text()) ? BigInt(slot.text()) : slot.text();
    default:
      return slot.number;
  }
}

/** A value for an error message: short, and on one line. */
export function describeSlot(slot: Slot): string {
  const isCut = hasSpan(slot) && slot.end - slot.start > SHOWN_BYTES;
  const shownEnd = isCut ? slot.start + SHOWN_BYTES : slot.end;
  const ellipsis = isCut ? '…' : '';
  switch (slot.kind) {
    case Kind.Absent:
      return 'absent';
    case Kind.Null:
      return 'null';
    case Kind.Object:
      return 'an object';
    case Kind.Array:
      return 'an array';
    case Kind.Text:
      return JSON.stringify(slot.bytes.toString('utf8', slot.start, shownEnd) + ellipsis);
    case Kind.Digits:
      return slot.bytes.toString('latin1', slot.start, shownEnd) + ellipsis;
    default:
      if (slot.logicalType?.is === 'decimal' && (isCut || Math.abs(slot.logicalType.scale) > SHOWN_BYTES)) {
        return `a decimal with scale ${slot.logicalType.scale}`;
      }
      if (slot.kind !== Kind.Bytes || slot.logicalType) return textOf(slot).slice(0, 3 * SHOWN_BYTES);
      return `the bytes 0x${slot.bytes.toString('hex', slot.start, shownEnd)}${ellipsis}`;
  }
}

/** Turns strings into Text slots through one reused buffer. */
export class TextBuffer {
  private readonly own: Slot = new Slot();
  private bytes: Buffer = Buffer.allocUnsafeSlow(64);

  /** The span is valid until the next call. */
  fill(text: string, slot: Slot = this.own): Slot {
    if (3 * text.length > this.bytes.length) this.bytes = Buffer.allocUnsafeSlow(3 * text.length);
    const { bytes } = this;
    // Numbers and topics are short ASCII, for which the call into the platform is most of the cost.
    let length = 0;
    while (length < text.length && text.charCodeAt(length) < 0x80) bytes[length] = text.charCodeAt(length++);
    slot.setSpan(Kind.Text, bytes, 0, length === text.length ? length : bytes.write(text));
    return slot;
  }
}
