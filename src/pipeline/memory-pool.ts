/** While memory is left, a loan may exceed its share by this factor. Shares change often, and new buffers are costly. */
const SHARE_TOLERANCE = 1.25;
const CROWDED_ACCOUNTS = 5;

/**
 * The process's memory for batches and held messages. Each account has a reserve, and borrows from the rest.
 * Nobody ever waits for the pool, so an account that never pays back can only hold the others to their reserves.
 */
export class MemoryPool {
  private accounts: number = 0;
  private busy: number = 0;
  private lent: number = 0;
  /** What is not reserved. */
  private lendable: number;

  constructor(bytes: number) {
    this.lendable = bytes;
  }

  get unlent(): number {
    return Math.max(0, this.lendable - this.lent);
  }

  /** So many are busy that the process has work while any one of them waits for its server. */
  get isCrowded(): boolean {
    return this.busy >= CROWDED_ACCOUNTS;
  }

  /** All accounts are opened before the first borrows. */
  open(reserve: number): MemoryAccount {
    this.accounts++;
    this.lendable -= reserve;
    return new MemoryAccount(this, reserve);
  }

  /** The most that an account may borrow: an even part, with one part left for the next to become busy. */
  shareFor({ isBusy }: MemoryAccount): number {
    const busy = this.busy + (isBusy ? 0 : 1);
    return Math.floor(this.lendable / Math.min(busy + 1, this.accounts));
  }

  /** Takes the account into the totals, or out of them. */
  count({ loan, isBusy }: MemoryAccount, sign: 1 | -1): void {
    this.lent += sign * loan;
    if (isBusy) this.busy += sign;
  }
}

export class MemoryAccount {
  private used: number = 0;

  constructor(
    readonly pool: MemoryPool,
    private readonly reserve: number,
  ) {}

  /** It has used up its reserve, whether or not anything was left to borrow. */
  get isBusy(): boolean {
    return this.used >= this.reserve;
  }

  get loan(): number {
    return Math.max(0, this.used - this.reserve);
  }

  /** How many more bytes it may use now. */
  get available(): number {
    const { pool, loan } = this;
    const credit = Math.min(pool.shareFor(this) - loan, pool.unlent);
    return Math.max(0, this.reserve - this.used) + Math.max(0, Math.floor(credit));
  }

  /** What it should pay back, having borrowed while fewer were busy. */
  get excess(): number {
    const { pool, loan } = this;
    const share = pool.shareFor(this);
    return loan > share * (pool.unlent >= 1 ? SHARE_TOLERANCE : 1) ? loan - share : 0;
  }

  /** Negative bytes are given back. */
  add(bytes: number): void {
    this.pool.count(this, -1);
    this.used += bytes;
    this.pool.count(this, 1);
  }
}
