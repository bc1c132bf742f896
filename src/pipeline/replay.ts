import { type Plan, readsLog } from '../config/plan.ts';
import type { CheckpointSet } from '../coordination/checkpoints.ts';
import { takeOver, type WriteAccess, withExclusiveAccess } from '../coordination/fencing.ts';
import { LocalState } from '../coordination/local-state.ts';
import { RevisionFile } from '../coordination/revisions.ts';
import { BridgeError, hasCode } from '../core/errors.ts';
import { Fenced } from '../deephaven/errors.ts';
import { isObsolete, logOfLetter } from '../recovery/log-recovery.ts';
import { UNOPENED_HEADER } from '../state/dead-letters/letter.ts';
import type { DeadLetter } from '../state/dead-letters.ts';
import { Journal } from '../state/journal.ts';
import type { Changes } from '../table/batch.ts';
import { createContext, openDeadLetters, type PipelineContext, type Runtime } from './context.ts';
import { footprintOf } from './pending-batch.ts';
import { QueueBuffer } from './queue-buffer.ts';
import { QueuePosition } from './queue-position.ts';
import { Snapshots, takesSnapshots } from './snapshots.ts';
import { columnsOf, openTarget, type Target } from './target.ts';
import { WriteLoop } from './write-loop.ts';

export interface ReplayReport {
  delivered(count: number): void;
  /** The letter stays, with the reason that the current mapping gives. */
  failed(letter: DeadLetter): void;
}

/** Maps dead letters again, writes those that now pass, and retires them. */
export async function replay(plan: Plan, runtime: Runtime, report: ReplayReport): Promise<void> {
  const context = createContext(plan, runtime);
  const { signal } = new AbortController();
  const letters = await openDeadLetters(runtime, plan);
  const client = runtime.createClient();
  let target: Target | undefined;
  try {
    await client.connect();
    target = withoutOffsets(await openTarget(context, client, await columnsOf(plan), signal));
    await target.capacity.measure();
    const found = await target.table.readCheckpoints();
    const positions = found.of('position', target.table.epoch);
    const logs = new Map(positions.map(({ stream, progress }) => [stream, progress]));
    // A restore, perhaps on another replica, has judged these messages afresh.
    await letters.retire((letter) => isObsolete(letter, logs));
    for await (const run of runsOf(letters.list(), plan.memory.maxHeldBytes)) {
      await requireRestored(context, target, found, run[0]);
      const delivered = await deliver(context, target, run, report, signal);
      // Writes to a table that has been replaced succeed too.
      await target.table.check();
      if (delivered.size > 0 && takesSnapshots(plan)) await recordReplay(context, target, signal);
      // Letters that stayed would be written again by the next replay.
      const retire = (): Promise<void> => letters.retire(({ position }) => delivered.has(position));
      await context.status.retryWhilePaused('storage', retire, signal);
      report.delivered(delivered.size);
    }
  } finally {
    target?.table.close();
    await Promise.allSettled([client.close(), letters.close()]);
  }
}

/** Writes letters of one stream as if they came from a queue. Gives the positions of those that passed. */
async function deliver(
  context: PipelineContext,
  target: Target,
  run: readonly DeadLetter[],
  report: ReplayReport,
  signal: AbortSignal,
): Promise<Set<string>> {
  const { plan, runtime, status } = context;
  const { table } = target;
  const pending = new Map(run.map((letter) => [letter.message.position, letter]));
  const store = async (stillBad: readonly DeadLetter[]): Promise<void> => {
    for (const { message, column, reason } of stillBad) {
      const letter = pending.get(message.position);
      if (letter) report.failed({ ...letter, column, reason });
      pending.delete(message.position);
    }
  };
  const append = async (changes: Changes): Promise<void> => {
    if (readsLog(plan) || plan.table.restoreMs === 0) return;
    await Journal.deliver(runtime, plan.journalDirectory, table.header, changes);
  };
  let variable = '';
  const confirm = async (): Promise<void> => {};
  const position = new QueuePosition({ name: 'replay', confirm }, { takeOver: async () => variable, append });
  const connection = new AbortController();
  const buffer = new QueueBuffer(context, [position], connection, { name: 'replay', acknowledge: () => {} });
  const loop = new WriteLoop(context, buffer, position, { store });
  const write = (access: WriteAccess): Promise<void> => {
    variable = access.variable;
    return loop.run(target, signal);
  };

  await store(run.filter(({ message }) => message.header(UNOPENED_HEADER)));
  for (const { message } of pending.values()) buffer.push(message);
  void buffer.close('drain');
  while (!buffer.closed.aborted) {
    try {
      if (table.header.kind === 'keyed') {
        // A running bridge remembers rows for merging and versions. It must wait, and then read them afresh.
        await withExclusiveAccess(table, write, signal);
      } else {
        const access = await takeOver(
          table,
          { scope: ['replay'], confirm, onWait: status.pauser('replica') },
          signal,
        );
        await write(access);
        await access.release();
      }
    } catch (error) {
      if (hasCode(error, 'BATCH_SPLIT')) await table.client.connect();
      else if (!(error instanceof Fenced)) throw error;
      await table.check();
    }
  }
  connection.signal.throwIfAborted();
  return new Set([...pending.values()].map((letter) => letter.position));
}

