// One table's part in the budget that all the bridge's tables on a server share. Each records its share in the
// checkpoints, and writes only a small part of the room that is left before it looks at the others' again.
import type { Share } from '../../coordination/records.ts';
import type { TableHandle } from '../../coordination/table-handle.ts';
import { sleep } from '../../core/clock.ts';
import type { Heap } from '../../deephaven/api.ts';
import { Mutex } from '../../state/mutex.ts';
import type { Rows } from '../../table/rows.ts';
import type { PipelineContext } from '../context.ts';
import { HeapGauge } from './heap-gauge.ts';
import { TableEstimate } from './table-estimate.ts';

/** What the server says once the table is open. */
interface Opening {
  readonly size: number;
  readonly heap: Heap;
  readonly acceptsDictionaries: boolean;
}

/** The tables have used up their budget, or the heap is nearly full of whatever it holds. */
type Shortage = 'budget' | 'ceiling';

// Parts of the heap.
const BUDGET = 1 / 2;
const CEILING = 3 / 4;
const CEILING_WITH_MAX_ROWS = 0.85;
/** A keyed table may go this much further, so that one which only updates goes on when others have filled the budget. */
const KEYED_SLACK = 1 / 32;
/** An upload takes as much of the heap as its rows will, and two can be there at once. */
const LARGE_WRITE = 1 / 32;
/** More than readings waver by, so that a pause does not come and go. */
const ROOM_TO_RESUME = 1 / 100;
/** A share is recorded again once it has changed by this much. */
const NOTABLE_CHANGE = 1 / 1024;
/** Smaller shares are not worth a call to see whether their tables still exist. */
const LARGE_SHARE = 1 / 64;

/** A write that can be divided takes at most this multiple of what it should. */
export const HEAVIEST_WRITE = 2;
/** All tables may take a step at once, overrun it by a write and upload two more, before any hears of the others'. */
const STEPS_PER_TABLE = 4;
const LEAST_STEPS = 8;
const REFRESH_MS = 5000;
const PAUSED_POLL_MS = 1000;
/** A collection stops the server, so while it stays full, they take at most a hundredth of its time. */
const COLLECTION_SPACING = 100;
const LEAST_COLLECTION_SPACING_MS = 10_000;

export class Budget {
  private readonly estimate: TableEstimate;
  private readonly gauge: HeapGauge;
  private readonly heapBytes: number;
  private readonly hasMaxRows: boolean;
  private readonly refreshing: Mutex = new Mutex();
  private others: readonly Share[] = [];
  /** The anchors of recorded shares whose tables no longer exist. */
  private readonly gone: Set<string> = new Set();
  private recorded: Share | undefined = undefined;
  private readAt: number = 0;
  private refreshedAt: number = Number.NEGATIVE_INFINITY;
  /** The table's estimate at which it has to look again, and how far that is from where it last did. */
  private limitBytes: number = 0;
  private stepBytes: number = 0;
  /** The tables that the step allows for. */
  private tables: number = 0;

  constructor(
    private readonly context: PipelineContext,
    private readonly table: TableHandle,
    { size, heap, acceptsDictionaries }: Opening,
    /** Leads to a `resize` with the exact size. */
    private readonly measureAllWrites: () => Promise<void>,
  ) {
    const { clock } = table;
    this.heapBytes = heap.maxBytes;
    this.hasMaxRows = context.plan.table.maxRows !== undefined;
    const ceiling = this.hasMaxRows ? CEILING_WITH_MAX_ROWS : CEILING;
    this.gauge = new HeapGauge(clock, heap.maxBytes, ceiling * heap.maxBytes);
    this.estimate = new TableEstimate(table.header, acceptsDictionaries);
    this.estimate.resize(size, size);
    this.loadShares();
    this.noteReading(heap.usedBytes);
    this.allocate();
  }

  /** `mostRows` includes the writes that `size` may lack. */
  resize(size: number, mostRows: number): void {
    this.estimate.resize(size, mostRows);
    this.report();
  }

  /** What these rows take, as a multiple of what one write should. */
  weigh(adds: Rows): number {
    this.allowForNewTables();
    return this.estimate.bytesOf(adds) / this.writeBytes;
  }

