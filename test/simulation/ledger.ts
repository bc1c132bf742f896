// Holds a table to its guarantee. It knows what was published, and nothing of how the bridge works.
import { inspect } from 'node:util';
import type { Exemption } from './losses.ts';
import { RESTORE_DURATION_MS, type Setup } from './setup.ts';
import { type Published, scopeOf } from './workload.ts';

/** The `Id` and `Key` of rows that a user adds by hand. */
export const BY_HAND = -1;
/** Clocks differ by less than this. */
const CLOCK_MARGIN_MS = 1000;

export interface Row {
  readonly Id: number;
  readonly Key: number;
  readonly Version: number;
  readonly A: number | null;
  readonly B: number | null;
  readonly KafkaOffset?: bigint | null;
}

export interface Outcome {
  /** The rows of every table that has had the name, with the present one last. */
  readonly tables: readonly (readonly Row[])[];
  /** The messages that are dead letters in some state_dir. */
  readonly letters: ReadonlySet<number>;
  readonly now: number;
}

function isReplacedBy({ Id, Key }: Row, snapshot: Published): boolean {
  return Id !== BY_HAND && Id < snapshot.id && scopeOf(Key) === scopeOf(snapshot.content.key);
}

/** A refused snapshot counts, since a later row can replace its bad one before the table sees that. */
function mayDelete(other: Published, message: Published): boolean {
  const { kind, key, isSnapshot } = other.content;
  if (key === message.content.key) return kind === 'delete';
  const isRead = kind !== 'garbage' && kind !== 'mendable';
  return isSnapshot === true && isRead && scopeOf(key) === scopeOf(message.content.key);
}

type Excuse = (exemption: Exemption) => void;

export class Ledger {
  readonly messages: Published[] = [];
  /** A config or a table that takes the bad messages has been in use. */
  isMended = false;
  /** Adds up, over the faults, the messages that each may repeat. */
  repeatBudget = 0;

  constructor(private readonly setup: Setup) {}

  /** What no state of the pipeline can excuse. */
  findCorruption({ tables, letters }: Outcome, excuse: Excuse): string | undefined {
    const blamed = [...letters].find((id) => !this.messages[id]?.isBad);
    if (blamed !== undefined) return `the good message ${blamed} is a dead letter`;
    for (const table of tables) {
      const rows = table.filter(({ Id }) => Id !== BY_HAND);
      const invented = rows.find((row) => !this.isGenuine(row));
      if (invented) return `no message gives the row ${inspect(invented, { breakLength: Infinity })}`;
      if (this.setup.kind === 'keyed') continue;
      const judged = this.withoutAmbiguousWrites(rows, excuse);
      const problem = this.findRepeat(judged, excuse) ?? this.findDisorder(judged);
      if (problem) return problem;
    }
    return undefined;
  }

  /** The messages that should show in the table or the dead letters, and do not. */
  findMissing({ tables, letters, now }: Outcome): Published[] {
    const indexes = tables.map((rows) => new Map(rows.map((row) => [this.keyOf(row), row])));
    const present = indexes.at(-1) ?? new Map<number, Row>();
    return this.messages.filter((message) => {
      const { id, content, isBad } = message;
      if (message.isAborted || message.isOptional || letters.has(id)) return false;
      // Folding may drop a row before the table can refuse it, if a later one replaces it.
      if (isBad && content.kind !== 'refused' && (content.kind === 'garbage' || !this.isMended)) return true;
      const isStale = this.setup.update !== 'version' && (present.get(content.key)?.Id ?? id) < id;
      const isWanted =
        (this.isRestored(message, now) && !this.isOutranked(message, now)) ||
        (this.setup.kind === 'keyed' && isStale);
      return !(isWanted ? [present] : indexes).some((index) => this.shows(index, message));
    });
  }

  /** Whether `table.restore` asks for the message in a table that is created now. */
  isRestored({ time }: Published, now: number): boolean {
    const { restore } = this.setup;
    return (
      restore === 'all' || (restore === 'duration' && time > now - RESTORE_DURATION_MS + CLOCK_MARGIN_MS)
    );
  }

  /** A higher version has kept it out of the table and the journal, and has since left the duration. */
  private isOutranked({ content: { key, version } }: Published, now: number): boolean {
    return (
      this.setup.update === 'version' &&
      this.setup.broker !== 'log' &&
      this.messages.some(
        (other) =>
          other.content.key === key && other.content.version > version && !this.isRestored(other, now),
      )
    );
  }

  private keyOf(row: Row): number {
    return this.setup.kind === 'keyed' ? row.Key : row.Id;
  }