/** Earlier snapshots lack the replayed rows, whose letters are about to go. */
async function recordReplay(
  { plan, runtime, status }: PipelineContext,
  target: Target,
  signal: AbortSignal,
): Promise<void> {
  const { table } = target;
  const found = await table.readCheckpoints();
  const revisions = new RevisionFile(runtime, plan.journalDirectory);
  const revision = await status.retryWhilePaused(
    'storage',
    () => revisions.add(table.epoch, false, found),
    signal,
  );
  await table.checkpoints.write([revision]);
  await new Snapshots(plan, runtime).tryToTake(target);
}

/** A table resumes after its own rows' offsets, which a replayed row must not change. */
function withoutOffsets(target: Target): Target {
  const columns = target.mapping.columns.map((column) =>
    column.bookkeeping && column.type.name !== 'string' ? { ...column, from: [], const: null } : column,
  );
  return { ...target, mapping: { ...target.mapping, columns, isReplay: true } };
}

/** Otherwise a restore would bring the replayed rows a second time, or never. */
async function requireRestored(
  { plan, runtime }: PipelineContext,
  { table }: Target,
  found: CheckpointSet,
  letter: DeadLetter,
): Promise<void> {
  if (plan.table.restoreMs === 0) return;
  const refuse = (problem: string): never => {
    throw new BridgeError('REPLAY_TOO_EARLY', `the table ${table.header.name} ${problem}`, { retry: false });
  };
  const unrestored = 'has yet to be restored; start dh-bridge run, then replay';
  if (readsLog(plan)) {
    const streams = found.of('position', table.epoch).map(({ stream }) => stream);
    const { topic } = letter.message;
    // No restore will come for a topic that has left the config.
    const isRead =
      plan.source.topics?.includes(topic) || streams.some((stream) => stream.startsWith(`${topic}/`));
    if (streams.length === 0 || (isRead && !streams.includes(logOfLetter(letter)))) refuse(unrestored);
    return;
  }
  const { journal } = await new LocalState(runtime, plan.journalDirectory, plan.log).read();
  const holder = found.of('writer', table.epoch).at(0)?.journal;
  if (journal && holder && holder !== journal)
    refuse("is restored from another replica's journal; replay once this replica is the active one");
  if (!found.of('journal', table.epoch).some(({ id, restored }) => restored && id === (journal ?? id)))
    refuse(unrestored);
}

/** Gives the letters in runs of bounded size, each from one stream and in its order. */
async function* runsOf(letters: AsyncIterable<DeadLetter>, maxBytes: number): AsyncGenerator<DeadLetter[]> {
  const byStream = new Map<string, DeadLetter[]>();
  const inOrder = (): DeadLetter[][] =>
    [...byStream.values()].map((run) => run.sort((a, b) => a.message.position - b.message.position));
  let bytes = 0;
  for await (const letter of letters) {
    const stream = letter.position.slice(0, letter.position.lastIndexOf('@'));
    if (!byStream.get(stream)?.push(letter)) byStream.set(stream, [letter]);
    bytes += footprintOf(letter.message);
    if (bytes < maxBytes) continue;
    yield* inOrder();
    byStream.clear();
    bytes = 0;
  }
  yield* inOrder();
}
