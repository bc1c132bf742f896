import type { Rows } from '../rows.ts';
import { keyColumns } from './key-columns.ts';
import { KeyIndex } from './key-index.ts';

/** Groups keys by their values in some of the key columns. A key's number is its row, and rows are only added. */
export class ScopeIndex {
  /** For each key, the number of its scope. */
  readonly scopeOf: number[] = [];
  readonly keysIn: number[][] = [];
  private readonly index: KeyIndex;

  constructor(
    private readonly keys: Rows,
    scope: readonly string[],
  ) {
    this.index = new KeyIndex(keyColumns(keys, scope));
  }

  /** Takes in the keys that were added since the last call. */
  update(): void {
    const { scopeOf, keysIn } = this;
    for (let key = scopeOf.length; key < this.keys.length; key++) {
      const scope = this.index.add(key);
      scopeOf.push(scope);
      if (scope === keysIn.length) keysIn.push([key]);
      else keysIn[scope].push(key);
    }
  }
}
