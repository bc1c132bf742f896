import type { Share } from '../../coordination/records.ts';
import type { TableHeader } from '../../table/header.ts';
import { objectBytes, slotBytes, typicalRowBytes } from '../../table/heap-bytes.ts';
import { KeyCounter } from '../../table/keyed/key-counter.ts';
import type { Rows } from '../../table/rows.ts';

/** Rows, and what they take in the server's heap. */
type Sample = Share['sample'];
type SavedEstimate = Pick<Share, 'revision' | 'bytes' | 'sample' | 'deletedKeys' | 'deletedKeyBytes'>;

const NO_ROWS: Sample = { rows: 0, bytes: 0 };

/** What one table takes in the server's heap: its size, priced by the rows that any replica has written. */
export class TableEstimate {
  /** Counts the times that it was saved, by any replica. */
  private revision: number = 0;
  private size: number = 0;
  private sample: Sample = NO_ROWS;
  /** The part of the sample that other replicas cannot know of yet. */
  private unsaved: Sample = NO_ROWS;
  /** The server keeps a deleted key and its row's slot, for when that key comes back. */
  private readonly deletedKeys: KeyCounter = new KeyCounter();
  private deletedKeyBytes: number = 0;
  private readonly slotBytes: number;
  private readonly typicalRowBytes: number;

  constructor(
    header: TableHeader,
    private readonly acceptsDictionaries: boolean,
  ) {
    this.slotBytes = slotBytes(header);
    this.typicalRowBytes = typicalRowBytes(header);
  }

  get bytes(): number {
    const { size, sample } = this;
    const deleted = this.deletedKeys.count * this.deletedKeyBytes;
    if (size <= sample.rows) return limited(sample, size).bytes + deleted;
    // A few rows say little about many, so the rows outside the sample are taken to be like it only as far as it goes.
    const unseen = size - sample.rows;
    return sample.bytes + (unseen * (sample.bytes + unseen * this.typicalRowBytes)) / size + deleted;
  }

  /** What these rows take if all are new. */
  bytesOf(adds: Rows): number {
    return adds.length * this.slotBytes + objectBytes(adds, this.acceptsDictionaries);
  }

  /** They count as new rows until the next `resize`. */
  noteAdds(added: Sample): void {
    this.size += added.rows;
    this.sample = joined(this.sample, added);
    this.unsaved = joined(this.unsaved, added);
  }

  noteDeletes(keys: Rows): void {
    this.deletedKeys.add(keys);
    this.deletedKeyBytes = this.slotBytes + objectBytes(keys, false) / keys.length;
  }

  /** Sampled rows beyond `mostRows` were updates, and so have replaced rows of the average size. */
  resize(size: number, mostRows: number): void {
    this.size = size;
    this.sample = limited(this.sample, mostRows);
    this.unsaved = limited(this.unsaved, mostRows);
  }

  /** Takes in what another replica, or an earlier run, has saved. */
  load(saved: SavedEstimate): void {
    this.deletedKeys.merge(saved.deletedKeys);
    this.deletedKeyBytes ||= saved.deletedKeyBytes;
    if (saved.revision <= this.revision) return;
    this.revision = saved.revision;
    this.sample = joined(saved.sample, this.unsaved);
  }

  save(): SavedEstimate {
    const { bytes, sample, deletedKeyBytes } = this;
    this.unsaved = NO_ROWS;
    const deletedKeys = this.deletedKeys.serialize();
    return { revision: ++this.revision, bytes, sample, deletedKeys, deletedKeyBytes };
  }
}

function joined(one: Sample, other: Sample): Sample {
  return { rows: one.rows + other.rows, bytes: one.bytes + other.bytes };
}

function limited(sample: Sample, rows: number): Sample {
  return rows < sample.rows ? { rows, bytes: (sample.bytes * rows) / sample.rows } : sample;
}
