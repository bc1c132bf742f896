const MAX_KEYS = 1000;

interface Window<Item> {
  readonly passed: Set<string>;
  held: number;
  last: Item;
  readonly end: () => void;
}

const openWindows = new Set<() => void>();

process.on('exit', () => {
  // A summary may be throttled in turn, and open another window, which this loop reaches too.
  for (const end of openWindows) end();
});

/** Lets the first items of each key pass, and sums up the rest once for each window, or as the process exits. */
export class Throttle<Item> {
  private readonly windows: Map<string, Window<Item>> = new Map();

  constructor(
    private readonly windowMs: number,
    private readonly summarise: (last: Item, count: number) => void,
    private readonly variantsPerWindow: number = 1,
  ) {}

  /** Whether the item should be logged now. Each variant of a key passes once. */
  admit(item: Item, key: string, variant: string = ''): boolean {
    const window = this.windows.get(key) ?? this.open(key, item, new Set());
    if (!window.passed.has(variant) && window.passed.size < this.variantsPerWindow) {
      window.passed.add(variant);
      return true;
    }
    window.held++;
    window.last = item;
    return false;
  }

  flush(): void {
    for (const { end } of [...this.windows.values()]) end();
  }

  private open(key: string, last: Item, passed: Set<string>): Window<Item> {
    const end = (): void => {
      clearTimeout(timer);
      openWindows.delete(end);
      this.windows.delete(key);
      if (window.held === 0) return;
      this.summarise(window.last, window.held);
      this.open(key, window.last, passed);
    };
    const window: Window<Item> = { passed, held: 0, last, end };
    if (this.windows.size === MAX_KEYS) return window;
    const timer = setTimeout(end, this.windowMs).unref();
    openWindows.add(end);
    this.windows.set(key, window);
    return window;
  }
}
