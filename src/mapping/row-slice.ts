import { MOST_GUESSED } from '../table/columns/interner.ts';
import { RowAction, type RowPlan, RowWord } from './row-plan.ts';

export const MOST_SLICE_ROWS: number = MOST_GUESSED;

/** One scope's frames in the rows of a slice. */
export class ScopeFrames {
  readonly frames: Int32Array = new Int32Array(MOST_SLICE_ROWS);
  /** The layout of the first row, and whether all the others have it too. */
  layout: number = 0;
  hasOneLayout: boolean = true;
  hasOneFrame: boolean = true;

  constructor(readonly word: number) {}

  load({ words, width }: RowPlan, first: number, count: number): void {
    const { frames } = this;
    let at = first * width + this.word;
    const frame = words[at];
    const layout = words[at + 1];
    // A bit stays set once any row has differed from the first, which needs no branch.
    let otherFrames = 0;
    let otherLayouts = 0;
    for (let index = 0; index < count; index++, at += width) {
      frames[index] = words[at];
      otherFrames |= words[at] ^ frame;
      otherLayouts |= words[at + 1] ^ layout;
    }
    this.layout = layout;
    this.hasOneLayout = otherLayouts === 0;
    this.hasOneFrame = otherFrames === 0;
  }
}

/** The planned rows that are being converted, laid out for loops over one column. */
export class RowSlice {
  first: number = 0;
  count: number = 0;
  hasOnlyUpserts: boolean = true;
  /** In the order of the plan's scopes. */
  readonly scopes: readonly ScopeFrames[];
  /** For one column at a time, where its cells are no fixed step from a scope's frames. */
  readonly gathered: Int32Array = new Int32Array(MOST_SLICE_ROWS);

  constructor(readonly plan: RowPlan) {
    this.scopes = plan.scopes.map((scope) => new ScopeFrames(plan.frameWord(scope)));
  }

  load(first: number, count: number): void {
    const { plan, scopes } = this;
    this.first = first;
    this.count = count;
    let row = first;
    while (row < first + count && plan.get(row, RowWord.Action) === RowAction.Upsert) row++;
    this.hasOnlyUpserts = row === first + count;
    for (let index = 0; index < scopes.length; index++) scopes[index].load(plan, first, count);
  }
}
