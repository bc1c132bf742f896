const MAX_FETCH_BYTES = 4 * 2 ** 20;
/** One is read while the next fetch fills the other. */
const BUFFERS_PER_BROKER = 2;

export interface BufferLease {
  readonly buffer: Buffer;
  /** Counts a response that outgrew the buffer, which holds back other fetches until it has been read. */
  charge(bytes: number): void;
  release(): void;
}

/** Reused receive buffers that stay within one budget, however many brokers there are. */
export class ReceiveBuffers {
  private readonly waiting: ((lease: BufferLease) => void)[] = [];
  private readonly spare: Buffer[] = [];
  private readonly bufferBytes: number;
  private readonly limit: number;
  private lent = 0;

  constructor(budget: number, brokers: number) {
    const count = BUFFERS_PER_BROKER * Math.max(1, brokers);
    this.bufferBytes = Math.min(MAX_FETCH_BYTES, Math.floor(budget / count));
    this.limit = count * this.bufferBytes;
  }

  /** First come, first served. */
  take(): Promise<BufferLease> {
    return new Promise((resolve) => {
      this.waiting.push(resolve);
      this.serve();
    });
  }

  private serve(): void {
    while (this.waiting.length > 0 && this.lent + this.bufferBytes <= this.limit)
      this.waiting.shift()?.(this.lend());
  }

  private lend(): BufferLease {
    const buffer = this.spare.pop() ?? Buffer.allocUnsafeSlow(this.bufferBytes);
    let charged = 0;
    const charge = (bytes: number): void => {
      charged += bytes;
      this.lent += bytes;
    };
    charge(buffer.length);
    const release = (): void => {
      charge(-charged);
      this.spare.push(buffer);
      this.serve();
    };
    return { buffer, charge, release };
  }
}
