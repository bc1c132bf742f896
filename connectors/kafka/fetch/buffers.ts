const MAX_FETCH_BYTES = 4 * 2 ** 20;
/** One is read while the next fetch fills the other. */
const BUFFERS_PER_BROKER = 2;

export interface Lease {
  readonly buffer: Buffer;
  /** Counts a response that outgrew the buffer, which holds back other fetches until it has been read. */
  charge(bytes: number): void;
  release(): void;
}

/** Reused receive buffers that stay within one budget, however many brokers there are. */
export class ReceiveBuffers {
  private readonly budget: number;
  private readonly waiting: ((lease: Lease) => void)[] = [];
  private spare: Buffer[] = [];
  private bufferBytes = 0;
  private limit = 0;
  private lent = 0;

  constructor(budget: number) {
    this.budget = budget;
  }

  divideAmong(brokers: number): void {
    const count = BUFFERS_PER_BROKER * Math.max(1, brokers);
    const bufferBytes = Math.min(MAX_FETCH_BYTES, Math.floor(this.budget / count));
    if (bufferBytes !== this.bufferBytes) this.spare = [];
    this.bufferBytes = bufferBytes;
    this.limit = count * bufferBytes;
    this.serve();
  }

  /** First come, first served. */
  take(): Promise<Lease> {
    return new Promise((resolve) => {
      this.waiting.push(resolve);
      this.serve();
    });
  }

  private serve(): void {
    while (this.waiting.length > 0 && this.lent + this.bufferBytes <= this.limit)
      this.waiting.shift()?.(this.lend());
  }

  private lend(): Lease {
    const buffer = this.spare.pop() ?? Buffer.allocUnsafeSlow(this.bufferBytes);
    let charged = 0;
    const charge = (bytes: number): void => {
      charged += bytes;
      this.lent += bytes;
    };
    charge(buffer.length);
    const release = (): void => {
      charge(-charged);
      if (buffer.length === this.bufferBytes) this.spare.push(buffer);
      this.serve();
    };
    return { buffer, charge, release };
  }
}
