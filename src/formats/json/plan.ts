import { mixHash } from '../../core/byte-view.ts';
import type { Cells, Frame } from '../../core/cells.ts';
import { Kind, Projection } from '../../core/slots.ts';
import { NameIndex } from './name-index.ts';

// Where names are data, they never repeat, so only so many are remembered.
const MAX_UNWANTED_MEMBERS = 4096;
/** An unwanted object's plan takes as much memory as this many members. */
const MEMBERS_PER_PLAN = 64;
const MAX_LABEL_BYTES = 256;
const NO_LABEL = 2 ** 29;
/** A label of up to four words is compared without a loop. */
const SHORT_LABEL_BYTES = 16;
const RECENT_BITS = 10;

/**
 * A name in an object, and how it was last written. Its label is all that stands between the comma
 * and the value, such as `\n  "price": `, so one comparison passes indentation, name and colon.
 */
export class JsonMember {
  /** The member that came after this one last time. */
  next: JsonMember = this;
  labelLength: number = NO_LABEL;
  /** For an object that is not wanted, since known labels make it quicker to check too. */
  unwantedPlan: JsonPlan | undefined = undefined;
  readonly wantsJson: boolean;
  /** Negative when the value is not wanted. */
  readonly slot: number;
  // The label as words, and where they lie in it. In a short label they overlap.
  private firstWord: number = 0;
  private secondWord: number = 0;
  private thirdWord: number = 0;
  private lastWord: number = 0;
  private secondAt: number = 0;
  private thirdAt: number = 0;
  private readonly furtherWords: number[] = [];

  constructor(
    /** Undefined when the value is not wanted. */
    readonly plan: JsonPlan | undefined,
  ) {
    this.wantsJson = plan?.jsonSlot !== undefined;
    this.slot = plan?.slot ?? -1;
  }

  isAt(view: DataView, start: number, end: number): boolean {
    const last = start + this.labelLength - 4;
    if (last + 4 > end) return false;
    const differences =
      (view.getInt32(start, true) ^ this.firstWord) |
      (view.getInt32(start + this.secondAt, true) ^ this.secondWord) |
      (view.getInt32(start + this.thirdAt, true) ^ this.thirdWord) |
      (view.getInt32(last, true) ^ this.lastWord);
    return (
      differences === 0 && (this.labelLength <= SHORT_LABEL_BYTES || this.hasFurtherWords(view, start, last))
    );
  }

  learnLabel(view: DataView, start: number, end: number): void {
    const length = end - start;
    if (length < 4 || length > MAX_LABEL_BYTES) return;
    this.labelLength = length;
    this.secondAt = Math.min(4, length - 4);
    this.thirdAt = Math.min(8, length - 4);
    this.firstWord = view.getInt32(start, true);
    this.secondWord = view.getInt32(start + this.secondAt, true);
    this.thirdWord = view.getInt32(start + this.thirdAt, true);
    this.lastWord = view.getInt32(end - 4, true);
    for (let at = start + SHORT_LABEL_BYTES - 4, index = 0; at < end - 4; at += 4)
      this.furtherWords[index++] = view.getInt32(at, true);
  }

  private hasFurtherWords(view: DataView, start: number, last: number): boolean {
    for (let at = start + SHORT_LABEL_BYTES - 4, index = 0; at < last; at += 4)
      if (view.getInt32(at, true) !== this.furtherWords[index++]) return false;
    return true;
  }
}

/** Where `JsonPlan.recent` keeps a name, given its opening and its closing quote. */
export function recentIndex(view: DataView, quote: number, closingQuote: number): number {
  const hash = mixHash(
    mixHash(0, view.getInt32(quote, true)),
    view.getInt32(Math.max(quote, closingQuote - 3), true),
  );
  return hash >>> (32 - RECENT_BITS);
}

/** How many more unwanted members may be remembered. */
interface Allowance {
  members: number;
}

/** A wanted path, laid out for the JSON reader, with what it has learnt about the objects there. */
export class JsonPlan {
  readonly slot: number;
  readonly jsonSlot: number | undefined;
  readonly hasFields: boolean;
  readonly elements: ReadonlyMap<number, JsonPlan>;
  readonly each: Repeat | undefined;
  /** A dummy member, whose `next` predicts the first one. */
  readonly opening: JsonMember = new JsonMember(undefined);
  /** The member that was read last in the object being read. */
  current: JsonMember = this.opening;
  /** A second guess, by a hash of the name's first and last word, for members that come in any order. */
  readonly recent: JsonMember[];
  /** This path's slots, and those of the paths under it. */
  private readonly slots: readonly number[];
  private readonly names: NameIndex | undefined;
  private readonly members: JsonMember[] = [];
  private readonly allowance: Allowance;
  /** Stands for every name that is not remembered. */
  private readonly stranger: JsonMember = new JsonMember(undefined);

  /** `allowance` is given for an unwanted object, and is that of the wanted one around it. */
  constructor(projection: Projection, allowance?: Allowance) {
    const hasMembers = projection.fields.size > 0 || allowance !== undefined;
    this.allowance = allowance ?? { members: MAX_UNWANTED_MEMBERS };
    this.slot = projection.slot;
    this.jsonSlot = projection.jsonSlot;
    this.hasFields = projection.fields.size > 0;
    this.elements = new Map(
      Array.from(projection.elements, ([index, element]) => [index, new JsonPlan(element)]),
    );
    this.each = projection.each && new Repeat(projection.each, projection.eachMember);
    this.recent = Array.from({ length: hasMembers ? 2 ** RECENT_BITS : 0 }, () => this.stranger);
    this.slots = slotsUnder(projection);
    this.names = hasMembers ? new NameIndex() : undefined;
    for (const [name, field] of projection.fields) {
      const bytes = new TextEncoder().encode(name);
      this.names?.intern(new DataView(bytes.buffer), 0, bytes.length);
      this.members.push(new JsonMember(new JsonPlan(field)));
    }
  }

  memberNamed(view: DataView, start: number, end: number): JsonMember {
    const { names } = this;
    if (names === undefined) return this.stranger;
    const index = names.find(view, start, end);
    if (index >= 0) return this.members[index];
    if (this.allowance.members <= 0 || end - start > MAX_LABEL_BYTES) return this.stranger;
    this.allowance.members--;
    const member = new JsonMember(undefined);
    names.intern(view, start, end);
    this.members.push(member);
    return member;
  }

  /** Undefined once enough has been remembered. */
  planOfUnwanted(member: JsonMember): JsonPlan | undefined {
    if (member.unwantedPlan === undefined && this.allowance.members > 0) {
      this.allowance.members -= MEMBERS_PER_PLAN;
      member.unwantedPlan = new JsonPlan(new Projection(), this.allowance);
    }
    return member.unwantedPlan;
  }

  clear(cells: Cells, frame: Frame): void {
    for (const slot of this.slots) cells.kinds[frame + slot] = Kind.Absent;
  }
}

/** What is wanted of each child of a repeated path. */
export class Repeat {
  readonly plan: JsonPlan;
  /** The names so far in the object being read. */
  readonly names: NameIndex = new NameIndex();
  /** The frame of each of those names. */
  readonly frames: Frame[] = [];

  constructor(
    readonly projection: Projection,
    /** False when only arrays repeat. */
    readonly members: boolean,
  ) {
    this.plan = new JsonPlan(projection);
  }
}

function slotsUnder(projection: Projection): number[] {
  const own = projection.jsonSlot === undefined ? [projection.slot] : [projection.slot, projection.jsonSlot];
  return [...own, ...[...projection.fields.values(), ...projection.elements.values()].flatMap(slotsUnder)];
}
