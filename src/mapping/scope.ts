import { type Frame, Frames, Kind, Slot, Want } from '../core/slots.ts';
import type { Step } from './path.ts';

/**
 * What a path's root stands for just now. That can be any of several nodes of the tree of wanted paths, its
 * layouts: a Debezium `value` is `after` or `before`, and an `item` belongs to one of the branches.
 */
export class Scope {
  readonly root: Place;
  layout: number = -1;
  private frame: Frame = [];
  private readonly places: Place[] = [];

  constructor(layouts: readonly Want[]) {
    this.root = new Place(this, layouts);
  }

  add(place: Place): void {
    this.places.push(place);
  }

  /** Points every place at its slot. Frames are reused, so there is mostly nothing to do. */
  bind(frame: Frame, layout: number): void {
    if (frame === this.frame && layout === this.layout) return;
    this.frame = frame;
    this.layout = layout;
    const places = this.places;
    for (let index = 0; index < places.length; index++) {
      places[index].slot = frame[places[index].slotIndexes[layout]];
    }
  }

  switchTo(layout: number): void {
    this.bind(this.frame, layout);
  }

  /** A place's slot under another layout of the same frame. */
  peek(place: Place, layout: number): Slot {
    return this.frame[place.slotIndexes[layout]];
  }
}

/** A path within a scope. All places are made before the first message is read. */
export class Place {
  slot: Slot = new Slot();
  /** The slot's text as a string, where its source has one: topics, captures and constants. */
  text: string | undefined = undefined;
  readonly scope: Scope;
  readonly wants: readonly Want[];
  readonly slotIndexes: readonly number[];
  private readonly members: Map<Step, Place> = new Map();
  private jsonPlace: Place | undefined = undefined;

  constructor(scope: Scope, wants: readonly Want[], slotOf: (want: Want) => number = (want) => want.slot) {
    this.scope = scope;
    this.wants = wants;
    this.slotIndexes = wants.map(slotOf);
    scope.add(this);
  }

  at(...[step, ...rest]: readonly Step[]): Place {
    if (step === undefined) return this;
    const wants = this.wants.map((want) => want.child(step));
    const member = this.members.get(step) ?? new Place(this.scope, wants);
    this.members.set(step, member);
    return member.at(...rest);
  }

  /** Holds the value's JSON text. */
  json(): Place {
    this.jsonPlace ??= new Place(this.scope, this.wants, (want) => want.json());
    return this.jsonPlace;
  }

  /** On the root of a scope of children: holds the member's name. */
  name(): Place {
    const name = new Place(this.scope, this.wants, (want) => want.name());
    // The JSON that a decoder gives here is the member's, not its name's.
    name.jsonPlace = loosePlace();
    return name;
  }

  /** About how large the value is, as far as it is wanted. */
  byteLength(): number {
    return Math.max(bytesIn(this.slot), this.jsonPlace ? bytesIn(this.jsonPlace.slot) : 0);
  }

  /** The layouts of this value's children, in the order of its own. */
  childLayouts(options: { members: boolean }): Want[] {
    return this.wants.map((want) => want.repeat(options));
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
  readonly current: Place;
  private readonly parent: Place;

  constructor(parent: Place, options: { members: boolean }) {
    this.parent = parent;
    this.current = new Scope(parent.childLayouts(options)).root;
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
  peek(index: number, place: Place): Slot {
    return (this.parent.slot.children as Frames).at(index)[place.slotIndexes[this.parent.scope.layout]];
  }
}

/** A place for a value that no decoder supplies. */
export function loosePlace(): Place {
  return new Scope([new Want()]).root;
}

/** Gives a loose place, and all that is wanted below it, a frame of absent slots. */
export function frameFor(place: Place): Frame {
  const frame = new Frames(place.wants[0]).add();
  place.scope.bind(frame, 0);
  return frame;
}
