import type { Limits } from '../core/limits.ts';
import { Kind, type Slot } from '../core/slots.ts';
import { Comparand, LiteralSet } from './literals.ts';
import type { ConditionOptions, Test } from './options.ts';
import type { Path } from './path.ts';
import { type PathResolver, type ReadStage, stageOf } from './path-resolver.ts';
import { Children, type SlotRef } from './scope.ts';

/** `sign` is 1 for a lower bound and -1 for an upper one. */
interface Bound {
  readonly comparand: Comparand;
  readonly sign: number;
  readonly isInclusive: boolean;
}

const BOUNDS = { gt: [1, false], gte: [1, true], lt: [-1, false], lte: [-1, true] } as const;

/** One path with its test. */
class Entry {
  readonly path: Path;
  readonly ref: SlotRef;
  private readonly exists: boolean | undefined;
  private readonly eq: LiteralSet | undefined;
  private readonly not: LiteralSet | undefined;
  private readonly bounds: Bound[] = [];
  private readonly elements: Children | undefined;

  constructor(path: Path, test: Test, ref: SlotRef, limits: Limits) {
    this.path = path;
    this.ref = ref;
    this.exists = test.exists;
    this.eq = test.eq && new LiteralSet(test.eq, limits);
    this.not = test.not && new LiteralSet(test.not, limits);
    for (const [name, [sign, isInclusive]] of Object.entries(BOUNDS)) {
      const literal = test[name as keyof typeof BOUNDS];
      if (literal !== undefined)
        this.bounds.push({ comparand: new Comparand(literal, limits), sign, isInclusive });
    }
    const comparesValues = this.eq || this.not || this.bounds.length > 0;
    this.elements = comparesValues ? new Children(ref, { members: false }) : undefined;
  }

  holds(): boolean {
    const slot = this.ref.load();
    if (this.exists !== undefined && this.exists !== slot.kind > Kind.Null) return false;
    if (slot.kind === Kind.Array && this.elements !== undefined) return this.holdsForArray(this.elements);
    return this.accepts(slot) && !this.not?.has(slot);
  }

  /** Some element is accepted, and none is excluded. */
  private holdsForArray(elements: Children): boolean {
    let isAccepted = this.eq === undefined && this.bounds.length === 0;
    for (let index = 0; index < elements.count; index++) {
      const element = elements.select(index).load();
      if (this.not?.has(element)) return false;
      isAccepted ||= this.accepts(element);
    }
    return isAccepted;
  }

  private accepts(slot: Slot): boolean {
    for (const { comparand, sign, isInclusive } of this.bounds) {
      const order = sign * comparand.compare(slot);
      if (!(order > 0 || (order === 0 && isInclusive))) return false;
    }
    return this.eq === undefined || this.eq.has(slot);
  }
}

/** All entries must hold, so a condition with none always does. */
export class MessageCondition {
  private constructor(private readonly entries: readonly Entry[]) {}

  static compile(
    options: ConditionOptions | undefined,
    resolver: PathResolver,
    limits: Limits,
  ): MessageCondition {
    return new MessageCondition(
      (options ?? []).map(({ path, test }) => new Entry(path, test, resolver.refOf(path), limits)),
    );
  }

  /** The entries that become known from one stage to another, or undefined if there are none. */
  within(first: ReadStage, last: ReadStage = first): MessageCondition | undefined {
    const entries = this.entries.filter(({ path }) => stageOf(path) >= first && stageOf(path) <= last);
    return entries.length > 0 ? new MessageCondition(entries) : undefined;
  }

  holds(): boolean {
    for (const entry of this.entries) if (!entry.holds()) return false;
    return true;
  }

  /** Of a deleted row a database may send only the key, with null, zero or empty text for the rest. */
  mayHoldForDeleted(): boolean {
    return this.entries.every(
      (entry) => entry.holds() || (entry.path.root === 'value' && isBlank(entry.ref.load())),
    );
  }
}

function isBlank({ kind, number, start, end }: Slot): boolean {
  if (kind === Kind.Text) return start === end;
  return kind <= Kind.Null || (kind <= Kind.Digits && kind !== Kind.BigInteger && number === 0);
}
