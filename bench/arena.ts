/** A Deephaven server with the referee loaded, and one timed and checked pass of a contender on it. */
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { startDeephaven } from '../test/services/deephaven.ts';
import { scratchFolder } from '../test/services/process.ts';
import { eventually } from '../test/support/eventually.ts';
import { readerOf } from '../test/support/reader.ts';
import { checksumFormulas, type Totals } from './ledger.ts';
import { monotonicSeconds, type Usage, usageOf } from './usage.ts';
import type { Column } from './workloads/workload.ts';

export type TableKind = 'blink' | 'append' | 'keyed';
export type Arena = Awaited<ReturnType<typeof startArena>>;

export interface Job {
  kind: TableKind;
  columns: Column[];
  messages: number;
  expected: Totals;
  partitions?: number;
  /** How many tables each get all the messages. */
  tables?: number;
  warmUp?: boolean;
  /** Rows have a `SentMicros` column to measure from. */
  latency?: boolean;
}

/** Something that fills tables and hands each to the referee. */
export interface Contender {
  /** Just before its process was spawned, or it was asked to start. */
  launchedAt: number;
  /** Absent when it runs inside the server. */
  pid?: number;
  /** Why it cannot finish, once that is so. */
  failure?(): string | undefined;
  /** What it has printed, for the report of a failure. */
  output?(): string;
  stop?(): Promise<unknown>;
}

/** Both end at the last row. */
export type Span = 'fromLaunch' | 'warm';

export interface Timing {
  /** Messages a second. */
  rate: number;
  /** Scaled to the whole input. */
  serverCpuSeconds?: number;
}

export interface Measurement extends Partial<Record<Span, Timing>> {
  /** Most of the input came in one step, so the warm clock had to start at the launch too. */
  tooShort?: boolean;
  firstRowSeconds?: number;
  /** Of its own process, from its launch to the last row. */
  usage?: Usage;
  /** In milliseconds, in the order of arrival. */
  latencies?: number[];
}

const PASS_DEADLINE_SECONDS = 120;

/** A Python string literal that holds the value as JSON. */
export const pythonJson = (value: unknown) => JSON.stringify(JSON.stringify(value));

export const watchScript = (table: string) => `referee.current.watch(${table})`;

export async function startArena() {
  // Otherwise the collection before each pass would shrink the heap, and the pass would pay to grow it.
  const deephaven = await startDeephaven({ heap: '4g', jvmArgs: ['-Xms4g'] });
  const reader = await readerOf(deephaven);
  const folders = ['.', 'peers'].map((folder) => fileURLToPath(new URL(folder, import.meta.url)));
  await reader.script(
    `import sys\nsys.path += ${JSON.stringify(folders)}\nimport deephaven_consumer, referee`,
  );

  let passes = 0;

  /** `meanwhile` runs once the contender is launched, for input that is not queued beforehand. */
  async function pass(
    job: Job,
    launch: () => Contender | Promise<Contender>,
    meanwhile?: (contender: Contender) => Promise<void>,
  ): Promise<Measurement> {
    const { kind, columns, messages, expected, partitions = 1, tables = 1, latency } = job;
    // A blink table's rows can only be hashed as they pass, which would be most of the server's work.
    const blinkChecksum = job.warmUp ? 'live' : 'none';
    const checksum = kind === 'blink' ? blinkChecksum : 'afterwards';
    const verdictFile = join(scratchFolder('pass'), 'verdict.json');
    const formulas = checksumFormulas(columns);
    const spec = { kind, messages, expected, partitions, tables, latency, checksum, formulas, verdictFile };
    await reader.script(`referee.begin(globals(), ${pythonJson(spec)})`);

    passes++;
    let contender: Contender | undefined;
    let measurement: Measurement;
    const problems: string[] = [];
    try {
      contender = await launch();
      await meanwhile?.(contender);
      const verdict = await awaitVerdict(verdictFile, contender);
      const usage = contender.pid && usageOf(contender.pid);
      measurement = { ...timingOf(verdict, messages * tables, contender.launchedAt), usage };
    } catch (error) {
      problems.push(error.message);
    }
    await contender?.stop?.();

    const results = await reader.evaluate<Totals[]>('referee.current.finish()').catch((error) => {
      problems.push(error.message);
      return [];
    });
    const checked = checksum === 'none' ? ['rows', 'seqSum'] : ['rows', 'seqSum', 'checksum'];
    const wrong = results.find((result) => checked.some((total) => result[total] !== expected[total]));
    if (wrong) problems.push(`A table holds ${JSON.stringify(wrong)}, not ${JSON.stringify(expected)}.`);
    if (problems.length > 0)
      throw new Error([...problems, contender?.output?.().slice(-3000) ?? ''].join('\n'));
    return measurement;
  }

  /** Resolves once the pass under way has its first rows. Asking disturbs the server, so never while timing. */
  const firstRows = () =>
    eventually(() => reader.evaluate('any(watch.first for watch in referee.current.watches)'), {
      interval: 100,
    });

  async function stop() {
    reader.close();
    await deephaven.stop('SIGKILL');
  }

  return { deephaven, reader, pass, firstRows, stop, isNew: () => passes === 0 };
}

async function awaitVerdict(file: string, contender: Contender) {
  const deadline = monotonicSeconds() + PASS_DEADLINE_SECONDS;
  while (!existsSync(file)) {
    const failure = contender.failure?.();
    if (failure) throw new Error(failure);
    if (monotonicSeconds() > deadline) throw new Error(`Not finished after ${PASS_DEADLINE_SECONDS} s.`);
    await sleep(20);
  }
  const verdict = JSON.parse(readFileSync(file, 'utf8'));
  if (verdict.error) throw new Error(verdict.error);
  return verdict;
}

function timingOf({ first, warm, last, cpu, latencies }, messages: number, launchedAt: number): Measurement {
  const since = (start: { time: number; share: number; cpu: number }): Timing => ({
    rate: (messages * (1 - start.share)) / (last - start.time),
    serverCpuSeconds: (cpu - start.cpu) / (1 - start.share),
  });
  const fromLaunch = since({ time: launchedAt, share: 0, cpu: 0 });
  const tooShort = !(warm?.share < 0.7);
  return {
    fromLaunch,
    warm: tooShort ? fromLaunch : since(warm),
    tooShort,
    firstRowSeconds: first - launchedAt,
    latencies,
  };
}
