import { PARTITIONS } from './brokers.ts';

const LEVELS_PER_SYMBOL = 20;

/** What was published, kept outside the bridge. Message `n` follows from the seed alone. */
export class Ledger {
  /** 1 where the broker has confirmed the message. One that was sent and not confirmed may or may not arrive. */
  readonly confirmed: Uint8Array;
  /** A multiple of the partitions, so that each symbol's keys lie in one. */
  readonly symbolCount: number;
  /** For an unconfirmed message whose sender went on trying: the first message that cannot have overtaken it. */
  readonly overtakenUntil = new Map<number, number>();
  sent = 0;

  constructor(
    readonly seed: number,
    readonly count: number,
    readonly keyCount = Math.ceil(count / 50),
  ) {
    this.confirmed = new Uint8Array(count);
    this.symbolCount = PARTITIONS * Math.ceil(keyCount / LEVELS_PER_SYMBOL / PARTITIONS);
  }

  keyOf(n: number) {
    return mix(this.seed + 2 * n) % this.keyCount;
  }

  /** In the order book a key is a price level, and a snapshot leaves its symbol only that level. Elsewhere it is an update. */
  kindOf(n: number) {
    const draw = mix(this.seed + 2 * n + 1) % 1000;
    return draw < 2 ? 'poison' : draw < 100 ? 'delete' : draw < 120 ? 'snapshot' : 'update';
  }

  payloadOf(n: number) {
    const kind = this.kindOf(n);
    if (kind === 'poison') return n % 2 ? `{"n":${n},"key":` : `{"n":${n},"key":"none"}`;
    const key = this.keyOf(n);
    return `{"n":${n},"key":${key},"symbol":${key % this.symbolCount},"op":"${kind}","check":${(n * 31 + key) % 1000003}}`;
  }

  /** For append and blink tables. Messages before `from` need not be there. */
  judgeRows(numbers: number[], from = 0) {
    const seen = new Uint8Array(this.count);
    const verdict = { rows: numbers.length, lost: 0, invented: 0, repeated: 0 };
    for (const n of numbers) {
      if (!(n >= 0 && n < this.sent) || this.kindOf(n) === 'poison') verdict.invented++;
      else if (seen[n]) verdict.repeated++;
      else seen[n] = 1;
    }
    for (let n = from; n < this.sent; n++) {
      if (this.confirmed[n] && !seen[n] && this.kindOf(n) !== 'poison') verdict.lost++;
    }
    return verdict;
  }

  /** Each key must be as its last confirmed message left it, or as an unconfirmed one did that may have come later. */
  judgeKeys(keys: number[], numbers: number[], { isBook = false } = {}) {
    const DELETED = -1;
    const allowed = Array.from({ length: this.keyCount }, () => [{ state: DELETED, until: 0 }]);
    const note = (n: number, key: number, state: number) => {
      if (this.confirmed[n]) allowed[key] = allowed[key].filter(({ until }) => until > n);
      allowed[key].push({ state, until: this.overtakenUntil.get(n) ?? 0 });
    };
    for (let n = 0; n < this.sent; n++) {
      if (this.kindOf(n) === 'poison') continue;
      if (isBook && this.kindOf(n) === 'snapshot')
        for (let key = this.keyOf(n) % this.symbolCount; key < this.keyCount; key += this.symbolCount)
          note(n, key, DELETED);
      note(n, this.keyOf(n), this.kindOf(n) === 'delete' ? DELETED : n);
    }
    const actual = new Map(keys.map((key, row) => [key, numbers[row]]));
    const lost = allowed.filter(
      (states, key) => !states.some(({ state }) => state === (actual.get(key) ?? DELETED)),
    ).length;
    const invented = keys.filter((key, row) => this.keyOf(numbers[row]) !== key).length;
    return { rows: keys.length, lost, invented, repeated: keys.length - actual.size };
  }

  judgeDeadLetters(numbers: number[]) {
    const stored = new Set(numbers);
    let lost = 0;
    for (let n = 0; n < this.sent; n++) {
      if (this.confirmed[n] && this.kindOf(n) === 'poison' && !stored.has(n)) lost++;
    }
    const invented = [...stored].filter((n) => this.kindOf(n) !== 'poison').length;
    return { rows: stored.size, lost, invented, repeated: 0 };
  }
}

export function mix(value: number) {
  const half = Math.imul(value ^ (value >>> 16), 0x45d9f3b);
  const whole = Math.imul(half ^ (half >>> 16), 0x45d9f3b);
  return (whole ^ (whole >>> 16)) >>> 0;
}
