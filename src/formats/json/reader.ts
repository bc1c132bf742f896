import type { Cell, Cells, Frame, Frames } from '../../core/cells.ts';
import type { Limits } from '../../core/limits.ts';
import type { Span } from '../../core/message.ts';
import { Kind, type Projection, Slot } from '../../core/slots.ts';
import { FrameBudget, tooDeep } from '../limits.ts';
import { Input, UNWANTED } from './input.ts';
import { readNumber } from './numbers.ts';
import { type JsonMember, JsonPlan, type Repeat, recentIndex } from './plan.ts';
import { plainStringEnd, StringReader } from './strings.ts';
import { readWord } from './words.ts';

// Constants of this file, which V8 folds into its loops.
const { Absent: ABSENT, Null: NULL, Text: TEXT, Object: OBJECT } = Kind;
const NO_CELL: Cell = UNWANTED;

const SPACE = 0x20;
const QUOTE = 0x22;
const COMMA = 0x2c;
const MINUS = 0x2d;
const NINE = 0x39;
const COLON = 0x3a;
const OPEN_BRACKET = 0x5b;
const CLOSE_BRACKET = 0x5d;
const OPEN_BRACE = 0x7b;
const CLOSE_BRACE = 0x7d;

/** Walks JSON into cells. Methods take the position of a token, and give the position after what they read. */
export class JsonReader {
  readonly input: Input = new Input();
  private readonly strings: StringReader = new StringReader(this.input);
  private readonly name: Slot = new Slot();
  private readonly root: JsonPlan;
  private readonly budget: FrameBudget;
  /** Where the value of the member that `findMember` gave begins. */
  private valueStart: number = 0;

  constructor(
    projection: Projection,
    private readonly limits: Limits,
  ) {
    this.root = new JsonPlan(projection);
    this.budget = new FrameBudget(limits);
  }

  open(payload: Span, cells: Cells): number {
    this.budget.reset();
    return this.input.open(payload, cells);
  }

  readRecord(at: number, records: Frames): number {
    return this.readValue(at, this.root, this.budget.addTo(records), 0);
  }

  private readValue(from: number, plan: JsonPlan, frame: Frame, depth: number): number {
    const { input } = this;
    const { cells } = input;
    const cell = frame + plan.slot;
    // A name has come twice, and nothing of its earlier value may remain.
    if (cells.kinds[cell] !== ABSENT) plan.clear(cells, frame);
    const start = input.byteAt(from) > SPACE ? from : input.skipSpace(from);
    const byte = input.byteAt(start);
    let end: number;
    if (byte === QUOTE) end = this.strings.read(start, cell);
    else if (byte <= NINE) end = readNumber(input, start, cell, this.limits);
    else if (byte === OPEN_BRACE) end = this.readObject(start, plan, frame, depth + 1);
    else if (byte === OPEN_BRACKET) end = this.readArray(start, plan, frame, depth + 1);
    else end = readWord(input, start, cell);
    if (plan.jsonSlot !== undefined && cells.kinds[cell] !== NULL) {
      this.strings.requireUtf8(start, end);
      cells.setSpanIn(frame + plan.jsonSlot, TEXT, input.bufferId, start, end);
    }
    return end;
  }

  private readObject(brace: number, plan: JsonPlan, frame: Frame, depth: number): number {
    if (depth > this.limits.nesting) throw tooDeep(this.limits);
    this.input.cells.setContainer(frame + plan.slot, OBJECT);
    if (plan.each?.members) {
      const afterMembers = this.readEachMember(brace, plan.each, frame + plan.slot, depth);
      if (!plan.hasFields) return afterMembers;
    }
    return plan.hasFields ? this.readFields(brace, plan, frame, depth) : this.skipObject(brace, depth);
  }

  /** Most of a message passes through this loop, so it reads the common scalars itself. */
  private readFields(brace: number, plan: JsonPlan, frame: Frame, depth: number): number {
    const { input, limits } = this;
    const { bytes, view, end, cells, bufferId } = input;
    let previous = plan.opening;
    let at = brace;
    for (;;) {
      let member = previous.next;
      if (member.isAt(view, ++at, end)) {
        at += member.labelLength;
      } else {
        if (previous === plan.opening && input.byteAt(input.skipSpace(at)) === CLOSE_BRACE) {
          return input.skipSpace(at) + 1;
        }
        member = this.findMember(at, plan);
        previous.next = member;
        at = this.valueStart;
      }
      previous = member;

      const wanted = member.plan;
      const cell = wanted === undefined ? NO_CELL : frame + member.slot;
      const start = at;
      // A name that comes twice must first lose its earlier value, which `readValue` sees to.
      if (at < end && (wanted === undefined || (member.isLeaf && cells.kinds[cell] === ABSENT))) {
        const byte = bytes[at];
        if (byte === QUOTE) {
          const closingQuote = plainStringEnd(input, at);
          if (closingQuote >= 0) {
            if (wanted !== undefined) cells.setSpanIn(cell, TEXT, bufferId, at + 1, closingQuote);
            at = closingQuote + 1;
          }
        } else if (byte >= MINUS && byte <= NINE) {
          at = readNumber(input, at, cell, limits);
        } else if (byte > OPEN_BRACKET && byte < OPEN_BRACE) {
          at = readWord(input, at, cell);
        }
      }
      if (at === start)
        at = wanted === undefined ? this.skipValue(at, depth) : this.readValue(at, wanted, frame, depth);
      if (at < end && bytes[at] === COMMA) continue;
      at = input.skipSpace(at);
      if (input.byteAt(at) !== COMMA) return this.close(at, CLOSE_BRACE);
    }
  }

