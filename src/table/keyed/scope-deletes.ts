import type { RowOps, ScopeDeletion } from './row-ops.ts';
import { type KeyedState, NO_ROW } from './state.ts';

/** The scopes of one kind that a batch deletes. */
interface Scopes {
  /** By a key's number in the state. */
  readonly scopeOf: readonly number[];
  /** By scope, the batch's numbers of all its keys that exist at this point of the batch, and perhaps of others. */
  readonly members: Map<number, number[]>;
}

/** Finds the keys that a batch's snapshots and truncates delete, which include keys that no row of it names. */
export class ScopeDeletes {
  /** For each of the batch's keys, its number in the state. Those that only the state has come last. */
  readonly stateKeys: Int32Array;
  private readonly scopes: Map<ScopeDeletion, Scopes> = new Map();

  constructor(
    ops: RowOps,
    private readonly keyOfRow: Int32Array,
    ownStateKeys: Int32Array,
    private readonly state: KeyedState,
  ) {
    const stateKeys = [...ownStateKeys];
    const batchKeys = new Map(stateKeys.map((stateKey, key) => [stateKey, key]));
    const toBatchKey = (stateKey: number): number => {
      const key = batchKeys.get(stateKey) ?? stateKeys.push(stateKey) - 1;
      batchKeys.set(stateKey, key);
      return key;
    };
    for (const row of ops.scopeRows) {
      const deletion = ops.operationOf(row) as ScopeDeletion;
      const { scopeOf, keysIn } = state.scopeIndex(deletion);
      const scopes = this.scopes.get(deletion) ?? { scopeOf, members: new Map() };
      this.scopes.set(deletion, scopes);
      const scope = scopeOf[stateKeys[keyOfRow[row]]];
      if (!scopes.members.has(scope))
        scopes.members.set(scope, keysIn[scope].filter((key) => state.rowOf(key) !== NO_ROW).map(toBatchKey));
    }
    this.stateKeys = Int32Array.from(stateKeys);
  }

  noteCreated(key: number): void {
    for (const { scopeOf, members } of this.scopes.values())
      members.get(scopeOf[this.stateKeys[key]])?.push(key);
  }

  /** Offers each key in the row's scope to `remove`, which gives false for one that stays. */
  apply(deletion: ScopeDeletion, row: number, remove: (key: number) => boolean): void {
    const { stateKeys } = this;
    const { scopeOf, members } = this.scopes.get(deletion) as Scopes;
    const scope = scopeOf[stateKeys[this.keyOfRow[row]]];
    const staying: number[] = [];
    for (const key of members.get(scope) ?? []) {
      if (remove(key)) this.state.awaitedDeletes.delete(stateKeys[key]);
      else staying.push(key);
    }
    members.set(scope, staying);
  }
}
