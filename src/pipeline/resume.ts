import type { Position } from '../core/message.ts';
import type { LogState } from '../core/source.ts';
import type { OffsetSummary as Offsets } from '../deephaven/api.ts';
import { type LogNote, logNote } from './notes.ts';

/** All that the broker and the server know about one log. */
export interface Evidence {
  readonly log: LogState;
  readonly incarnation: string;
  readonly checkpoint: { readonly position: Position; readonly note: string } | undefined;
  readonly offsets: Offsets | undefined;
  readonly born: number;
  /** A restore goes back no further than this. */
  readonly restoreFloor: Position;
}

export interface Resumption {
  readonly from: Position;
  readonly note: LogNote;
  /** The table has lost rows of this log, and reading begins again at `from` to bring them back. */
  readonly beginsRestore: boolean;
}

/** Decides where a log is read from. */
export function resume(evidence: Evidence): Resumption {
  const { log, incarnation, checkpoint, offsets, born, restoreFloor } = evidence;
  const committedNote = logNote.parse(log.committed?.note);
  const checkpointNote = logNote.parse(checkpoint?.note);
  const current = [committedNote, checkpointNote].find((note) => note?.incarnation === incarnation);
  const earlier = committedNote ?? checkpointNote;
  const origin = earlier?.origin ?? log.committed?.next ?? log.start;
  const reached = Math.max(origin, committedNote ? (log.committed?.next ?? 0) : 0, earlier?.reached ?? 0);

  // Each of these was written after the rows before it were acknowledged, so the highest is right.
  const proofs: Position[] = [];
  if (log.committed && committedNote?.incarnation === incarnation) proofs.push(log.committed.next);
  if (checkpoint && checkpointNote?.incarnation === incarnation && checkpointNote.identity === log.identity) {
    proofs.push(checkpoint.position);
  }
  const staleOffset = current?.staleOffset;
  if (offsets && offsets.last !== staleOffset)
    proofs.push((staleOffset === undefined ? offsets.highest : offsets.last) + 1);
  const from = proofs.length > 0 ? Math.max(...proofs) : Math.min(reached, Math.max(origin, restoreFloor));

  const { identity } = log;
  const note: LogNote = { ...current, incarnation, identity, born, origin, reached, loss: earlier?.loss };
  if (restoreFloor === 0) note.hole ??= note.loss;
  const identityKnown = Boolean(earlier?.identity && identity);
  if (identityKnown ? earlier?.identity !== identity : from > log.end) {
    const hole = 'its topic was deleted and created again, so it is read from its beginning';
    const fresh = {
      origin: log.earliest,
      reached: log.earliest,
      staleOffset: offsets?.last,
      hole,
      loss: hole,
    };
    return { from: log.earliest, note: { ...note, ...fresh }, beginsRestore: false };
  }
  if (from > log.end) {
    const hole = `the broker lost its log from offset ${log.end} or earlier, after ${from - 1} had been read`;
    const cut = { reached: log.end, staleOffset: offsets?.last, hole, loss: hole };
    return { from: log.end, note: { ...note, ...cut }, beginsRestore: false };
  }
  if (from < log.earliest) note.hole = `offsets ${from} to ${log.earliest - 1} are no longer in the broker`;
  note.reached = Math.min(reached, log.end);
  const available = Math.max(from, log.earliest);
  return { from: available, note, beginsRestore: current === undefined && available < note.reached };
}