  private findMember(labelStart: number, plan: JsonPlan): JsonMember {
    const { input } = this;
    const quote = input.skipSpace(labelStart);
    const closingQuote = plainStringEnd(input, quote);
    // The hash takes whole words, which a name of under two bytes does not fill.
    if (closingQuote < quote + 3) return this.lookUpMember(labelStart, quote, plan);
    const index = recentIndex(input.view, quote, closingQuote);
    const guess = plan.recent[index];
    if (guess.isAt(input.view, labelStart, input.end)) {
      this.valueStart = labelStart + guess.labelLength;
      return guess;
    }
    plan.recent[index] = this.lookUpMember(labelStart, quote, plan);
    return plan.recent[index];
  }

  private lookUpMember(labelStart: number, quote: number, plan: JsonPlan): JsonMember {
    const { input, name } = this;
    const afterName = this.skipName(quote);
    const member = plan.memberNamed(this.strings.readName(quote, afterName, name), name.start, name.end);
    this.valueStart = this.skipColon(afterName);
    member.learnLabel(input.view, labelStart, this.valueStart);
    return member;
  }

  private readEachMember(brace: number, each: Repeat, parent: Cell, depth: number): number {
    const { input } = this;
    each.names.clear();
    let at = input.skipSpace(brace + 1);
    if (input.byteAt(at) === CLOSE_BRACE) return at + 1;
    for (;;) {
      const afterName = this.skipName(at);
      const child = this.childNamed(at, afterName, each, parent);
      if (each.projection.nameSlot !== undefined) this.strings.read(at, child + each.projection.nameSlot);
      at = input.skipSpace(this.readValue(this.skipColon(afterName), each.plan, child, depth));
      if (input.byteAt(at) !== COMMA) return this.close(at, CLOSE_BRACE);
      at = input.skipSpace(at + 1);
    }
  }

  /** A name that comes twice gets its earlier frame again. */
  private childNamed(
    quote: number,
    afterName: number,
    { names, frames, projection }: Repeat,
    parent: Cell,
  ): Frame {
    const { name } = this;
    const view = this.strings.readName(quote, afterName, name);
    const earlier = names.find(view, name.start, name.end);
    if (earlier >= 0) return frames[earlier];
    const child = this.budget.addChild(this.input.cells, parent, projection);
    frames[names.size] = child;
    names.add(view, name.start, name.end);
    return child;
  }

  private readArray(bracket: number, plan: JsonPlan, frame: Frame, depth: number): number {
    if (depth > this.limits.nesting) throw tooDeep(this.limits);
    const { input } = this;
    const { each, elements } = plan;
    const cell = frame + plan.slot;
    input.cells.setContainer(cell, Kind.Array);
    let start = input.skipSpace(bracket + 1);
    if (input.byteAt(start) === CLOSE_BRACKET) return start + 1;
    for (let index = 0; ; index++) {
      const element = elements.size === 0 ? undefined : elements.get(index);
      let end = start;
      if (element !== undefined) end = this.readValue(start, element, frame, depth);
      if (each)
        end = this.readValue(
          start,
          each.plan,
          this.budget.addChild(input.cells, cell, each.projection),
          depth,
        );
      if (end === start) end = this.skipValue(start, depth);
      end = input.skipSpace(end);
      if (input.byteAt(end) !== COMMA) return this.close(end, CLOSE_BRACKET);
      start = end + 1;
    }
  }

  private skipValue(from: number, depth: number): number {
    const { input } = this;
    const start = input.byteAt(from) > SPACE ? from : input.skipSpace(from);
    const byte = input.byteAt(start);
    if (byte === QUOTE) return this.strings.skip(start);
    if (byte <= NINE) return readNumber(input, start, NO_CELL, this.limits);
    if (byte !== OPEN_BRACE && byte !== OPEN_BRACKET) return readWord(input, start, NO_CELL);
    if (depth >= this.limits.nesting) throw tooDeep(this.limits);
    return byte === OPEN_BRACE ? this.skipObject(start, depth + 1) : this.skipArray(start, depth + 1);
  }

  private skipObject(brace: number, depth: number): number {
    const { input } = this;
    let at = input.skipSpace(brace + 1);
    if (input.byteAt(at) === CLOSE_BRACE) return at + 1;
    for (;;) {
      at = input.skipSpace(this.skipValue(this.skipColon(this.skipName(at)), depth));
      if (input.byteAt(at) !== COMMA) return this.close(at, CLOSE_BRACE);
      at = input.skipSpace(at + 1);
    }
  }

  private skipArray(bracket: number, depth: number): number {
    const { input } = this;
    let at = input.skipSpace(bracket + 1);
    if (input.byteAt(at) === CLOSE_BRACKET) return at + 1;
    for (;;) {
      at = input.skipSpace(this.skipValue(at, depth));
      if (input.byteAt(at) !== COMMA) return this.close(at, CLOSE_BRACKET);
      at++;
    }
  }

  private skipName(quote: number): number {
    if (this.input.byteAt(quote) !== QUOTE) throw this.input.expected('a name in double quotes', quote);
    return this.strings.skip(quote);
  }

  private skipColon(afterName: number): number {
    const { input } = this;
    const colon = input.skipSpace(afterName);
    if (input.byteAt(colon) !== COLON) throw input.expected("':'", colon);
    return input.skipSpace(colon + 1);
  }

  private close(at: number, closer: number): number {
    if (this.input.byteAt(at) === closer) return at + 1;
    throw this.input.expected(`',' or '${String.fromCharCode(closer)}'`, at);
  }
}
