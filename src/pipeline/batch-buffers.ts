import type { Clock } from '../core/clock.ts';
import { noteGarbage } from '../core/runtime.ts';
import type { TableHeader } from '../table/header.ts';
import type { MemoryAccount } from './memory-pool.ts';
import { PendingBatch } from './pending-batch.ts';

/** A busy account's buffers are given up after this long without a batch that used this part of them. */
const IDLE_MS = 2000;
const LEAST_USE = 1 / 4;

/** Buffers grow by doubling, and strings have their hash tables, so a batch takes about twice the bytes of its rows. */
const OVERHEAD = 2;
/** The part of a table's memory that one batch may take. Half lets the next fill while it is written. */
const BATCH_PART = 1 / 2;
/** The same when a table has one batch at a time. The remaining third is left for the copies that its upload makes. */
const ONLY_BATCH_PART = 2 / 3;

/** Reuses one table's batches. An emptied batch keeps its buffers, so it stays on the account until it is dropped. */
export class BatchBuffers {
  /** The one that is being filled. */
  current: PendingBatch;
  private readonly spare: PendingBatch[] = [];
  private charged: number = 0;
  private neededAt: number = 0;
  private cancelTimer: () => void = () => {};

  constructor(
    private readonly header: TableHeader,
    private readonly account: MemoryAccount,
    private readonly clock: Clock,
    /** Whether nothing has been added to `current`. */
    private readonly isUnused: () => boolean,
  ) {
    this.current = new PendingBatch(header);
  }

  /** The size that the current batch may reach. */
  get room(): number {
    return Math.min(
      this.current.chargedBytes + Math.ceil(this.account.available / OVERHEAD),
      this.largestBatchAfter(0),
    );
  }

  /** Whether a batch may begin while `sealed` is not yet written. One large batch costs less than two small ones. */
  hasRoomBeside(sealed: PendingBatch): boolean {
    return !this.isSingle && this.room >= sealed.chargedBytes / 2;
  }

  /** Notes that the current batch has reached this size. */
  charge(bytes: number): void {
    const growth = bytes - this.current.chargedBytes;
    if (growth <= 0) return;
    this.setCharge(this.current, bytes);
    // A buffer grows by copying, and the old one is garbage.
    noteGarbage(OVERHEAD * growth);
  }

  /** Goes on to the spare with the largest buffers. The caller keeps the former batch until `recycle`. */
  advance(): void {
    this.spare.sort((a, b) => a.chargedBytes - b.chargedBytes);
    this.current = this.spare.pop() ?? new PendingBatch(this.header);
  }

  recycle(written: PendingBatch): void {
    const { account } = this;
    const needed = this.chargeToKeep(written);
    if (needed < written.chargedBytes) {
      // Buffers cannot shrink, so a new batch takes over the part of the charge that stays.
      const smaller = new PendingBatch(this.header);
      this.setCharge(written, 0);
      this.setCharge(smaller, needed);
      if (needed > 0) this.spare.push(smaller);
    } else {
      written.clear();
      this.spare.push(written);
    }
    this.putBackUnused();
    if (this.isSingle && this.isUnused()) this.dropSpares();
    this.cancelTimer();
    if (account.isBusy) this.cancelTimer = this.clock.schedule(IDLE_MS, () => this.dropUnused());
  }

  close(): void {
    this.cancelTimer();
    this.account.add(-OVERHEAD * this.charged);
    this.charged = 0;
  }

  private chargeToKeep({ byteLength, chargedBytes }: PendingBatch): number {
    const { account } = this;
    const now = this.clock.monotonic();
    if (byteLength >= LEAST_USE * chargedBytes) this.neededAt = now;
    else if (account.isBusy && now - this.neededAt > IDLE_MS) return 0;
    const excess = Math.floor(account.excess / OVERHEAD);
    return excess > 0
      ? Math.max(0, Math.min(chargedBytes - excess, this.largestBatchAfter(excess)))
      : chargedBytes;
  }

  private largestBatchAfter(paidBack: number): number {
    const whole = this.charged - paidBack + this.account.available / OVERHEAD;
    return Math.ceil(whole * (this.isSingle ? ONLY_BATCH_PART : BATCH_PART));
  }

  /** The table has one batch at a time. */
  get isSingle(): boolean {
    return this.account.isBusy && this.account.pool.isCrowded;
  }

  /** Swaps an empty `current` for the largest spare, so that a table with memory for one large batch keeps reusing it. */
  private putBackUnused(): void {
    if (!this.isUnused()) return;
    this.spare.push(this.current);
    this.advance();
  }

  private dropSpares(): void {
    for (const batch of this.spare.splice(0)) this.setCharge(batch, 0);
  }

  private dropUnused(): void {
    this.dropSpares();
    if (!this.isUnused()) return;
    this.setCharge(this.current, 0);
    this.advance();
  }

  private setCharge(batch: PendingBatch, bytes: number): void {
    this.account.add(OVERHEAD * (bytes - batch.chargedBytes));
    this.charged += bytes - batch.chargedBytes;
    batch.chargedBytes = bytes;
  }
}
