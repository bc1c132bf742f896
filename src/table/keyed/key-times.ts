// A log orders only its own messages. Where a key lies in several, the later timestamp has to win in whatever order they are read.
import type { Message } from '../../core/message.ts';
import { grown, INITIAL_CAPACITY } from '../columns/buffers.ts';
import type { TableHeader } from '../header.ts';
import { Rows } from '../rows.ts';
import { keyColumns } from './key-columns.ts';
import { KeyIndex, NO_KEY } from './key-index.ts';
import { Kept, Operation, type RowOps } from './row-ops.ts';

/** Fewer keys are not worth a sweep. */
const LEAST_SWEPT_KEYS: number = 2 ** 17;
/** A log that seems idle may have a message on its way that is this much older than the others' last. */
const LATENESS_MS = 1000;

/** Where each row of a batch came from. */
export class RowOrigins {
  length: number = 0;
  /** Producers spread messages that have no key over all logs. Once set, it stays. */
  hasKeyless: boolean = false;
  /** In pairs: the log's number, and the message's time. That is NaN if it has none, and so neither earlier nor later. */
  values: Float64Array = new Float64Array(INITIAL_CAPACITY);

  /** The messages from `first` up to `end` gave `rowCounts` rows each, which brought the batch to `length`. */
  note(
    log: number,
    messages: readonly Message[],
    first: number,
    end: number,
    rowCounts: Int32Array,
    length: number,
  ): void {
    if (2 * length > this.values.length) this.values = grown(this.values, 2 * length);
    this.hasKeyless ||= messages[first].key === null;
    const { values } = this;
    let at = 2 * this.length;
    for (let index = first; index < end; index++) {
      const time = messages[index].timestamp ?? Number.NaN;
      for (let count = rowCounts[index - first]; count > 0; count--) {
        values[at++] = log;
        values[at++] = time;
      }
    }
    this.length = length;
  }
}

/** A batch whose keys have been numbered. */
interface NumberedRows {
  readonly rows: Rows;
  readonly ops: RowOps;
  readonly keyOfRow: Int32Array;
  readonly firstRows: Int32Array;
}

/** A batch that has been marked, and may yet have to be built again. */
interface UnsettledBatch {
  readonly keys: Int32Array;
  /** The stamps of those keys before the batch. */
  readonly earlier: Float64Array;
  /** For each log, the time of its last row in the batch. */
  readonly reached: Float64Array;
}

export type MarkOutdated = (batch: NumberedRows) => void;

/** Remembers which log last set each key, and at what time, for as long as another log may bring an older message. */
export class KeyTimes {
  /** A key's number is its row here. */
  private keys: Rows;
  private index: KeyIndex;
  /** For each key, `width` pairs as in RowOrigins. A new key's time of 0 is later than none. */
  private stamps: Float64Array = new Float64Array(INITIAL_CAPACITY);
  /** A merging table takes each column from the latest message that sets it. */
  private readonly width: number;
  private readonly isKey: readonly boolean[];
  /** For each log, the time of its last settled row since the last sweep. */
  private readonly reached: Float64Array;
  /** For each log, the times of its first and its last row. */
  private readonly firstTimes: Float64Array;
  private readonly lastTimes: Float64Array;
  /** A key has been seen in two logs, or may well be. */
  private sharesKeys: boolean = false;
  private sweepAt: number = LEAST_SWEPT_KEYS;
  /** Oldest first. */
  private readonly unsettled: UnsettledBatch[] = [];

  constructor(
    private readonly header: TableHeader,
    private readonly merges: boolean,
    logs: number,
  ) {
    this.keys = new Rows(header.columns).select(header.keys);
    this.index = new KeyIndex(keyColumns(this.keys, header.keys));
    this.width = merges ? header.columns.length : 1;
    this.isKey = header.columns.map(({ name }) => header.keys.includes(name));
    this.reached = new Float64Array(logs).fill(Number.NaN);
    this.firstTimes = this.reached.slice();
    this.lastTimes = this.reached.slice();
  }

  /**
   * Keys move when a topic gains a partition, which is before that one's first message. If all logs are past
   * each other's first messages and have shared no key, they need no ordering, which saves a tenth of the work.
   */
  get isNeeded(): boolean {
    const latestFirst = this.firstTimes.reduce((latest, time) => Math.max(latest, time));
    return this.sharesKeys || !this.lastTimes.every((time) => time >= latestFirst);
  }

  /** Marks the rows, or for a merge the values, that a later message of another log has replaced already. */
  markOutdated(
    { rows, ops, keyOfRow, firstRows }: NumberedRows,
    { values: origins, hasKeyless }: RowOrigins,
  ): void {
    const ownKeys = this.numberKeys(rows, firstRows);
    const { firstTimes, lastTimes, merges, width } = this;
    const reached = new Float64Array(lastTimes.length).fill(Number.NaN);
    this.unsettled.push({ keys: ownKeys, earlier: this.stampsOf(ownKeys), reached });
    this.sharesKeys ||= hasKeyless;
    for (let row = 0; row < keyOfRow.length; row++) {
      const log = origins[2 * row];
      const time = origins[2 * row + 1];
      const at = 2 * width * ownKeys[keyOfRow[row]];
      reached[log] = lastTimes[log] = time;
      if (Number.isNaN(firstTimes[log])) firstTimes[log] = time;
      if (ops.operationOf(row) > Operation.Delete) continue;
      const isCurrent = merges ? this.stampColumns(ops, row, at, log, time) : this.stamp(at, log, time);
      if (!isCurrent) ops.setOperation(row, Operation.Outdated);
    }
  }

