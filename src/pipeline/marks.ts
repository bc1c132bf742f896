// What the checkpoints table says about a table, in its present life.
import type { Checkpoint } from '../deephaven/checkpoints.ts';
import { type JournalNote, journalNote, type WriterNote, writerNote } from './notes.ts';
import type { Target } from './target.ts';

export interface JournalMark extends JournalNote {
  /** The last entry that is known to be in the table. 0 for a journal that has no rows. */
  readonly sequence: number;
}

export interface Marks {
  /** By journal id. */
  readonly journals: ReadonlyMap<string, JournalMark>;
  /** The one process that writes a keyed table. */
  readonly writer: WriterNote | undefined;
}

const JOURNAL_PREFIX = '#journal/';
const WRITER = '#writer';

export async function readMarks({ attachment, mapping }: Target): Promise<Marks> {
  const journals = new Map<string, JournalMark>();
  let writer: WriterNote | undefined;
  for (const [stream, { incarnation, position, note }] of await attachment.checkpoints.read(
    mapping.table.name,
  )) {
    if (incarnation !== attachment.incarnation) continue;
    if (stream === WRITER) writer = writerNote.parse(note);
    const mark = stream.startsWith(JOURNAL_PREFIX) && journalNote.parse(note);
    if (mark) journals.set(stream.slice(JOURNAL_PREFIX.length), { ...mark, sequence: position });
  }
  return { journals, writer };
}

/** The rows that are positions in logs, from any life of the table, and not the bridge's own records. */
export async function logCheckpoints({ attachment, mapping }: Target): Promise<Checkpoint[]> {
  const rows = [...(await attachment.checkpoints.read(mapping.table.name)).values()];
  return rows.filter(({ stream }) => !stream.startsWith('#'));
}

export function markJournal(target: Target, id: string, { sequence, ...note }: JournalMark): Promise<void> {
  return write(target, JOURNAL_PREFIX + id, sequence, journalNote.format(note));
}

export function markWriter(target: Target, writer: WriterNote): Promise<void> {
  return write(target, WRITER, 0, writerNote.format(writer));
}

function write(
  { attachment, mapping }: Target,
  stream: string,
  position: number,
  note: string,
): Promise<void> {
  const { checkpoints, incarnation } = attachment;
  return checkpoints.write(mapping.table.name, [{ stream, incarnation, position, note }]);
}
