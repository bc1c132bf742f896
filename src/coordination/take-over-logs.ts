// Takes logs over from whoever had them, and gathers the evidence for where the table stands in each.
import type { Position } from '../core/message.ts';
import type { AssignmentSpec, LogState, Source } from '../core/source.ts';
import type { StatusTracker } from '../core/status-tracker.ts';
import type { OffsetSummary } from '../deephaven/api.ts';
import type { CheckpointSet } from './checkpoints.ts';
import { takeOver, type WriteAccess } from './fencing.ts';
import { fromCommit, type LogProgress, stampProgress, streamKey } from './log-progress.ts';
import { missingClaims } from './membership.ts';
import type { Checkpoint } from './records.ts';
import { type Evidence, latestProgress, type Resumption, resume } from './resume.ts';
import type { TableHandle } from './table-handle.ts';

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
  /** What `state_dir` remembers, by stream. */
  readonly local: Readonly<Record<string, LogProgress | undefined>>;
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
  const known = streams.map((stream, index) =>
    latestProgress(
      { server: stored.get(stream), broker: fromCommit(logs[index].committed), local: local[stream] },
      tableEpoch,
    ),
  );
  const copies = [...known, ...stored.values(), ...Object.values(local)];
  const born = copies.reduce((time, copy) => Math.min(time, copy?.born ?? time), clock.now());
  const knownStreams = [...stored.keys(), ...Object.keys(local)];
  const firsts = await ask(() => firstPositions(takeover, logs, born, knownStreams));
  const divergences = await ask(async () => spec.divergences?.(known.map((each) => each?.leaderEpoch)));
  const restores = await ask(() => restoreWindows(spec, restoreMs, clock.now()));
  const tableSize = await table.check();
  const rows = await readRowOffsets(takeover, known, tableSize);

  const starts = streams.map((stream, index): LogStart => {
    const { progress, written, beginsRestore } = resume({
      log: { ...logs[index], start: firsts[index] },
      tableEpoch,
      known: known[index],
      divergence: divergences?.[index],
      ...rows[index],
      born,
      now: clock.now(),
      restore: restores[index],
    });
    const counted = Math.max(progress.next, progress.reached);
    const owned: LogProgress = {
      ...stampProgress(progress, clock.now(), restoreMs),
      alias: access.variable,
      tableSize: written.length > 0 ? progress.tableSize : tableSize,
      // A keyed table is meant to be read from a compacted topic.
      gaps:
        table.header.kind === 'keyed'
          ? undefined
          : (progress.gaps ?? { from: counted, first: 0, restored: 0 }),
    };
    return { stream, end: logs[index].end, progress: owned, written, beginsRestore };
  });
  const positions = starts.map(
    ({ stream, progress }): Checkpoint => ({ kind: 'position', epoch: tableEpoch, stream, progress }),
  );
  await access.checkpoint([...claims, ...positions]);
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
    ...knownStreams.map((stream) => stream.slice(0, stream.lastIndexOf('/'))),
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
