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
  /** Absent when it runs inside the server. */
  pid?: number;
  /** Why it cannot finish, once that is so. */
  failure?(): string | undefined;
  /** What it has printed, for the report of a failure. */
  output?(): string;
  stop?(): Promise<unknown>;
}

export interface Measurement {
  /** Messages a second. */
  rate: number;
  /** Most of the input came in one step, so the rate's clock had to start at the launch. */
  tooShort?: boolean;
  firstRowSeconds?: number;
  serverCpuSeconds?: number;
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
  const deephaven = await startDeephaven({ heap: '4g' });
  const reader = await readerOf(deephaven);
  const folders = ['.', 'peers'].map((folder) => fileURLToPath(new URL(folder, import.meta.url)));
  await reader.script(
    `import sys\nsys.path += ${JSON.stringify(folders)}\nimport deephaven_consumer, referee`,
  );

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

    const launchedAt = monotonicSeconds();
    let contender: Contender = {};
    let measurement: Measurement;
    const problems: string[] = [];
    try {
      contender = await launch();
      await meanwhile?.(contender);
      const verdict = await awaitVerdict(verdictFile, contender);
      const usage = contender.pid && usageOf(contender.pid);
      measurement = { ...timingOf(verdict, messages * tables, launchedAt), usage };
    } catch (error) {
      problems.push(error.message);
    }
    await contender.stop?.();

    const results = await reader.evaluate<Totals[]>('referee.current.finish()').catch((error) => {
      problems.push(error.message);
      return [];
    });
    const checked = checksum === 'none' ? ['rows', 'seqSum'] : ['rows', 'seqSum', 'checksum'];
    const wrong = results.find((result) => checked.some((total) => result[total] !== expected[total]));
    if (wrong) problems.push(`A table holds ${JSON.stringify(wrong)}, not ${JSON.stringify(expected)}.`);
    if (problems.length > 0)
      throw new Error([...problems, contender.output?.().slice(-3000) ?? ''].join('\n'));
    return measurement;
  }

  /** Resolves once the pass under way has its first rows. Asking disturbs the server, so never while timing. */
  const firstRows = () =>
    eventually(() => reader.evaluate('any(watch.first for watch in referee.current.watches)'), {
      interval: 250,
    });

  async function stop() {
    reader.close();
    await deephaven.stop('SIGKILL');
  }

  return { deephaven, reader, pass, firstRows, stop };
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

/** The clock runs from the moment that the referee calls warm to the last row. CPU is scaled to the whole input. */
function timingOf({ first, warm, last, cpu, latencies }, messages: number, launchedAt: number) {
  const tooShort = !(warm?.share < 0.7);
  const timedShare = 1 - warm?.share;
  return {
    rate: tooShort ? messages / (last - launchedAt) : (messages * timedShare) / (last - warm.time),
    tooShort,
    firstRowSeconds: first - launchedAt,
    serverCpuSeconds: tooShort ? cpu : (cpu - warm.cpu) / timedShare,
    latencies,
  };
}
