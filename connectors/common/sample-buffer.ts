import { lengthOf, type Message } from '../../src/plugin.ts';

/** A reader that falls this far behind misses messages, which does no harm to a sample. */
const WAITING_BYTES = 64 * 2 ** 20;
const MESSAGE_BYTES = 1000;

/** Turns messages that arrive by callback into an iterable, for `peek`. */
export class SampleBuffer {
  private waiting: Message[] = [];
  private waitingBytes: number = 0;
  private wake: (() => void) | undefined;

  add(message: Message): void {
    if (this.waitingBytes > WAITING_BYTES) return;
    this.waitingBytes += MESSAGE_BYTES + lengthOf(message.value);
    this.waiting.push(message);
    this.wake?.();
  }

  /** Ends when `ended` aborts. */
  async *until(ended: AbortSignal): AsyncGenerator<Message> {
    ended.addEventListener('abort', () => this.wake?.());
    while (!ended.aborted) {
      if (this.waiting.length === 0) {
        await new Promise<void>((resolve) => {
          this.wake = resolve;
        });
      }
      const arrived = this.waiting;
      this.waiting = [];
      this.waitingBytes = 0;
      yield* arrived;
    }
  }
}
