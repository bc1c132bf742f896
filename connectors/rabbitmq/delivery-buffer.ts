import type { Pausable } from '../common/backpressure.ts';
import type { Delivery } from './delivery.ts';
import type { FrameReader } from './frames.ts';
import type { Spool } from './spool.ts';

/**
 * Holds deliveries back while the pipeline is full. A short pause leaves them in the socket. The broker would
 * hang up on a long one, and count that as a failed delivery, so then they are read into the spool.
 */
export class DeliveryBuffer implements Pausable {
  private paused: boolean = false;
  private pauseTimer: NodeJS.Timeout | undefined;
  private awaitedAnswers: number = 0;

  constructor(
    private readonly frames: FrameReader,
    private readonly spool: Spool,
    private readonly longestPauseMs: number,
    private readonly deliver: (delivery: Delivery) => void,
    private readonly onSpoolError: (error: unknown) => void,
  ) {}

  push(delivery: Delivery): void {
    if (this.paused) this.useSpool(() => this.spool.push(delivery));
    else this.deliver(delivery);
  }

  pause(): void {
    this.paused = true;
    if (this.awaitedAnswers > 0) return;
    this.frames.pause();
    this.pauseTimer ??= setTimeout(() => this.readSocket(), this.longestPauseMs);
  }

  resume(): void {
    this.paused = false;
    this.useSpool(() => {
      while (!this.paused) {
        const delivery = this.spool.shift();
        if (!delivery) break;
        this.deliver(delivery);
      }
    });
    if (!this.paused) this.readSocket();
  }

  /** Keeps the socket read until the broker's answer, which comes behind the deliveries that it has sent. */
  async awaitAnswer(answer: Promise<unknown>): Promise<void> {
    this.awaitedAnswers++;
    this.readSocket();
    await answer.finally(() => this.awaitedAnswers--);
  }

  /** Drops what it holds, which the broker delivers again. */
  close(): void {
    this.spool.clear();
    this.resume();
  }

  private readSocket(): void {
    clearTimeout(this.pauseTimer);
    this.pauseTimer = undefined;
    this.frames.resume();
  }

  private useSpool(use: () => void): void {
    try {
      use();
    } catch (error) {
      this.spool.clear();
      this.onSpoolError(error);
    }
  }
}
