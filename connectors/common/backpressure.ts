import type { Intake, Message, QueueStream } from '../../src/plugin.ts';

/** What a message costs besides its payload. */
export const MESSAGE_BYTES = 400;
/** The part of the source's buffer that may pass after the pipeline has asked for a pause. */
const SLACK = 0.25;

export interface Pausable {
  pause(): void;
  resume(): void;
}

/**
 * Passes messages on, and stops the reader while the pipeline is full. A broker counts its window in
 * messages, so only this bounds bytes. Some slack passes first: the rest of an ordinary window fits in it,
 * and a socket that is still read shows at once when the broker goes away.
 */
export class Backpressure {
  private state: 'open' | 'full' | 'paused' = 'open';
  private excessBytes: number = 0;

  constructor(
    private readonly intake: Intake,
    private readonly stream: QueueStream,
    private readonly bufferBytes: number,
    private readonly reader: Pausable,
  ) {}

  push(message: Message, bytes: number): void {
    if (this.stream.push(message)) return;
    if (this.state === 'open') {
      this.state = 'full';
      const reopen = (): void => this.reopen();
      this.intake.room().then(reopen, reopen);
    }
    this.excessBytes += bytes + MESSAGE_BYTES;
    if (this.state === 'full' && this.excessBytes > this.bufferBytes * SLACK) {
      this.state = 'paused';
      this.reader.pause();
    }
  }

  private reopen(): void {
    const wasPaused = this.state === 'paused';
    this.state = 'open';
    this.excessBytes = 0;
    if (wasPaused) this.reader.resume();
  }
}
