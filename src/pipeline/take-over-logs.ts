import type { Position } from '../core/message.ts';
import type { AssignmentSpec, LogState } from '../core/source.ts';
import { requireSameServer } from './badge.ts';
import { type Context, openDeadLetters, overcome } from './context.ts';
import { streamOf } from './load.ts';
import { logCheckpoints } from './marks.ts';
import { type LogNote, logNote } from './notes.ts';
import { resume } from './resume.ts';
import { holdsPosition, type Target } from './target.ts';

export interface LogStart {
  /** Names the log in dead letters, apart from an earlier topic of the same name. */
  readonly name: string;
  readonly from: Position;
  readonly end: Position;
  readonly note: LogNote;
}

/** Takes logs over from whoever had them, and finds where the table stands in each. */
export async function takeOverLogs(
  context: Context,
  spec: AssignmentSpec,
  target: Target,
  alias: string,
  signal: AbortSignal,
): Promise<LogStart[]> {
  const { attachment, mapping } = target;
  const { checkpoints, incarnation } = attachment;
  const table = mapping.table.name;
  const askBroker = <Answer>(ask: () => Promise<Answer>): Promise<Answer> =>
    overcome(context, 'source', ask, signal);
  // A badge from a restarted server must not be judged against the server's former life.
  await attachment.check();
  requireSameServer(attachment.server, spec.peers);
  if (spec.logs.length === 0) return [];

  const logs = await askBroker(() => spec.describe());
  const floors = await askBroker(() => restoreFloors(spec, context.plan.table.restoreMs));
  const formerAliases = new Set(logs.flatMap(({ committed }) => logNote.parse(committed?.note)?.alias ?? []));
  for (const former of formerAliases) await attachment.retireAlias(former);
  // No former owner can start a write now, and the barrier waits for those that had started.
  await checkpoints.barrier(table);
  const prefix = context.plan.source.positionColumnPrefix ?? '';
  const [rows, offsets] = await Promise.all([
    logCheckpoints(target),
    holdsPosition(mapping) ? attachment.offsets(prefix) : undefined,
  ]);

  const stored = new Map(rows.map((row) => [row.stream, row]));
  const notes = [...logs.map(({ committed }) => committed), ...stored.values()];
  const born = notes.reduce(
    (time, noted) => Math.min(time, logNote.parse(noted?.note)?.born ?? time),
    Date.now(),
  );
  const firsts = await askBroker(() => firstPositions(context, spec, logs, born, [...stored.keys()]));

  const starts = spec.logs.map(({ topic, partition }, index) => {
    const stream = `${topic}/${partition}`;
    const { from, note, beginsRestore } = resume({
      log: { ...logs[index], start: firsts[index] },
      incarnation,
      checkpoint: stored.get(stream),
      offsets: offsets?.get(stream),
      born,
      restoreFloor: floors[index],
    });
    const { identity, end } = logs[index];
    const name = identity ? `${stream}#${identity.slice(0, 8)}` : stream;
    return { name, stream, from, end, note: { ...note, alias }, beginsRestore };
  });
  const restored = starts.filter(({ beginsRestore }) => beginsRestore);
  if (restored.length > 0)
    await retireLettersAhead(context, new Map(restored.map(({ name, from }) => [name, from])));
  // This fails if the logs have moved on to another member, and tells the next owner what to fence.
  await askBroker(() =>
    spec.commit(starts.map(({ from, note }) => ({ next: from, note: logNote.format(note) }))),
  );
  await checkpoints.write(
    table,
    starts.map(({ stream, from, note }) => ({
      stream,
      incarnation,
      position: from,
      note: logNote.format(note),
    })),
  );
  if (restored.length > 0) context.vitals.beginRestore('the broker');
  return starts;
}

/** A restore judges these messages afresh. One that now becomes a row must not be replayed as well. */
async function retireLettersAhead({ plan }: Context, starts: ReadonlyMap<string, Position>): Promise<void> {
  const letters = await openDeadLetters(plan);
  try {
    await letters.retire(
      ({ position, message }) =>
        message.position >= (starts.get(streamOf(position)) ?? Number.POSITIVE_INFINITY),
    );
  } finally {
    await letters.close();
  }
}

/** A partition that appeared while the bridge was down is read from the pipeline's birth, and not from its end. */
async function firstPositions(
  { plan }: Context,
  spec: AssignmentSpec,
  logs: readonly LogState[],
  born: number,
  knownStreams: readonly string[],
): Promise<Position[]> {
  const isFamiliar = (topic: string): boolean =>
    knownStreams.some((stream) => stream.startsWith(`${topic}/`)) ||
    spec.logs.some((log, index) => log.topic === topic && logs[index].committed);
  // A topic that was added to the config begins where its options say.
  const appeared = spec.logs.map(
    ({ topic }, index) =>
      !logs[index].committed && (isFamiliar(topic) || !plan.source.topics?.includes(topic)),
  );
  const atBirth = appeared.includes(true) ? await spec.positionsAt(born) : [];
  return logs.map(({ start }, index) => (appeared[index] ? Math.min(start, atBirth[index]) : start));
}

async function restoreFloors(spec: AssignmentSpec, restoreMs: number): Promise<Position[]> {
  if (restoreMs === 0) return spec.logs.map(() => Number.POSITIVE_INFINITY);
  if (restoreMs >= Date.now()) return spec.logs.map(() => 0);
  return spec.positionsAt(Date.now() - restoreMs);
}
