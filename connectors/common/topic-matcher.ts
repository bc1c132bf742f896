import type { Captures, TopicPattern } from './topic-pattern.ts';

/** The cache starts again at this size, so that topics which never repeat cannot fill memory. */
const CACHE_BYTES = 16 * 2 ** 20;
const ENTRY_BYTES = 160;

export const NO_CAPTURES: Captures = Object.freeze({});

/** Finds the first pattern that fits a topic, and remembers the answer. */
export class TopicMatcher {
  /** Every capture of every pattern. */
  readonly names: readonly string[];
  private readonly cache: Map<string, Captures | null> = new Map();
  private cacheBytes: number = 0;

  constructor(
    private readonly patterns: readonly TopicPattern[],
    private readonly excluded: readonly TopicPattern[] = [],
  ) {
    this.names = [...new Set(patterns.flatMap((pattern) => pattern.names))];
  }

  /** Null when the topic is excluded or fits no pattern. */
  match(topic: string): Captures | null {
    const known = this.cache.get(topic);
    if (known !== undefined) return known;
    this.cacheBytes += ENTRY_BYTES + 2 * topic.length;
    if (this.cacheBytes > CACHE_BYTES) {
      this.cache.clear();
      this.cacheBytes = 0;
    }
    const captures = this.search(topic);
    this.cache.set(topic, captures);
    return captures;
  }

  private search(topic: string): Captures | null {
    if (this.excluded.some((pattern) => pattern.match(topic))) return null;
    for (const pattern of this.patterns) {
      const captures = pattern.match(topic);
      if (captures) return captures;
    }
    return null;
  }
}
