import { BadMessage } from '../core/errors.ts';
import { type Frames, Kind, type Slot } from '../core/slots.ts';
import { describeSlot } from './convert/spelling.ts';
import type { Placeholder } from './envelopes/debezium-placeholder.ts';
import type { ExplodeOptions } from './options.ts';
import { type Path, pathText } from './path.ts';
import { looseRef, PathScope, type SlotRef } from './scope.ts';

interface Branch {
  readonly path: string;
  readonly ref: SlotRef;
  readonly placeholder: Placeholder | undefined;
  readonly name: Buffer | undefined;
  /** Where its layouts begin among those of `item`. */
  readonly firstLayout: number;
}

/** Makes each element of some arrays, or each member of some objects, the `item` in turn. */
export class Explode {
  readonly branches: readonly Branch[];
  readonly item: SlotRef;
  readonly branchName: SlotRef = looseRef();
  private itemKey: SlotRef | undefined = undefined;
  private branch: Branch;
  private index: number = 0;

  constructor(
    options: ExplodeOptions,
    refOf: (path: Path) => SlotRef,
    placeholderAt: (path: Path) => Placeholder | undefined,
  ) {
    let layouts = 0;
    this.branches = options.map(({ name, path }) => {
      const ref = refOf(path);
      const firstLayout = layouts;
      layouts += ref.projections.length;
      return {
        path: pathText(path),
        ref,
        placeholder: placeholderAt(path),
        firstLayout,
        name: name === undefined ? undefined : Buffer.from(name),
      };
    });
    this.item = new PathScope(this.branches.flatMap(({ ref }) => ref.childLayouts({ members: true }))).root;
    this.branch = this.branches[0];
  }

  /** Holds the member's name, or the element's index. */
  itemKeyRef(): SlotRef {
    this.itemKey ??= this.item.name();
    return this.itemKey;
  }

  /** An empty or null branch gives no rows. A message with no branch at all is not what the config expects. */
  check(): BadMessage | undefined {
    let isAnyPresent = false;
    for (const { path, ref, placeholder } of this.branches) {
      if (placeholder?.isPresent()) {
        return new BadMessage(
          `${path} is Debezium's placeholder for an unchanged value, so its rows cannot be updated; have the database send whole rows (REPLICA IDENTITY FULL)`,
        );
      }
      const { kind } = ref.slot;
      if (kind > Kind.Null && kind < Kind.Object) {
        return new BadMessage(
          `${path} is ${describeSlot(ref.slot)}, but explode needs an array or an object`,
        );
      }
      isAnyPresent ||= kind !== Kind.Absent;
    }
    if (isAnyPresent) return undefined;
    const paths = this.branches.map(({ path }) => path).join(' or ');
    return new BadMessage(
      `there is no ${paths} to explode; correct the path, or skip such messages with where`,
    );
  }

  /** Gives the branch's number of items. */
  enter(branch: Branch): number {
    this.branch = branch;
    if (branch.name) this.branchName.slot.setSpan(Kind.Text, branch.name, 0, branch.name.length);
    const { kind, children } = branch.ref.slot;
    return kind >= Kind.Object && children !== undefined ? children.count : 0;
  }

  select(index: number): void {
    const { ref, firstLayout } = this.branch;
    this.index = index;
    this.item.scope.bind((ref.slot.children as Frames).at(index), firstLayout + ref.scope.layout);
    if (ref.slot.kind === Kind.Array) this.itemKey?.slot.setNumber(Kind.Integer, index);
  }

  /** Names the selected item, for errors. */
  describe(): string {
    const name: Slot | undefined = this.itemKey?.slot;
    if (name?.kind === Kind.Text) return `${this.branch.path}[${describeSlot(name)}]`;
    const isArray = this.branch.ref.slot.kind === Kind.Array;
    return isArray ? `${this.branch.path}[${this.index}]` : `member ${this.index + 1} of ${this.branch.path}`;
  }
}
