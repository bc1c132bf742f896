import { grown, trimmed } from '../table/columns/buffers.ts';
import type { MappedField } from './field.ts';
import type { ReadStage } from './path-resolver.ts';
import type { PathScope } from './scope.ts';

/** What a planned row does to the table. */
export const RowAction = {
  Upsert: 0,
  /** Its version may come from the record. */
  Delete: 1,
  /** Its version counts only if it comes from outside the record. */
  DeleteOfOldRow: 2,
  /** A message with no value that, in a merge, clears the columns whose `when` names it. */
  Clear: 3,
  /** These delete the scope of `replace`, and their versions are as for the deletes. */
  Replace: 4,
  ReplaceOldRow: 5,
  /** Deletes all rows of a source table. */
  Truncate: 6,
  /** The other key of the row before, from the bound paths or from Debezium's header. */
  OtherKey: 7,
  OtherKeyInHeader: 8,
  /** An other key that does not fit its columns, and so has no row in the table. */
  Nothing: 9,
} as const;
export type RowAction = (typeof RowAction)[keyof typeof RowAction];

/** The words of a row. A frame and a layout for each scope follow, and then whether each `when` holds. */
const WORD = { Action: 0, Stage: 1, Message: 2, Record: 3, Branch: 4, Item: 5 } as const;
export const RowWord = WORD;
const FIXED_WORDS = 6;
const FIRST_WORDS = 256;

/** The most messages that are decoded before their rows are converted. */
export const CHUNK_MESSAGES = 256;

/** As a row's record in a message that has only one, and as its item outside `explode`. */
export const NOT_REPEATED = -1;

/** The rows that a chunk gives one table, each as the frames that its values will be converted from. */
export class RowPlan {
  length: number = 0;
  // Where the next row comes from.
  message: number = 0;
  record: number = NOT_REPEATED;
  branch: number = 0;
  item: number = NOT_REPEATED;
  /** Whether any row came from one of several records, or from an item. */
  hasRepeats: boolean = false;
  words: Int32Array = new Int32Array(FIRST_WORDS);
  readonly width: number;

  constructor(
    readonly scopes: readonly PathScope[],
    private readonly conditional: readonly MappedField[],
  ) {
    this.width = FIXED_WORDS + 2 * scopes.length + conditional.length;
  }

  clear(): void {
    this.words = trimmed(this.words, Math.max(this.length, FIRST_WORDS) * this.width);
    this.length = 0;
    this.hasRepeats = false;
  }

  /** Adds a row from what the scopes are bound to now. `stage` is how far its message was read. */
  add(action: RowAction, stage: ReadStage): void {
    const { scopes, conditional, width } = this;
    let at = this.length++ * width;
    if (at + width > this.words.length) this.words = grown(this.words, at + width);
    const { words } = this;
    words[at + WORD.Action] = action;
    words[at + WORD.Stage] = stage;
    words[at + WORD.Message] = this.message;
    words[at + WORD.Record] = this.record;
    words[at + WORD.Branch] = this.branch;
    words[at + WORD.Item] = this.item;
    if (this.record !== NOT_REPEATED || this.item !== NOT_REPEATED) this.hasRepeats = true;
    at += FIXED_WORDS;
    for (let index = 0; index < scopes.length; index++) {
      words[at++] = scopes[index].frame;
      words[at++] = scopes[index].layout;
    }
    for (let index = 0; index < conditional.length; index++)
      words[at++] = conditional[index].isActive ? 1 : 0;
  }

  get(row: number, word: number): number {
    return this.words[row * this.width + word];
  }

  set(row: number, word: number, value: number): void {
    this.words[row * this.width + word] = value;
  }

  /** The word that holds a scope's frame. Its layout is in the next. */
  frameWord(scope: PathScope): number {
    return FIXED_WORDS + 2 * this.scopes.indexOf(scope);
  }

  activeWord(field: MappedField): number {
    return FIXED_WORDS + 2 * this.scopes.length + this.conditional.indexOf(field);
  }

  /** Binds the scopes as they were when the row was added. */
  restore(row: number): void {
    const { scopes, words } = this;
    for (let index = 0, at = row * this.width + FIXED_WORDS; index < scopes.length; index++, at += 2)
      scopes[index].bind(words[at], words[at + 1]);
  }

  /** Keeps only the rows that pass, in their order. */
  filter(passes: (row: number) => boolean): void {
    const { words, width } = this;
    let kept = 0;
    for (let row = 0; row < this.length; row++) {
      if (!passes(row)) continue;
      for (let word = 0; word < width; word++) words[kept * width + word] = words[row * width + word];
      kept++;
    }
    this.length = kept;
  }
}
