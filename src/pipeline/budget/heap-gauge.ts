// Corrects the estimate by the heap that the server reports. A report counts garbage too, so a low one proves that
// there is room, and a high one proves nothing unless garbage has just been collected.
import type { Collection } from '../../coordination/records.ts';
import type { Clock } from '../../core/clock.ts';

/** The heap in use, and the estimate for all the bridge's tables at that moment. */
export type HeapReading = Pick<Collection, 'usedBytes' | 'tablesBytes'>;

/** Derived tables grow with the bridge's, so each byte added since a reading is feared to have cost this many. */
const AMPLIFICATION = 4;
/** Others fill the heap too, so a reading is trusted only for this long. */
const READING_MS = 15_000;
/** Parts of the heap: the growth that is allowed in spite of high readings, and the growth that outdates a collection. */
const GRACE = 1 / 256;
const RECOLLECTION = 1 / 64;
/** A corrected estimate stays this far below the reading, so that it is not full early by what it grows before the next. */
const MARGIN = 2 * RECOLLECTION;

export class HeapGauge {
  /** The last one that any bridge asked for. */
  collection: Collection | undefined = undefined;
  private readings: (HeapReading & { readonly at: number })[] = [];
  /** The reading that lies furthest below the estimate. */
  private lowest: HeapReading | undefined = undefined;
  /** The estimate up to which the server stays under its ceiling. */
  private safeBytes: number | undefined = undefined;
  /** The server has collected garbage of its own accord, and is still over the ceiling. */
  private staysHigh: boolean = false;

  constructor(
    private readonly clock: Clock,
    private readonly heapBytes: number,
    private readonly ceilingBytes: number,
  ) {}

  /** The estimate, less what readings have shown to be too much. */
  corrected(tablesBytes: number): number {
    const { lowest } = this;
    const excess = lowest ? lowest.tablesBytes - lowest.usedBytes + MARGIN * this.heapBytes : 0;
    return Math.max(0, tablesBytes - excess);
  }

  /** The heap that is surely free below the ceiling. */
  headroom(tablesBytes: number): number {
    return AMPLIFICATION * ((this.safeBytes ?? tablesBytes) - tablesBytes);
  }

  note(reading: HeapReading): void {
    const { clock, collection } = this;
    const { usedBytes, tablesBytes } = reading;
    const at = clock.monotonic();
    const hasFallen = usedBytes < (this.readings.at(-1)?.usedBytes ?? 0);
    this.staysHigh = usedBytes >= this.ceilingBytes && (this.staysHigh || hasFallen);
    this.readings = [...this.readings.filter((each) => at - each.at < READING_MS), { ...reading, at }];
    // The rows that were overestimated may be those that have gone.
    if (this.lowest && tablesBytes < 0.75 * this.lowest.tablesBytes) this.lowest = undefined;
    this.noteExcess(reading);

    const trusted =
      collection && clock.now() < collection.until ? [collection, ...this.readings] : this.readings;
    const proved = Math.max(
      ...trusted.map((each) => each.tablesBytes + (this.ceilingBytes - each.usedBytes) / AMPLIFICATION),
    );
    // The grace is not renewed by further readings, nor by a restart of the bridge.
    const grace = GRACE * this.heapBytes;
    const before = this.safeBytes ?? (collection?.tablesBytes ?? tablesBytes) + grace;
    this.safeBytes = Math.max(proved, Math.min(before, tablesBytes + grace));
  }

  /** A table may have been freed long before its share is dropped, so the readings must not count it as room. */
  noteGone(bytes: number): void {
    this.readings = this.readings.map((each) => ({ ...each, tablesBytes: each.tablesBytes - bytes }));
    if (this.safeBytes !== undefined) this.safeBytes -= bytes;
    this.lowest = undefined;
  }

  /** Call it before the reading that follows. */
  noteCollection(collection: Collection): void {
    if (collection.until <= (this.collection?.until ?? 0)) return;
    this.collection = collection;
    this.lowest = undefined;
    this.noteExcess(collection);
  }

  /** Whether a collection could show room that the last one did not. */
  needsCollection(tablesBytes: number, isOverCeiling: boolean): boolean {
    const { collection } = this;
    if (!collection || Math.abs(tablesBytes - collection.tablesBytes) > RECOLLECTION * this.heapBytes)
      return true;
    return isOverCeiling && this.clock.now() >= collection.until;
  }

  /** For a server that cannot be asked to collect: writes go on in small steps, until they have made it do so. */
  renewGrace(tablesBytes: number): void {
    if (!this.staysHigh) this.safeBytes = Math.max(this.safeBytes ?? 0, tablesBytes + GRACE * this.heapBytes);
  }

  private noteExcess(reading: HeapReading): void {
    const excessOf = ({ tablesBytes, usedBytes }: HeapReading): number => tablesBytes - usedBytes;
    if (excessOf(reading) > (this.lowest ? excessOf(this.lowest) : 0)) this.lowest = reading;
  }
}
