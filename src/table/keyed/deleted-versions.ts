import type { Clock } from '../../core/clock.ts';
import type { ScalarColumn } from '../columns.ts';
import { Rows } from '../rows.ts';
import { type KeyColumn, keyColumns } from './key-columns.ts';
import { KeyIndex, NO_KEY } from './key-index.ts';
import { type Deletion, Operation } from './row-ops.ts';

/** A generation is closed at this age or size, and the one before it is dropped. */
const GENERATION_MS = 3_600_000;
const GENERATION_BYTES: number = 16 * 2 ** 20;
/** About what the index takes for an entry. */
const ENTRY_BYTES = 32;

/** Negative, zero or positive, as a version is lower than another, the same or higher. NaN if either is null. */
export function compareVersions(
  one: ScalarColumn,
  row: number,
  other: ScalarColumn,
  otherRow: number,
): number {
  if (one.isNull(row) || other.isNull(otherRow)) return Number.NaN;
  if (other.isLess(otherRow, one, row)) return 1;
  return one.isLess(row, other, otherRow) ? -1 : 0;
}

/** Some key columns of rows, and their versions. */
export class VersionedKeys {
  readonly keys: Rows;
  readonly columns: readonly KeyColumn[];
  readonly version: Rows;
  readonly versions: ScalarColumn;

  constructor(rows: Rows, keys: readonly string[], version: string) {
    this.keys = rows.select(keys);
    this.columns = keyColumns(rows, keys);
    this.version = rows.select([version]);
    this.versions = this.version.columns[0] as ScalarColumn;
  }
}

/** The highest version that has been noted for each key. */
class HighestVersions {
  private readonly own: VersionedKeys;
  private readonly index: KeyIndex;
  /** For each key, its latest row. */
  private readonly rowOfKey: number[] = [];

  constructor({ keys, version }: VersionedKeys) {
    const names = keys.headers.map(({ name }) => name);
    this.own = new VersionedKeys(
      new Rows([...keys.headers, ...version.headers]),
      names,
      version.headers[0].name,
    );
    this.index = new KeyIndex(this.own.columns);
  }

  get byteLength(): number {
    const { keys, versions } = this.own;
    return keys.byteLength + versions.byteLength + ENTRY_BYTES * versions.length;
  }

  /** As `compareVersions`, and positive for an unknown key. */
  compare({ columns, versions }: VersionedKeys, row: number): number {
    const key = this.index.find(columns, row);
    return key === NO_KEY ? 1 : compareVersions(versions, row, this.own.versions, this.rowOfKey[key]);
  }

  note(source: VersionedKeys, row: number): void {
    if (this.compare(source, row) <= 0) return;
    const { keys, versions } = this.own;
    for (let index = 0; index < keys.columns.length; index++)
      keys.columns[index].appendFrom(source.keys.columns[index], row);
    versions.appendFrom(source.versions, row);
    this.rowOfKey[this.index.add(versions.length - 1)] = versions.length - 1;
  }

  noteAll({ own, rowOfKey }: HighestVersions): void {
    for (const row of rowOfKey) this.note(own, row);
  }
}

type ByDeletion = Map<Deletion, HighestVersions>;

/** What one batch sees of the deletes before it, and adds to them. */
export class BatchDeletes {
  /** A row had the very version of a truncate, so its version does not tell on which side of that it belongs. */
  hasTie: boolean = false;
  private readonly known: { deletion: Deletion; source: VersionedKeys; highest: HighestVersions }[];

  constructor(
    private readonly sources: ReadonlyMap<Deletion, VersionedKeys>,
    earlier: readonly ByDeletion[],
    private readonly own: ByDeletion,
  ) {
    this.known = [...sources].flatMap(([deletion, source]) =>
      earlier.flatMap((each) => {
        const highest = each.get(deletion);
        return highest ? [{ deletion, source, highest }] : [];
      }),
    );
  }

  /** Whether the row's key, or a scope that it lies in, was deleted at a higher version than the row's. */
  outranks(row: number): boolean {
    const { known } = this;
    for (let index = 0; index < known.length; index++) {
      const { deletion, source, highest } = known[index];
      const order = highest.compare(source, row);
      if (order < 0) return true;
      if (order === 0 && deletion === Operation.Truncate) this.hasTie = true;
    }
    return false;
  }

  note(deletion: Deletion, row: number): void {
    const source = this.sources.get(deletion);
    if (!source || source.versions.isNull(row)) return;
    let highest = this.own.get(deletion);
    if (!highest) {
      highest = new HighestVersions(source);
      this.own.set(deletion, highest);
      this.known.push({ deletion, source, highest });
    }
    highest.note(source, row);
  }
}

/**
 * The versions at which keys and scopes were recently deleted. The table cannot tell them, so this outlasts the keyed
 * state. A batch's deletes count at once, and for good only when it is settled, since its messages may yet be refused.
 */
export class DeletedVersions {
  /** Oldest first. */
  private unsettled: ByDeletion[] = [];
  private newer: ByDeletion = new Map();
  private older: ByDeletion = new Map();
  private newerSince: number;
  /** One for each source table, which never expires. */
  private truncates: ByDeletion = new Map();

  constructor(private readonly clock: Pick<Clock, 'monotonic'>) {
    this.newerSince = clock.monotonic();
  }

  /** Forgets the batches that are not settled, and all truncates but these. */
  restart(truncates: VersionedKeys | undefined): void {
    this.unsettled = [];
    this.truncates = new Map();
    if (!truncates) return;
    const highest = new HighestVersions(truncates);
    for (let row = 0; row < truncates.versions.length; row++) highest.note(truncates, row);
    this.truncates.set(Operation.Truncate, highest);
  }

  /** `sources` has the batch's columns that each kind of delete goes by. */
  beginBatch(sources: ReadonlyMap<Deletion, VersionedKeys>): BatchDeletes {
    this.expire();
    const own: ByDeletion = new Map();
    const earlier = [this.truncates, this.older, this.newer, ...this.unsettled];
    this.unsettled.push(own);
    return new BatchDeletes(sources, earlier, own);
  }

  /** Notes that the oldest batch has been written. */
  settleBatch(): void {
    this.expire();
    for (const [deletion, noted] of this.unsettled.shift() ?? []) {
      const generation = deletion === Operation.Truncate ? this.truncates : this.newer;
      const highest = generation.get(deletion);
      if (highest) highest.noteAll(noted);
      else generation.set(deletion, noted);
    }
  }

  private expire(): void {
    const now = this.clock.monotonic();
    const age = now - this.newerSince;
    const bytes = [...this.newer.values()].reduce((sum, { byteLength }) => sum + byteLength, 0);
    if (age < GENERATION_MS && bytes < GENERATION_BYTES) return;
    this.older = age < 2 * GENERATION_MS ? this.newer : new Map();
    this.newer = new Map();
    this.newerSince = now;
  }
}
