// Takes logs over from whoever had them, and gathers the evidence for where the table stands in each.
import { BridgeError } from '../core/errors.ts';
import type { Position } from '../core/message.ts';
import type { AssignmentSpec, LogState, Source } from '../core/source.ts';
import type { StatusTracker } from '../core/status-tracker.ts';
import type { OffsetSummary } from '../deephaven/api.ts';
import type { CheckpointSet } from './checkpoints.ts';
import { takeOver, type WriteAccess } from './fencing.ts';
import { fromCommit, type LogProgress, stampProgress, streamKey, topicOf } from './log-progress.ts';
import { missingClaims } from './membership.ts';
import type { Checkpoint } from './records.ts';
import { type Evidence, latestProgress, type Resumption, resume } from './resume.ts';
import { latestRevision, type Revision, unrecordedRevision, withRevision } from './revisions.ts';
import type { TableHandle } from './table-handle.ts';
import { tombstoneHorizons } from './tombstones.ts';

export interface LogTakeover {
  readonly table: TableHandle;
  readonly source: Source;
  readonly spec: AssignmentSpec;
  readonly status: StatusTracker;
  /** 0 for `none`, and Infinity for `all`. */
  readonly restoreMs: number;
  /** Whether the table has the position columns. */
  readonly holdsOffsets: boolean;
  /** Whether the table compares or merges a key's rows. */
  readonly singleReader: boolean;
  /** Whether the table needs every message, and not just each key's last. */
  readonly needsAllMessages: boolean;
  readonly takesSnapshots: boolean;
  /** Whether a message with no value deletes a row. */
  readonly takesTombstones: boolean;
  /** What `state_dir` remembers, by stream. */
  readonly local: Readonly<Record<string, LogProgress | undefined>>;
  /** The revision that `state_dir` remembers. */
  readonly revision: Revision | undefined;
}

export interface LogStart extends Resumption {
  readonly stream: string;
  readonly end: Position;
}

export async function takeOverLogs(
  takeover: LogTakeover,
  signal: AbortSignal,
): Promise<{ access: WriteAccess; starts: LogStart[] }> {
  const { table, spec, status, restoreMs, local } = takeover;
  const { epoch: tableEpoch, clock } = table;
  const ask = <Answer>(request: () => Promise<Answer>): Promise<Answer> =>
    status.retryWhilePaused('source', request, signal);
  const streams = spec.logs.map(streamKey);
  const { access, logs, claims } = await fenceLogs(takeover, () => ask(() => spec.describe()), signal);
  const stored = new Map(access.found.of('position').map(({ stream, progress }) => [stream, progress]));
  const copied = snapshotProgress(takeover, access.found);
  const revision = latestRevision(access.found, takeover.revision);
  const known = streams.map((stream, index) =>
    latestProgress(
      {
        server: stored.get(stream),
        broker: fromCommit(logs[index].committed),
        local: local[stream],
        snapshot: copied[index],
      },
      tableEpoch,
    ),
  );
  const copies = [...known, ...stored.values(), ...Object.values(local)];
  const born = copies.reduce((time, copy) => Math.min(time, copy?.born ?? time), clock.now());
  const knownStreams = [...stored.keys(), ...Object.keys(local)];
  const firsts = await ask(() => firstPositions(takeover, logs, born, knownStreams));
  const divergences = await ask(async () => spec.divergences?.(known.map((each) => each?.leaderEpoch)));
  const snapshots = await ask(() => compareSnapshots(spec, copied));
  const mayMissTombstones = takeover.takesTombstones && known.some(Boolean);
  const horizons = mayMissTombstones ? await ask(() => tombstoneHorizons(spec, clock.now())) : [];
  const restores = await ask(() => restoreWindows(spec, restoreMs, clock.now()));
  const tableSize = await table.check();
  const rows = await readRowOffsets(takeover, known, tableSize);

  const starts = streams.map((stream, index): LogStart => {
    const revisions = [known[index], fromCommit(logs[index].committed), local[stream]].map(
      (copy) => copy?.revisedAt ?? 0,
    );
    const { progress, written, beginsRestore } = resume({
      log: { ...logs[index], start: firsts[index] },
      tableEpoch,
      known: known[index],
      divergence: divergences?.[index],
      snapshot: snapshots[index],
      horizon: horizons[index],
      revisedAt: Math.max(revision?.at ?? 0, ...revisions) || undefined,
      ...rows[index],
      born,
      now: clock.now(),
      restore: restores[index],
    });
    const counted = Math.max(progress.next, progress.reached);
    const isBeginning = known[index]?.tableEpoch !== tableEpoch;
    const followsReset = revision?.isReset && revision.at > Math.max(...revisions);
    const owned: LogProgress = {
      ...stampProgress(withRevision(progress, revision), clock.now(), restoreMs),
      alias: access.variable,
      tableSize: written.length > 0 ? progress.tableSize : tableSize,
      gaps: takeover.needsAllMessages
        ? (progress.gaps ?? { from: counted, first: 0, restored: 0 })
        : undefined,
      keepsLetters: isBeginning
        ? (takeover.takesSnapshots && !followsReset) || undefined
        : progress.keepsLetters,
    };
    return { stream, end: logs[index].end, progress: owned, written, beginsRestore };
  });
  const positions = starts.map(
    ({ stream, progress }): Checkpoint => ({ kind: 'position', epoch: tableEpoch, stream, progress }),
  );
  await access.checkpoint([...claims, ...positions, ...unrecordedRevision(access.found, takeover.revision)]);
  return { access, starts };
}

