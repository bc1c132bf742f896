import type { Batches } from './batches.ts';
import { suitsThreadPool, tryExpandRecords } from './compression.ts';
import * as layout from './layout.ts';

/** Handing a smaller batch to another thread costs more than expanding it. */
const SMALLEST_BYTES = 4 * 2 ** 10;
/** How many compressed bytes to look ahead. With the ratio, this bounds the memory. */
const WINDOW_BYTES = 2 ** 18;
const MAX_RATIO = 32;

interface Job {
  readonly batch: number;
  /** Undefined once it has ended. */
  running: Promise<void> | undefined;
  records: Buffer | undefined;
}

/**
 * Expands the batches after the one that is being read, on the thread pool. It reports no errors: the reader
 * expands whatever is missing here by itself, and so meets each problem in its place.
 */
export class ReadAhead {
  /** In the order of their batches. */
  private readonly jobs: Job[] = [];
  private unseen = 0;
  private readonly running = new Set<Promise<void>>();

  constructor(
    private readonly batches: Batches,
    private readonly maxBatchBytes: number,
  ) {}

  /** Resolves when that batch has been expanded. Undefined if there is nothing to wait for. */
  pending(batch: number): Promise<void> | undefined {
    return this.jobs.length > 0 && this.jobs[0].batch === batch ? this.jobs[0].running : undefined;
  }

  /** Call for every batch in turn. Gives its records if they are ready, and starts on later batches. */
  take(batch: number): Buffer | undefined {
    const { jobs } = this;
    const { starts, count } = this.batches;
    const job = jobs.length > 0 && jobs[0].batch === batch ? jobs.shift() : undefined;
    const windowEnd = starts[batch + 1] + WINDOW_BYTES;
    let next = Math.max(this.unseen, batch + 1);
    for (; next < count && starts[next] < windowEnd; next++) {
      if (starts[next + 1] - starts[next] >= SMALLEST_BYTES) this.start(next);
    }
    this.unseen = next;
    return job?.records;
  }

  /** Resolves once no other thread reads the fetched bytes, which may then be overwritten. */
  async idle(): Promise<void> {
    await Promise.all(this.running);
  }

  private start(batch: number): void {
    const { bytes, view, starts } = this.batches;
    const compression = view.getInt16(starts[batch] + layout.ATTRIBUTES) & layout.COMPRESSION;
    if (!suitsThreadPool(compression)) return;
    const compressed = bytes.subarray(starts[batch] + layout.RECORDS, starts[batch + 1]);
    const maxBytes = Math.min(this.maxBatchBytes, compressed.length * MAX_RATIO);
    const running = tryExpandRecords(compression, compressed, maxBytes).then((records) => {
      job.records = records;
      job.running = undefined;
      this.running.delete(running);
    });
    const job: Job = { batch, running, records: undefined };
    this.running.add(running);
    this.jobs.push(job);
  }
}
