/** Remembers one result for each pair of objects, for as long as both live. */
export class PairMemo<First extends object, Second extends object, Result> {
  private readonly results: WeakMap<First, WeakMap<Second, Result>> = new WeakMap();

  /** The result is remembered before `complete` runs, so that recursive types can refer to it. */
  get(first: First, second: Second, create: () => Result, complete?: (result: Result) => void): Result {
    const bySecond = this.results.get(first) ?? new WeakMap<Second, Result>();
    this.results.set(first, bySecond);
    const known = bySecond.get(second);
    if (known !== undefined) return known;
    const result = create();
    bySecond.set(second, result);
    complete?.(result);
    return result;
  }
}