/** Gives the logs as they are after the fence, and the claims to record before the first row. */
async function fenceLogs(
  { table, spec, status, singleReader }: LogTakeover,
  describe: () => Promise<LogState[]>,
  signal: AbortSignal,
): Promise<{ access: WriteAccess; logs: LogState[]; claims: Checkpoint[] }> {
  const { group } = spec;
  const topics = new Set(spec.logs.map(({ topic }) => topic));
  const claimsIn = (found: CheckpointSet): Checkpoint[] =>
    group === undefined ? [] : missingClaims(table, { group, topics, singleReader }, found);
  let confirmed: { found: CheckpointSet; logs: LogState[] } | undefined;
  const access = await takeOver(
    table,
    {
      // A member with no logs writes nothing, but its alias needs a scope so that a later one replaces it.
      scope: spec.logs.length > 0 ? spec.logs.map(streamKey) : ['standby'],
      group,
      isClaiming: (found) => claimsIn(found).length > 0,
      async confirm(found): Promise<void> {
        // Throws if another group has the topic, before any of its writers is fenced.
        claimsIn(found);
        confirmed = { found, logs: await describe() };
      },
      onWait: status.pauser('replica'),
    },
    signal,
  );
  // After a fence the ends are read again, or a former owner's last rows could lie beyond them.
  const logs = confirmed?.found === access.found ? confirmed.logs : await describe();
  return { access, logs, claims: claimsIn(access.found) };
}

/** Where each log stood in the snapshot that the table was loaded with, unless it has been read on since. */
function snapshotProgress({ table, spec }: LogTakeover, found: CheckpointSet): (LogProgress | undefined)[] {
  const snapshot = found.of('snapshot', table.epoch).at(0);
  if (snapshot?.loaded === false)
    throw new BridgeError('RESTORE_PENDING', 'the restore of a snapshot was interrupted', { retry: true });
  const own = snapshot?.logs.filter(({ group }) => group === spec.group);
  const copies = new Map(own?.map(({ stream, progress }) => [stream, progress]));
  for (const { stream } of found.of('position', table.epoch)) copies.delete(stream);
  return spec.logs.map((log) => copies.get(streamKey(log)));
}

async function compareSnapshots(
  spec: AssignmentSpec,
  copied: readonly (LogProgress | undefined)[],
): Promise<Evidence['snapshot'][]> {
  if (!copied.some(Boolean)) return [];
  const divergences = await spec.divergences?.(copied.map((progress) => progress?.leaderEpoch));
  return copied.map((progress, index) => progress && { progress, divergence: divergences?.[index] });
}

/** What the table's own rows say about each log. */
async function readRowOffsets(
  { table, source, spec, holdsOffsets }: LogTakeover,
  known: readonly (LogProgress | undefined)[],
  tableSize: number,
): Promise<Pick<Evidence, 'tail' | 'summary'>[]> {
  const { client, anchor, header } = table;
  const prefix = source.positionColumnPrefix;
  const isBlink = header.kind === 'blink';
  if (!holdsOffsets || prefix === undefined || (!isBlink && tableSize === 0)) return known.map(() => ({}));
  const hasTail = !isBlink && !(await client.describe(anchor))?.isReordered;
  const firstRows = known.map((each) =>
    hasTail && each?.tableEpoch === table.epoch ? each.tableSize : undefined,
  );
  const tails = new Map<number, Map<string, Position[]>>();
  let summaries: Map<string, OffsetSummary> | undefined;
  const found: Pick<Evidence, 'tail' | 'summary'>[] = [];
  for (const [index, stream] of spec.logs.map(streamKey).entries()) {
    const firstRow = firstRows[index];
    if (firstRow === undefined) {
      summaries ??= await table.summarizeOffsets(prefix);
      const summary = summaries.get(stream);
      // A blink table's summary outlives its rows, so only the newest counts.
      found.push({ summary: summary && isBlink ? { highest: summary.last, last: summary.last } : summary });
    } else {
      if (!known[index]?.closed && !tails.has(firstRow))
        tails.set(firstRow, await client.readOffsets(anchor, prefix, firstRow));
      found.push({ tail: tails.get(firstRow)?.get(stream) });
    }
  }
  return found;
}

/** A partition that appeared while the bridge was down is read from the pipeline's first start, and not from its end. */
async function firstPositions(
  { source, spec }: LogTakeover,
  logs: readonly LogState[],
  born: number,
  knownStreams: readonly string[],
): Promise<Position[]> {
  const knownTopics = new Set([
    ...knownStreams.map(topicOf),
    ...spec.logs.filter((_, index) => logs[index].committed).map(({ topic }) => topic),
  ]);
  // A topic that was added to the config begins where its options say.
  const appeared = spec.logs.map(
    ({ topic }, index) =>
      !logs[index].committed && (knownTopics.has(topic) || !source.topics?.includes(topic)),
  );
  const atBirth = appeared.includes(true) ? await spec.positionsAt(born) : [];
  return logs.map(({ start }, index) => (appeared[index] ? Math.min(start, atBirth[index]) : start));
}

async function restoreWindows(
  spec: AssignmentSpec,
  restoreMs: number,
  now: number,
): Promise<Evidence['restore'][]> {
  if (restoreMs === 0 || restoreMs >= now) return spec.logs.map(() => (restoreMs === 0 ? 'none' : 'all'));
  const since = now - restoreMs;
  const positions = await spec.positionsAt(since);
  // After compaction, a log's oldest message can lie far beyond its earliest position.
  const oldest = await spec.positionsAt(0);
  return positions.map((position, index) => ({ since, position, oldest: oldest[index] }));
}
