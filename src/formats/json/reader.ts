import type { Cell, Cells, Frame, Frames } from '../../core/cells.ts';
import type { Limits } from '../../core/limits.ts';
import type { Span } from '../../core/message.ts';
import { Kind, type Projection } from '../../core/slots.ts';
import { FrameBudget, tooDeep } from '../limits.ts';
import { Input, UNWANTED } from './input.ts';
import { readKnownMembers, type ValueReader } from './members.ts';
import { readNumber } from './numbers.ts';
import { type JsonMember, JsonPlan, type Repeat, recentIndex } from './plan.ts';
import { Name, StringReader } from './strings.ts';
import { readWord } from './words.ts';

// Constants of this file, which V8 folds into its loops.
const { Absent: ABSENT, Null: NULL, Text: TEXT, Object: OBJECT } = Kind;
const NO_CELL: Cell = UNWANTED;

const SPACE = 0x20;
const QUOTE = 0x22;
const COMMA = 0x2c;
const NINE = 0x39;
const COLON = 0x3a;
const OPEN_BRACKET = 0x5b;
const CLOSE_BRACKET = 0x5d;
const OPEN_BRACE = 0x7b;
const CLOSE_BRACE = 0x7d;

/** Walks JSON into cells. Methods take the position of a token, and give the position after what they read. */
export class JsonReader implements ValueReader {
  readonly input: Input;
  private readonly strings: StringReader;
  private readonly name: Name = new Name();
  private readonly root: JsonPlan;
  private readonly budget: FrameBudget;

  constructor(
    projection: Projection,
    private readonly limits: Limits,
  ) {
    this.input = new Input(limits);
    this.strings = new StringReader(this.input);
    this.root = new JsonPlan(projection);
    this.budget = new FrameBudget(limits);
  }

  open(payload: Span, cells: Cells): number {
    this.budget.reset();
    return this.input.open(payload, cells);
  }

  readRecord(at: number, records: Frames): number {
    const { input, root } = this;
    const frame = this.budget.addTo(records);
    const isObject = root.jsonSlot === undefined && input.byteAt(at) === OPEN_BRACE;
    return isObject ? this.readObject(at, root, frame, 1) : this.readValue(at, root, frame, 0);
  }

  readValueOf(member: JsonMember, start: number, plan: JsonPlan, frame: Frame, depth: number): number {
    if (member.plan !== undefined) return this.readValue(start, member.plan, frame, depth);
    const isObject = this.input.byteAt(start) === OPEN_BRACE && depth < this.limits.nesting;
    const unwanted = isObject ? plan.planOfUnwanted(member) : undefined;
    return unwanted ? this.readFields(start, unwanted, frame, depth + 1) : this.skipValue(start, depth);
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
    else if (byte <= NINE) end = readNumber(input, start, cell);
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

  private readFields(brace: number, plan: JsonPlan, frame: Frame, depth: number): number {
    const { input } = this;
    plan.current = plan.opening;
    for (let at = brace; ; ) {
      let end = readKnownMembers(this, at, plan, frame, depth);
      if (input.byteAt(end) === CLOSE_BRACE) return end + 1;
      if (end === at || input.byteAt(end) === COMMA) {
        const first = input.skipSpace(end + 1);
        if (end === brace && input.byteAt(first) === CLOSE_BRACE) return first + 1;
        end = this.learnMember(end + 1, first, plan, frame, depth);
      }
      at = input.skipSpace(end);
      if (input.byteAt(at) !== COMMA) return this.close(at, CLOSE_BRACE);
    }
  }

  /** Reads a member whose label was not foreseen, and remembers it for the next object. */
  private learnMember(
    labelStart: number,
    quote: number,
    plan: JsonPlan,
    frame: Frame,
    depth: number,
  ): number {
    const { input, name } = this;
    const afterName = this.strings.readName(this.requireName(quote), name);
    const member = plan.memberNamed(name.view, name.start, name.end);
    const start = this.skipColon(afterName);
    member.learnLabel(input.view, labelStart, start);
    if (quote <= input.lastWordAt) plan.recent[recentIndex(input.view, quote, afterName - 1)] = member;
    plan.current.next = member;
    plan.current = member;
    return this.readValueOf(member, start, plan, frame, depth);
  }

  private readEachMember(brace: number, each: Repeat, parent: Cell, depth: number): number {
    const { input } = this;
    each.names.clear();
    let at = input.skipSpace(brace + 1);
    if (input.byteAt(at) === CLOSE_BRACE) return at + 1;
    for (;;) {
      const afterName = this.strings.readName(this.requireName(at), this.name);
      const child = this.childNamed(this.name, each, parent);
      if (each.projection.nameSlot !== undefined) this.strings.read(at, child + each.projection.nameSlot);
      at = input.skipSpace(this.readValue(this.skipColon(afterName), each.plan, child, depth));
      if (input.byteAt(at) !== COMMA) return this.close(at, CLOSE_BRACE);
      at = input.skipSpace(at + 1);
    }
  }

  /** A name that comes twice gets its earlier frame again. */
  private childNamed({ view, start, end }: Name, { names, frames, projection }: Repeat, parent: Cell): Frame {
    const { size } = names;
    const index = names.intern(view, start, end);
    if (index === size) frames[index] = this.budget.addChild(this.input.cells, parent, projection);
    return frames[index];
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
    if (byte <= NINE) return readNumber(input, start, NO_CELL);
    if (byte !== OPEN_BRACE && byte !== OPEN_BRACKET) return readWord(input, start, NO_CELL);
    if (depth >= this.limits.nesting) throw tooDeep(this.limits);
    return byte === OPEN_BRACE ? this.skipObject(start, depth + 1) : this.skipArray(start, depth + 1);
  }

  private skipObject(brace: number, depth: number): number {
    const { input } = this;
    let at = input.skipSpace(brace + 1);
    if (input.byteAt(at) === CLOSE_BRACE) return at + 1;
    for (;;) {
      at = input.skipSpace(this.skipValue(this.skipColon(this.strings.skip(this.requireName(at))), depth));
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

  private requireName(quote: number): number {
    if (this.input.byteAt(quote) !== QUOTE) throw this.input.expected('a name in double quotes', quote);
    return quote;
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
