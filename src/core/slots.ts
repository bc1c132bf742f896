import { constants } from 'node:buffer';
import { BadMessage } from './errors.ts';
import type { Span } from './message.ts';

/** What a decoder found at a path. */
export const Kind = {
  Absent: 0,
  Null: 1,
  /** `number` is 0 or 1. */
  Boolean: 2,
  /** `number` is a safe integer. */
  Integer: 3,
  /** `big` is an integer from a binary format that is too large for `number`. */
  BigInteger: 4,
  /** `number` is a float from a binary format, NaN or an infinity. */
  Double: 5,
  /** The span is a number as decimal text, and `number` is the nearest double. */
  Digits: 6,
  /** The span is valid UTF-8, with no escapes left. */
  Text: 7,
  Bytes: 8,
  Object: 9,
  Array: 10,
} as const;
export type Kind = (typeof Kind)[keyof typeof Kind];

export type TimeUnit = 's' | 'ms' | 'us' | 'ns';

/** What the writer's schema says that a value stands for. */
export type LogicalType =
  /** The unscaled value is an integer, or big-endian two's-complement bytes. */
  | { readonly is: 'decimal'; readonly scale: number }
  | { readonly is: 'instant' | 'local-instant' | 'time' | 'duration'; readonly unit: TimeUnit }
  /** Days since 1970. */
  | { readonly is: 'date' }
  | { readonly is: 'float32' };

const NO_BYTES: Buffer = Buffer.alloc(0);

/** One value, as exact conversions and conditions read it. Only the fields that `kind` names are valid. */
export class Slot implements Span {
  kind: Kind = Kind.Absent;
  // Starts as a double, so that V8 never has to change the field's representation.
  number: number = Number.NaN;
  big: bigint = 0n;
  bytes: Buffer = NO_BYTES;
  start: number = 0;
  end: number = 0;
  logicalType: LogicalType | undefined = undefined;

  setNumber(kind: Kind, number: number): void {
    this.kind = kind;
    this.number = number;
  }

  setSpan(kind: Kind, bytes: Buffer, start: number, end: number): void {
    this.kind = kind;
    // Storing a reference costs a write barrier, and it is mostly the same one.
    if (this.bytes !== bytes) this.bytes = bytes;
    this.start = start;
    this.end = end;
  }

  setText(text: string): void {
    const bytes = Buffer.from(text);
    this.setSpan(Kind.Text, bytes, 0, bytes.length);
  }

  /** The span as a string. */
  text(): string {
    if (this.end - this.start > constants.MAX_STRING_LENGTH)
      throw new BadMessage(`a text of ${this.end - this.start} bytes is too long to convert`);
    return this.bytes.toString('utf8', this.start, this.end);
  }
}

/**
 * A node in the tree of paths that a mapping uses. The tree is complete before a decoder sees it.
 * One value can be asked for in several ways at once (by name, as one of `each`, as JSON), and a decoder serves all.
 */
export class Projection {
  /** Where in a frame the value's cell is. */
  readonly slot: number;
  readonly fields: Map<string, Projection> = new Map();
  readonly elements: Map<number, Projection> = new Map();
  /** The root of the frame that each element of an array, or each member of an object, gets. */
  each: Projection | undefined = undefined;
  /** False when `each` matters only if the value is an array. */
  eachMember: boolean = false;
  /** The slot that gets the value's JSON text, unless the value is absent or null. */
  jsonSlot: number | undefined = undefined;
  /** On the root of a child's frame: the slot that gets the member's name. It stays absent in arrays. */
  nameSlot: number | undefined = undefined;

  /** With no argument, the root of a new frame. */
  constructor(private readonly layout: { size: number } = { size: 0 }) {
    this.slot = layout.size++;
  }

  get frameSize(): number {
    return this.layout.size;
  }

  /** Adds a member by name or an element by index. */
  child(step: string | number): Projection {
    const children: Map<string | number, Projection> = typeof step === 'string' ? this.fields : this.elements;
    const child = children.get(step) ?? new Projection(this.layout);
    children.set(step, child);
    return child;
  }

  /** Adds every element of an array and, if asked, every member of an object. */
  repeat(options: { members: boolean }): Projection {
    this.eachMember ||= options.members;
    this.each ??= new Projection();
    return this.each;
  }

  json(): number {
    this.jsonSlot ??= this.layout.size++;
    return this.jsonSlot;
  }

  name(): number {
    this.nameSlot ??= this.layout.size++;
    return this.nameSlot;
  }
}
