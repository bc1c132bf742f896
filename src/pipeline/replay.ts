import { type Plan, readsLog } from '../config/plan.ts';
import { BridgeError } from '../core/errors.ts';
import { lengthOf } from '../core/message.ts';
import type { Deephaven } from '../deephaven/client.ts';
import type { DeadLetter, DeadLetters } from '../state/dead-letters.ts';
import { systemHost } from '../state/disk.ts';
import { Journal } from '../state/journal.ts';
import { Capacity } from './capacity.ts';
import type { Context } from './context.ts';
import { deliver } from './delivery.ts';
import { MESSAGE_OVERHEAD_BYTES, streamOf } from './load.ts';
import { logCheckpoints, readMarks } from './marks.ts';
import { logNote } from './notes.ts';
import { type Keeper, QueueFeed } from './queue-feed.ts';
import { columnsOf, openTarget, type Target } from './target.ts';
import { Vitals } from './vitals.ts';
import { Condition } from './waiting.ts';

export interface ReplayReport {
  delivered(count: number): void;
  /** The letter stays, with the reason that the current mapping gives. */
  failed(letter: DeadLetter): void;
}

/** Maps dead letters again, writes those that now pass, and retires them. */
export async function replay(
  plan: Plan,
  client: Deephaven,
  letters: DeadLetters,
  report: ReplayReport,
): Promise<void> {
  const { signal } = new AbortController();
  const observer = { acknowledged: (): void => {}, rejected: (): void => {} };
  const context: Context = { plan, observer, vitals: new Vitals(plan.log), changed: new Condition() };
  const target = withoutOffsets(
    await openTarget(plan, client, await columnsOf(plan), (why) => plan.log.warn(why), signal),
  );
  try {
    await requireRestored(plan, target);
    const capacity = new Capacity(context, target, await client.heapBytes());
    await capacity.measure();
    for await (const run of runsOf(letters.list(), plan.heldBytes)) {
      const pending = new Map(run.map((letter) => [letter.message.position, letter]));
      const store = async (stillBad: readonly DeadLetter[]): Promise<void> => {
        for (const { message, column, reason } of stillBad) {
          const letter = pending.get(message.position);
          if (letter) report.failed({ ...letter, column, reason });
          pending.delete(message.position);
        }
      };
      const spec = { name: 'replay', acknowledge: (): void => {} };
      const feed = new QueueFeed(context, spec, keeperFor(plan, target), new AbortController());
      for (const { message } of run) feed.push(message);
      await Promise.all([
        deliver(context, { feed, target, capacity, deadLetters: { store } }, signal),
        feed.close('drain'),
      ]);
      // Writes to a table that has been replaced succeed too.
      await capacity.measure();
      const delivered = new Set([...pending.values()].map(({ position }) => position));
      await letters.retire(({ position }) => delivered.has(position));
      report.delivered(pending.size);
    }
  } finally {
    await target.attachment.close();
  }
}

/** A table resumes after its own rows' offsets, which a replayed row must not change. */
function withoutOffsets(target: Target): Target {
  const columns = target.mapping.columns.map((column) =>
    column.bookkeeping && column.type.name !== 'string' ? { ...column, from: [], const: null } : column,
  );
  return { ...target, mapping: { ...target.mapping, columns } };
}

/** Otherwise the restore would bring the replayed rows a second time. */
async function requireRestored(plan: Plan, target: Target): Promise<void> {
  if (plan.table.restoreMs === 0) return;
  const isRestored = readsLog(plan)
    ? (await logCheckpoints(target)).some(({ incarnation }) => incarnation === target.attachment.incarnation)
    : [...(await readMarks(target)).journals.values()].some(({ restored }) => restored);
  if (isRestored) return;
  const message = `the table ${plan.mapping.table.name} has yet to be restored; start dh-bridge run, then replay`;
  throw new BridgeError('REPLAY_TOO_EARLY', message, { retry: false });
}

function keeperFor(plan: Plan, target: Target): Keeper {
  const { anchor, header } = target.attachment;
  const hasJournal = !readsLog(plan) && plan.table.restoreMs > 0;
  return {
    takeOver: () => interruptWriters(target).then(() => anchor),
    async record(changes): Promise<void> {
      if (hasJournal) await Journal.deliver(systemHost, plan.journalDirectory, header, changes);
      await interruptWriters(target);
    },
    confirm: async () => {},
  };
}

/** A running bridge remembers a keyed table's rows for merging and versions. Fenced, it reads them afresh. */
async function interruptWriters(target: Target): Promise<void> {
  const { attachment } = target;
  if (attachment.header.kind !== 'keyed') return;
  const notes = (await logCheckpoints(target)).map(({ note }) => logNote.parse(note));
  const aliases = [...notes, (await readMarks(target)).writer].flatMap((note) => note?.alias ?? []);
  for (const alias of new Set(aliases)) await attachment.retireAlias(alias);
  await attachment.checkpoints.barrier(attachment.header.name);
}

/** Gives the letters in runs of bounded size, each from one stream and in its order. */
async function* runsOf(letters: AsyncIterable<DeadLetter>, maxBytes: number): AsyncGenerator<DeadLetter[]> {
  const byStream = new Map<string, DeadLetter[]>();
  const inOrder = (): DeadLetter[][] =>
    [...byStream.values()].map((run) => run.sort((a, b) => a.message.position - b.message.position));
  let bytes = 0;
  for await (const letter of letters) {
    const run = byStream.get(streamOf(letter.position)) ?? [];
    byStream.set(streamOf(letter.position), run);
    run.push(letter);
    bytes += lengthOf(letter.message.value) + MESSAGE_OVERHEAD_BYTES;
    if (bytes < maxBytes) continue;
    yield* inOrder();
    byStream.clear();
    bytes = 0;
  }
  yield* inOrder();
}
