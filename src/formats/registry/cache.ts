import { BadMessage, NotReady } from '../../core/errors.ts';

const CAPACITY = 10_000;
/** How long an unknown id is not asked for again. It is short, since the registry's replica may only be lagging. */
const REFUSAL_MS = 10_000;

/** Gives a synchronous decoder schemas that have to be fetched. */
export class SchemaCache<Value> {
  private readonly values: Map<string, Value> = new Map();
  // Apart from the values, so that a run of bad messages cannot push out good schemas.
  private readonly refusals: Map<string, { refusal: BadMessage; until: number }> = new Map();
  private readonly loading: Map<string, NotReady> = new Map();

  /**
   * Throws NotReady while the key is being loaded, and its BadMessage while it is refused.
   * `load` rejects with a BadMessage to refuse the key for a while, and with anything else on an outage.
   */
  get(key: string, load: () => Promise<Value>): Value {
    const value = this.values.get(key);
    if (value !== undefined) return value;
    const refused = this.refusals.get(key);
    if (refused && performance.now() < refused.until) throw refused.refusal;
    throw this.loading.get(key) ?? this.startLoading(key, load);
  }

  delete(key: string): void {
    this.values.delete(key);
  }

  private startLoading(key: string, load: () => Promise<Value>): NotReady {
    const ready = load()
      .then(
        (value) => remember(this.values, key, value),
        (error: unknown) => {
          if (!(error instanceof BadMessage)) throw error;
          remember(this.refusals, key, { refusal: error, until: performance.now() + REFUSAL_MS });
        },
      )
      .finally(() => this.loading.delete(key));
    // A pipeline that is stopping may never wait for it.
    ready.catch(() => {});
    const notReady = new NotReady(ready);
    this.loading.set(key, notReady);
    return notReady;
  }
}

/** Drops the oldest entry of a full map. */
export function remember<Key, Value>(
  map: Map<Key, Value>,
  key: Key,
  value: Value,
  capacity: number = CAPACITY,
): void {
  map.delete(key);
  if (map.size >= capacity) map.delete(map.keys().next().value as Key);
  map.set(key, value);
}