  /** The oldest batch that was marked has been written. */
  settle(hasBacklog: (log: number) => boolean): void {
    for (const [log, time] of this.unsettled.shift()?.reached.entries() ?? [])
      if (!Number.isNaN(time)) this.reached[log] = time;
    this.sweep(hasBacklog);
  }

  /** Forgets the batches that were not written. A message of theirs may be refused, and must then outdate no other. */
  rewind(): void {
    const size = 2 * this.width;
    for (const { keys, earlier } of this.unsettled.splice(0).reverse())
      for (const [at, key] of keys.entries())
        if (key !== NO_KEY) this.stamps.set(earlier.subarray(at * size, (at + 1) * size), key * size);
  }

  /** Now and then forgets the keys that every log has passed. A silent log counts only if it has a backlog. */
  private sweep(hasBacklog: (log: number) => boolean): void {
    if (this.index.count < this.sweepAt) return;
    const { keys, stamps, reached, index } = this;
    let passed = Number.POSITIVE_INFINITY;
    for (const [log, time] of reached.entries()) {
      if (!Number.isNaN(time)) passed = Math.min(passed, time - LATENESS_MS);
      else if (hasBacklog(log)) passed = Number.NEGATIVE_INFINITY;
    }
    reached.fill(Number.NaN);
    // Every row sets the key columns, so they have the key's latest time.
    const timeAt = 2 * (this.merges ? this.isKey.indexOf(true) : 0) + 1;
    const size = 2 * this.width;
    const kept = index.rows.subarray(0, index.count).filter((key) => stamps[key * size + timeAt] > passed);
    this.sweepAt = Math.max(LEAST_SWEPT_KEYS, 2 * kept.length);
    if (kept.length === index.count) return;
    this.keys = new Rows(keys.headers);
    this.keys.appendRows(keys, kept);
    this.index = new KeyIndex(keyColumns(this.keys, this.header.keys));
    this.stamps = new Float64Array(Math.max(INITIAL_CAPACITY, kept.length * size));
    for (let key = 0; key < kept.length; key++)
      this.stamps.set(stamps.subarray(kept[key] * size, (kept[key] + 1) * size), this.index.add(key) * size);
    const renumbered = new Int32Array(index.count).fill(NO_KEY);
    for (let key = 0; key < kept.length; key++) renumbered[kept[key]] = key;
    for (const batch of this.unsettled) batch.keys.set(batch.keys.map((key) => renumbered[key] ?? NO_KEY));
  }

  private stampsOf(keys: Int32Array): Float64Array {
    const { stamps } = this;
    const size = 2 * this.width;
    const copy = new Float64Array(keys.length * size);
    for (let at = 0; at < keys.length; at++)
      for (let part = 0; part < size; part++) copy[at * size + part] = stamps[keys[at] * size + part];
    return copy;
  }

  private numberKeys(source: Rows, rows: Int32Array): Int32Array {
    const { columns } = source.select(this.header.keys);
    const keys = keyColumns(source, this.header.keys);
    const numbers = new Int32Array(rows.length);
    for (let at = 0; at < rows.length; at++) {
      numbers[at] = this.index.find(keys, rows[at]);
      if (numbers[at] !== NO_KEY) continue;
      for (let part = 0; part < columns.length; part++)
        this.keys.columns[part].appendFrom(columns[part], rows[at]);
      numbers[at] = this.index.add(this.index.count);
    }
    const needed = 2 * this.width * this.index.count;
    if (needed > this.stamps.length) this.stamps = grown(this.stamps, needed);
    return numbers;
  }

  /** False if every value of the row is outdated. */
  private stampColumns(ops: RowOps, row: number, at: number, log: number, time: number): boolean {
    let isCurrent = false;
    for (let column = 0; column < this.width; column++) {
      if (ops.isKept(row, column)) continue;
      if (this.stamp(at + 2 * column, log, time)) {
        isCurrent = true;
        continue;
      }
      // The key has been set since this delete, so only the values from before it become null.
      if (ops.operationOf(row) === Operation.Delete) ops.setOperation(row, Operation.Update);
      if (!this.isKey[column]) ops.keep(row, column, Kept.Absent);
    }
    return isCurrent;
  }

  /** False if another log has a later message. Within one log the position decides, whatever the times say. */
  private stamp(at: number, log: number, time: number): boolean {
    const { stamps } = this;
    if (stamps[at] !== log && stamps[at + 1] !== 0) {
      this.sharesKeys = true;
      if (stamps[at + 1] > time) return false;
    }
    stamps[at] = log;
    stamps[at + 1] = time;
    return true;
  }
}