  /** A keyed table shows a message if each column that it sets has its value, or a later one. */
  private shows(index: ReadonlyMap<number, Row>, message: Published): boolean {
    const { id, content } = message;
    if (this.setup.kind !== 'keyed') return index.has(id);
    const row = index.get(content.key);
    if (this.setup.update === 'version') return this.showsVersion(row, message);
    if (content.isSnapshot && [...index.values()].some((each) => isReplacedBy(each, message))) return false;
    const isDeleted = this.messages.some((other) => other.id >= id && mayDelete(other, message));
    if (content.kind === 'refused') return row ? row.Id >= id : isDeleted;
    const columns = ['Id', ...(content.kind === 'delete' ? (['A', 'B'] as const) : content.sets)] as const;
    return columns.every((column) => (row?.[column] == null ? isDeleted : row[column] >= id));
  }

  /** A delete's version is remembered only by the process that wrote it, so another may let a lower one in. */
  private showsVersion(row: Row | undefined, message: Published): boolean {
    const { kind, key, version } = message.content;
    if (row && row.Version >= version) return true;
    if (kind === 'delete') {
      const late = row && this.messages[row.Id];
      return !late || late.isBad || new Set([...late.readBy, ...message.readBy]).size > 1;
    }
    return this.messages.some(
      ({ content, readBy }) =>
        content.kind === 'delete' && content.key === key && content.version > version && readBy.size > 0,
    );
  }

  private isGenuine(row: Row): boolean {
    const source = (id: number) => {
      const message = this.messages[id];
      if (!message || message.isAborted || message.isBeforeStart || message.content.key !== row.Key)
        return undefined;
      const { kind } = message.content;
      const givesRow = kind === 'row' || (this.isMended && kind !== 'garbage' && kind !== 'delete');
      // A merged row can keep a good value of a refused message, whose bad value a later one has replaced.
      return givesRow || (kind === 'refused' && id !== row.Id) ? message.content : undefined;
    };
    const isSetRightly = (column: 'A' | 'B') => {
      const value = row[column];
      if (source(row.Id)?.sets.includes(column)) return value === row.Id;
      return value === null || source(value)?.sets.includes(column);
    };
    return source(row.Id)?.version === row.Version && isSetRightly('A') && isSetRightly('B');
  }

  /** A blink table shows only its last offset, so a write that leaves that as it was seems not to have landed. */
  private withoutAmbiguousWrites(rows: readonly Row[], excuse: Excuse): readonly Row[] {
    if (this.setup.kind !== 'blink' || this.setup.broker !== 'log') return rows;
    const ambiguous = new Set<Row>();
    for (let partition = 0; partition < this.setup.partitions; partition++) {
      const own = rows.filter(
        (row) => this.messages[row.Id].partition === partition && row.KafkaOffset != null,
      );
      const firstIndexes = new Map<number, number>();
      for (const [index, { Id }] of own.entries()) {
        const first = firstIndexes.get(Id) ?? 0;
        firstIndexes.set(Id, index);
        const [before, last] = [own[first - 1], own[index - 1]];
        if (before && before.KafkaOffset === last.KafkaOffset && before.Id !== last.Id)
          for (const row of own.slice(first, index)) ambiguous.add(row);
      }
    }
    if (ambiguous.size > 0) excuse('offset');
    return rows.filter((row) => !ambiguous.has(row));
  }

  private findRepeat(rows: readonly Row[], excuse: Excuse): string | undefined {
    const copies = new Map<number, number>();
    for (const { Id } of rows) copies.set(Id, (copies.get(Id) ?? 0) + 1);
    let repeats = 0;
    for (const [id, count] of copies) {
      const { repeatsAllowed, repeatsExcused } = this.messages[id];
      const allowed = 1 + repeatsAllowed + repeatsExcused;
      if (count > 1 + repeatsAllowed) excuse(this.messages[id].isBad ? 'replay' : 'blink');
      repeats += Math.max(0, count - 1 - repeatsExcused);
      if (count > allowed) return `message ${id} has ${count} rows, and may have ${allowed}`;
    }

    return repeats > this.repeatBudget
      ? `${repeats} repeats are more than a window for each fault`
      : undefined;
  }

  private findDisorder(rows: readonly Row[]): string | undefined {
    if (this.setup.broker !== 'log') return undefined;
    const latest = new Map<number, number>();
    for (const { Id } of rows) {
      const { partition, isBad } = this.messages[Id];
      // A replay brings a message late.
      if (isBad) continue;
      if (Id < (latest.get(partition) ?? Id)) return `message ${Id} comes after ${latest.get(partition)}`;
      latest.set(partition, Id);
    }
    return undefined;
  }
}
