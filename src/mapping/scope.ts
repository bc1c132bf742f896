import { type Frame, Frames, Kind, Projection, Slot } from '../core/slots.ts';
import type { PathStep } from './path.ts';

/**
 * The paths under one root, such as `value`. The root can lie at any of several nodes of the projection, called its
 * layouts: a Debezium `value` is `after` or `before`, and an `item` belongs to one of the branches.
 */
export class PathScope {
  readonly root: SlotRef;
  layout: number = -1;
  private frame: Frame = [];
  private readonly refs: SlotRef[] = [];

  constructor(layouts: readonly Projection[]) {
    this.root = new SlotRef(this, layouts);
  }

  add(ref: SlotRef): void {
    this.refs.push(ref);
  }

  /** Points every ref at its slot. Frames are reused, so there is mostly nothing to do. */
  bind(frame: Frame, layout: number): void {
    if (frame === this.frame && layout === this.layout) return;
    this.frame = frame;
    this.layout = layout;
    const refs = this.refs;
    for (let index = 0; index < refs.length; index++) {
      refs[index].slot = frame[refs[index].slotIndexes[layout]];
    }
  }

  switchTo(layout: number): void {
    this.bind(this.frame, layout);
  }

  /** A ref's slot under another layout of the same frame. */
  peek(ref: SlotRef, layout: number): Slot {
    return this.frame[ref.slotIndexes[layout]];
  }
}

/** Points at the slot that a path has in the current record. All refs are made before the first message is read. */
export class SlotRef {
  slot: Slot = new Slot();
  /** The slot's text as a string, where its source has one: topics, captures and constants. */
  text: string | undefined = undefined;
  readonly slotIndexes: readonly number[];
  readonly members: Map<PathStep, SlotRef> = new Map();
  private jsonRef: SlotRef | undefined = undefined;

  constructor(
    readonly scope: PathScope,
    readonly projections: readonly Projection[],
    slotOf: (projection: Projection) => number = (projection) => projection.slot,
  ) {
    this.slotIndexes = projections.map(slotOf);
    scope.add(this);
  }

  at(...[step, ...rest]: readonly PathStep[]): SlotRef {
    if (step === undefined) return this;
    const projections = this.projections.map((projection) => projection.child(step));
    const member = this.members.get(step) ?? new SlotRef(this.scope, projections);
    this.members.set(step, member);
    return member.at(...rest);
  }

  /** Holds the value's JSON text. */
  json(): SlotRef {
    this.jsonRef ??= new SlotRef(this.scope, this.projections, (projection) => projection.json());
    return this.jsonRef;
  }

  /** On the root of a scope of children: holds the member's name. */
  name(): SlotRef {
    const name = new SlotRef(this.scope, this.projections, (projection) => projection.name());
    // The JSON that a decoder gives here is the member's, not its name's.
    name.jsonRef = looseRef();
    return name;
  }

  /** About how large the value is, counting only its projected parts. */
  byteLength(): number {
    return Math.max(bytesIn(this.slot), this.jsonRef ? bytesIn(this.jsonRef.slot) : 0);
  }

  /** The layouts of this value's children, one for each of its own layouts. */
  childLayouts(options: { members: boolean }): Projection[] {
    return this.projections.map((projection) => projection.repeat(options));
  }
}

function bytesIn({ kind, start, end, children }: Slot): number {
  if (kind < Kind.Object) return kind >= Kind.Digits ? end - start : 0;
  let sum = 0;
  for (let index = 0; children && index < children.count; index++) {
    for (const slot of children.at(index)) sum += bytesIn(slot);
  }
  return sum;
}

/** Walks the elements of an array, or the members of an object. */
export class Children {
  /** The child that was selected last. */
  readonly current: SlotRef;
  private readonly parent: SlotRef;

  constructor(parent: SlotRef, options: { members: boolean }) {
    this.parent = parent;
    this.current = new PathScope(parent.childLayouts(options)).root;
  }

  /** Valid only while the parent is an array or an object. */
  get count(): number {
    return this.parent.slot.children?.count ?? 0;
  }

  select(index: number): Slot {
    this.current.scope.bind((this.parent.slot.children as Frames).at(index), this.parent.scope.layout);
    return this.current.slot;
  }

  /** A slot of a child, without selecting it. */
  peek(index: number, ref: SlotRef): Slot {
    return (this.parent.slot.children as Frames).at(index)[ref.slotIndexes[this.parent.scope.layout]];
  }
}

/** A ref for a value that no decoder supplies. */
export function looseRef(): SlotRef {
  return new PathScope([new Projection()]).root;
}

/** Gives a loose ref, and the paths below it, a frame of absent slots. */
export function frameFor(ref: SlotRef): Frame {
  const frame = new Frames(ref.projections[0]).add();
  ref.scope.bind(frame, 0);
  return frame;
}
