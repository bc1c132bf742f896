import type { Cells } from '../core/cells.ts';
import { BadMessage } from '../core/errors.ts';
import { Kind } from '../core/slots.ts';
import { describeSlot } from './convert/spelling.ts';
import type { Placeholder } from './envelopes/debezium-placeholder.ts';
import type { ExplodeOptions } from './options.ts';
import { type Path, pathText } from './path.ts';
import { PathScope, type SlotRef } from './scope.ts';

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
  readonly item: SlotRef;
  private readonly branches: readonly Branch[];
  private branchName: SlotRef | undefined = undefined;
  private itemKey: SlotRef | undefined = undefined;
  private branch: Branch;

  constructor(
    options: ExplodeOptions,
    private readonly cells: Cells,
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
    this.item = new PathScope(
      cells,
      this.branches.flatMap(({ ref }) => ref.childLayouts({ members: true })),
    ).root;
    this.branch = this.branches[0];
  }

  get branchCount(): number {
    return this.branches.length;
  }

  /** What `describe` reads. */
  get refs(): SlotRef[] {
    return [this.item, ...this.branches.map(({ ref }) => ref)];
  }

  branchNameRef(): SlotRef {
    this.branchName ??= new PathScope(this.cells).root;
    return this.branchName;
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
      const { kind } = ref;
      if (kind > Kind.Null && kind < Kind.Object) {
        return new BadMessage(
          `${path} is ${describeSlot(ref.load())}, but explode needs an array or an object`,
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
  enter(index: number): number {
    const { branchName, cells } = this;
    this.branch = this.branches[index];
    const { name, ref } = this.branch;
    branchName?.scope.bindNew();
    if (branchName && name) cells.setSpan(branchName.cell, Kind.Text, name, 0, name.length);
    return cells.childCount(ref.cell);
  }

  /** Items are linked, so they are selected in order from 0 on. */
  select(index: number): void {
    const { cells, itemKey } = this;
    const { ref, firstLayout } = this.branch;
    const { scope } = this.item;
    scope.bind(cells.childAt(ref.cell, index, scope.frame), firstLayout + ref.scope.layout);
    if (itemKey !== undefined && ref.kind === Kind.Array) cells.setNumber(itemKey.cell, Kind.Integer, index);
  }

  /** Names the item that the scopes are bound to, for errors. */
  describe(branch: number, index: number): string {
    const { path, ref } = this.branches[branch];
    if (this.itemKey?.kind === Kind.Text) return `${path}[${describeSlot(this.itemKey.load())}]`;
    return ref.kind === Kind.Array ? `${path}[${index}]` : `member ${index + 1} of ${path}`;
  }
}
