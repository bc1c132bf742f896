import { type Cell, Cells, type Frame } from '../core/cells.ts';
import { type Kind, Projection, Slot } from '../core/slots.ts';
import type { PathStep } from './path.ts';

/**
 * The paths under one root, such as `value`. The root can lie at any of several nodes of the projection, called its
 * layouts: a Debezium `value` is `after` or `before`, and an `item` belongs to one of the branches.
 */
export class PathScope {
  readonly root: SlotRef;
  frame: Frame = 0;
  layout: number = 0;

  constructor(
    readonly cells: Cells,
    layouts: readonly Projection[] = [new Projection()],
  ) {
    this.root = new SlotRef(this, layouts);
  }

  bind(frame: Frame, layout: number): void {
    this.frame = frame;
    this.layout = layout;
  }

  /** For values that no decoder supplies: binds the scope to a new frame of absent cells. */
  bindNew(): void {
    this.frame = this.cells.addFrame(this.root.projections[0]);
  }
}

/** Finds a path's cell in the frame that its scope is bound to. All refs are made before the first message is read. */
export class SlotRef {
  readonly cells: Cells;
  /** By layout. */
  readonly slotIndexes: readonly number[];
  readonly members: Map<PathStep, SlotRef> = new Map();
  private readonly loaded: Slot = new Slot();
  private jsonRef: SlotRef | undefined = undefined;

  constructor(
    readonly scope: PathScope,
    readonly projections: readonly Projection[],
    slotOf: (projection: Projection) => number = (projection) => projection.slot,
  ) {
    this.cells = scope.cells;
    this.slotIndexes = projections.map(slotOf);
  }

  get cell(): Cell {
    return this.scope.frame + this.slotIndexes[this.scope.layout];
  }

  get kind(): Kind {
    return this.cells.kindOf(this.cell);
  }

  /** The value, in a slot that the next call reuses. */
  load(): Slot {
    return this.cells.load(this.cell, this.loaded);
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
    return Math.max(this.cells.byteLength(this.cell), this.jsonRef?.byteLength() ?? 0);
  }

  /** The layouts of this value's children, one for each of its own layouts. */
  childLayouts(options: { members: boolean }): Projection[] {
    return this.projections.map((projection) => projection.repeat(options));
  }
}

/** Walks the elements of an array, or the members of an object. */
export class Children {
  /** The child that was selected last. */
  readonly current: SlotRef;

  constructor(
    private readonly parent: SlotRef,
    options: { members: boolean },
  ) {
    this.current = new PathScope(parent.cells, parent.childLayouts(options)).root;
  }

  get count(): number {
    return this.parent.cells.childCount(this.parent.cell);
  }

  /** Children are linked, so they are selected in order from 0 on. */
  select(index: number): SlotRef {
    const { parent, current } = this;
    current.scope.bind(parent.cells.childAt(parent.cell, index, current.scope.frame), parent.scope.layout);
    return current;
  }
}

/** A ref with cells of its own, which no chunk changes. It is absent until they are filled. */
export function looseRef(): SlotRef {
  return new PathScope(new Cells()).root;
}