  /** Waits until at least `least` rows fit, and says how many of `adds` do. If that is all, they are counted. */
  async admit(adds: Rows, least: number, signal: AbortSignal): Promise<number> {
    this.allowForNewTables();
    const bytes = this.estimate.bytesOf(adds);
    const isTooLarge = (): boolean => bytes > HEAVIEST_WRITE * this.writeBytes;
    const indivisibleBytes = least < adds.length ? 0 : bytes;
    if (this.estimate.bytes >= this.limitBytes || (indivisibleBytes > 0 && isTooLarge()))
      await this.awaitRoom(isTooLarge() ? indivisibleBytes : 0, signal);
    if (least < adds.length && isTooLarge())
      return Math.max(least, Math.floor((adds.length * this.writeBytes) / bytes));
    this.estimate.noteAdds({ rows: adds.length, bytes });
    return adds.length;
  }

  noteDeletes(keys: Rows): void {
    this.estimate.noteDeletes(keys);
  }

  /** Keeps the record and the readings fresh beside the writes, so that those seldom have to wait for it. */
  async tick(): Promise<void> {
    const now = this.table.clock.monotonic();
    if (this.isRecordOutdated() && now - this.refreshedAt >= REFRESH_MS) {
      await this.refresh();
      this.allocate();
    } else if (now - this.readAt >= REFRESH_MS) {
      this.noteReading((await this.table.client.heap()).usedBytes);
      // Without the others' shares, a reading can only take room away.
      this.limitBytes = Math.min(this.limitBytes, this.estimate.bytes + this.room().ceiling / this.steps);
    }
  }

  /** Into how many the room is divided. */
  private get steps(): number {
    return Math.max(LEAST_STEPS, STEPS_PER_TABLE * this.tables);
  }

  private get writeBytes(): number {
    return Math.min(this.stepBytes / HEAVIEST_WRITE, LARGE_WRITE * this.heapBytes);
  }

  private get tablesBytes(): number {
    return this.others.reduce((sum, { bytes }) => sum + bytes, this.estimate.bytes);
  }

  private room(): Record<Shortage, number> {
    const { gauge, heapBytes, tablesBytes } = this;
    const slack = this.table.header.kind === 'keyed' ? KEYED_SLACK * heapBytes : 0;
    const budget = this.hasMaxRows ? Number.POSITIVE_INFINITY : BUDGET * heapBytes;
    return {
      budget: budget - gauge.corrected(tablesBytes) + slack,
      ceiling: gauge.headroom(tablesBytes) + slack,
    };
  }

  private shortage(neededBytes: number, isPaused: boolean): Shortage | undefined {
    const { budget, ceiling } = this.room();
    const spare = isPaused ? ROOM_TO_RESUME * this.heapBytes : 0;
    if (budget <= spare) return 'budget';
    return ceiling <= neededBytes + spare ? 'ceiling' : undefined;
  }

  private async awaitRoom(neededBytes: number, signal: AbortSignal): Promise<void> {
    const { status } = this.context;
    try {
      await this.measureAllWrites();
      for (let isPaused = false; ; isPaused = true) {
        await this.refresh();
        if (this.shortage(neededBytes, isPaused)) await this.forgetGoneTables();
        const suspected = this.shortage(neededBytes, isPaused);
        if (suspected) await this.discountGarbage(suspected, signal);
        const shortage = this.shortage(neededBytes, isPaused);
        if (!shortage) break;
        status.pause('capacity', this.explain(shortage));
        await sleep(this.table.clock, PAUSED_POLL_MS * (0.5 + this.table.clock.random()), signal);
      }
      this.allocate();
    } finally {
      status.resume('capacity');
    }
  }

  /** Reads the heap and the shares, and records this table's if it has changed. */
  private refresh(): Promise<void> {
    const { client, clock } = this.table;
    return this.refreshing.run(async () => {
      const [{ usedBytes }] = await Promise.all([client.heap(), this.table.readCheckpoints()]);
      this.refreshedAt = clock.monotonic();
      this.loadShares();
      this.noteReading(usedBytes);
      if (this.isRecordOutdated()) await this.record();
    });
  }

  private loadShares(): void {
    const { checkpoints, header, epoch } = this.table;
    const { shares } = checkpoints;
    this.recorded = shares.find(({ table }) => table === header.name);
    this.setOthers(shares.filter(({ table, anchor }) => table !== header.name && !this.gone.has(anchor)));
    if (this.recorded?.epoch === epoch) this.estimate.load(this.recorded);
    for (const { collection } of shares) if (collection) this.gauge.noteCollection(collection);
  }

  private setOthers(others: readonly Share[]): void {
    const anchors = new Set(others.map(({ anchor }) => anchor));
    for (const { anchor, bytes } of this.others) if (!anchors.has(anchor)) this.gauge.noteGone(bytes);
    this.others = others;
  }

