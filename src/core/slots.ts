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
const MOST_KEPT_SLOTS: number = 2 ** 19;

/** Counts the slots of a list of frames and of all the lists below it. */
interface SlotTally {
  slots: number;
}

/** Holds the value at one projected path until the next message. Only the fields that `kind` names are valid. */
export class Slot implements Span {
  kind: Kind = Kind.Absent;
  // Starts as a double, so that V8 never has to change the field's representation.
  number: number = Number.NaN;
  big: bigint = 0n;
  bytes: Buffer = NO_BYTES;
  start: number = 0;
  end: number = 0;
  logicalType: LogicalType | undefined = undefined;
  /** One frame for each child, when the path is repeated and `kind` is Object or Array. */
  children: Frames | undefined = undefined;

  constructor(private readonly tally?: SlotTally) {}

  clear(): void {
    this.kind = Kind.Absent;
    this.logicalType = undefined;
  }

  setNumber(kind: Kind, number: number): void {
    this.kind = kind;
    this.number = number;
  }

  setBig(big: bigint): void {
    this.kind = Kind.BigInteger;
    this.big = big;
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

  /** Starts an empty list of children, each laid out for `each`. */
  resetChildren(each: Projection): Frames {
    this.children ??= new Frames(each, this.tally);
    this.children.count = 0;
    return this.children;
  }
}

/** The slots of one record, or of one child of a repeated path. `Projection.slot` indexes it. */
export type Frame = readonly Slot[];

/** A reused list of frames. */
export class Frames {
  count: number = 0;
  private readonly frames: Frame[] = [];

  constructor(
    private readonly root: Projection,
    private readonly tally: SlotTally = { slots: 0 },
  ) {}

  /** Empties an outermost list for the next message. */
  reset(): void {
    this.count = 0;
    // Each list keeps its greatest size, so messages with long lists at different paths would use ever more memory.
    if (this.tally.slots <= MOST_KEPT_SLOTS) return;
    this.frames.length = 0;
    this.tally.slots = 0;
  }

  /** Adds a frame whose slots are all absent. */
  add(): Frame {
    if (this.count === this.frames.length) {
      this.frames.push(Array.from({ length: this.root.frameSize }, () => new Slot(this.tally)));
      this.tally.slots += this.root.frameSize;
    }
    const frame = this.frames[this.count++];
    for (let index = 0; index < frame.length; index++) frame[index].clear();
    return frame;
  }

  at(index: number): Frame {
    return this.frames[index];
  }
}

/**
 * A node in the tree of paths that a mapping uses. The tree is complete before a decoder sees it.
 * One value can be asked for in several ways at once (by name, as one of `each`, as JSON), and a decoder serves all.
 */
export class Projection {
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
