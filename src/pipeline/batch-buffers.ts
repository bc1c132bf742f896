import type { Clock } from '../core/clock.ts';
import type { TableHeader } from '../table/header.ts';
import type { MemoryAccount } from './memory-pool.ts';
import { PendingBatch } from './pending-batch.ts';

/** A busy account's buffers are given up after this long without a write, or when a batch uses less than this part of them. */
const IDLE_MS = 1000;
const LEAST_USE = 1 / 4;

/** Reuses one table's batches. An emptied batch keeps its buffers, so it stays on the account until it is dropped. */
export class BatchBuffers {
  /** The one that is being filled. */
  current: PendingBatch;
  private readonly spare: PendingBatch[] = [];
  private charged: number = 0;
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
    return this.current.chargedBytes + this.account.available;
  }

  /** Notes that the current batch has reached this size. */
  charge(bytes: number): void {
    if (bytes > this.current.chargedBytes) this.setCharge(this.current, bytes);
  }

  /** Goes on to the spare with the largest buffers. The caller keeps the former batch until `recycle`. */
  advance(): void {
    this.spare.sort((a, b) => a.chargedBytes - b.chargedBytes);
    this.current = this.spare.pop() ?? new PendingBatch(this.header);
  }

  recycle(written: PendingBatch): void {
    const { account } = this;
    const { byteLength, chargedBytes } = written;
    const isOversized = account.isBusy && byteLength < LEAST_USE * chargedBytes;
    const needed = isOversized ? 0 : Math.max(0, chargedBytes - account.excess);
    if (needed < chargedBytes) {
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
    this.cancelTimer();
    if (account.isBusy) this.cancelTimer = this.clock.schedule(IDLE_MS, () => this.dropUnused());
  }

  close(): void {
    this.cancelTimer();
    this.account.add(-this.charged);
    this.charged = 0;
  }

  /** So a pipeline with memory for only one large batch fills the same buffers each time. */
  private putBackUnused(): void {
    if (!this.isUnused()) return;
    this.spare.push(this.current);
    this.advance();
  }

  private dropUnused(): void {
    for (const batch of this.spare.splice(0)) this.setCharge(batch, 0);
    if (!this.isUnused()) return;
    this.setCharge(this.current, 0);
    this.advance();
  }

  private setCharge(batch: PendingBatch, bytes: number): void {
    this.account.add(bytes - batch.chargedBytes);
    this.charged += bytes - batch.chargedBytes;
    batch.chargedBytes = bytes;
  }
}