  private isRecordOutdated(): boolean {
    const { recorded } = this;
    if (recorded && recorded.anchor !== this.table.anchor) return true;
    return Math.abs(this.estimate.bytes - (recorded?.bytes ?? 0)) > NOTABLE_CHANGE * this.heapBytes;
  }

  private async record(): Promise<void> {
    const { checkpoints, header, epoch, anchor } = this.table;
    const { collection } = this.gauge;
    this.recorded = { kind: 'share', epoch, table: header.name, anchor, collection, ...this.estimate.save() };
    await checkpoints.write([this.recorded]);
  }

  /** A share outlives its pipeline, as the rows do, and counts until nothing holds the table. */
  private async forgetGoneTables(): Promise<void> {
    const large = this.others.filter(({ bytes }) => bytes >= LARGE_SHARE * this.heapBytes);
    const sizes = await Promise.all(large.map(({ anchor }) => this.table.client.sizeOf(anchor)));
    const gone = large.filter((_, index) => sizes[index] === undefined);
    for (const { anchor } of gone) this.gone.add(anchor);
    this.setOthers(this.others.filter(({ anchor }) => !this.gone.has(anchor)));
    // If that hits the record of the table's successor, its writer misses it at its next look and writes it again.
    await this.table.checkpoints.delete(gone);
  }

  /** Garbage must not pass for a full server. */
  private async discountGarbage(shortage: Shortage, signal: AbortSignal): Promise<void> {
    const { client, clock } = this.table;
    if (!this.gauge.needsCollection(this.tablesBytes, shortage === 'ceiling')) return;
    const began = clock.monotonic();
    if (!(await client.collectGarbage(signal))) return this.gauge.renewGrace(this.tablesBytes);
    const spacingMs = Math.max(LEAST_COLLECTION_SPACING_MS, COLLECTION_SPACING * (clock.monotonic() - began));
    const { usedBytes } = await client.heap();
    this.gauge.noteCollection({ usedBytes, tablesBytes: this.tablesBytes, until: clock.now() + spacingMs });
    this.noteReading(usedBytes);
    await this.refreshing.run(() => this.record());
  }

  private noteReading(usedBytes: number): void {
    this.readAt = this.table.clock.monotonic();
    this.gauge.note({ usedBytes, tablesBytes: this.tablesBytes });
  }

  /** Tables that start together see each other in the reads of their takeovers, before the first write. */
  private allowForNewTables(): void {
    if (this.table.checkpoints.tables <= this.tables) return;
    const { limitBytes } = this;
    this.allocate();
    this.limitBytes = Math.min(this.limitBytes, limitBytes);
  }

  /** Decides how much may be written before the next look. */
  private allocate(): void {
    const { heapBytes } = this;
    const { bytes } = this.estimate;
    const room = Math.min(...Object.values(this.room()));
    this.tables = this.table.checkpoints.tables;
    const large = LARGE_WRITE * heapBytes;
    const least = large / Math.max(LEAST_STEPS, this.tables);
    // A busy table among many idle ones gets more, by its part of what they all hold.
    const part = Math.max(1 / this.steps, bytes / (this.tablesBytes + large) / LEAST_STEPS);
    // Steps begin small, since other tables may be starting that are not on record yet.
    this.stepBytes = Math.min(Math.max(room * part, least), Math.max(large, bytes));
    this.limitBytes = room > 0 ? bytes + this.stepBytes : 0;
  }

  private report(): void {
    const { tablesBytes, estimate } = this;
    const bytes = tablesBytes > 0 ? (estimate.bytes * this.gauge.corrected(tablesBytes)) / tablesBytes : 0;
    this.context.status.heap = {
      heapBytes: Math.round(bytes),
      budgetShare: bytes / (BUDGET * this.heapBytes),
    };
  }

  /** It has no figure that moves, since each new wording is logged. */
  private explain(shortage: Shortage): string {
    const { name } = this.table.header;
    const heap = `Deephaven's heap of ${Math.round(this.heapBytes / 2 ** 20)} MiB`;
    if (shortage === 'ceiling')
      return `the table ${name} cannot grow, because ${heap} is nearly full; free memory there, or give it more with -Xmx`;
    const largest = this.others.reduce((most, each) => (each.bytes > most.bytes ? each : most), {
      table: name,
      bytes: this.estimate.bytes,
    });
    const culprit = largest.table === name ? '' : `, and ${largest.table} takes the most`;
    const fix = 'give Deephaven more with -Xmx, or set table.max_rows to let this table pass the budget';
    return `the table ${name} cannot grow, because the bridge's tables have filled their budget, which is half of ${heap}${culprit}; ${fix}`;
  }
}
