/**
 * npm run simulate -- [--runs N] [--from SEED] [--jobs N] [--faults REGEXP] [--setup JSON]
 * With --seed N, it replays one schedule and prints its trace.
 */
import { availableParallelism } from 'node:os';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { isMainThread, parentPort, Worker, workerData } from 'node:worker_threads';
import { describeError } from '../../src/core/errors.ts';
import { EXEMPTIONS } from './losses.ts';
import { type RunOptions, runSchedule, type Verdict } from './schedule.ts';

interface Share {
  readonly from: number;
  readonly to: number;
  readonly step: number;
  readonly options: RunOptions;
}

let unhandled: string | undefined;
process.on('unhandledRejection', (error) => {
  unhandled ??= `a rejection was not handled: ${describeError(error)}`;
});

async function run(seed: number, options: RunOptions): Promise<Verdict> {
  unhandled = undefined;
  const verdict = await runSchedule(seed, options);
  await nextTurn();
  return { ...verdict, violation: unhandled ?? verdict.violation };
}

async function replaySeed(seed: number, options: RunOptions): Promise<boolean> {
  const trace: string[] = [];
  const { violation, exemptions } = await run(seed, { ...options, trace });
  console.log(trace.join('\n'));
  for (const exemption of exemptions) console.log(`excused: ${EXEMPTIONS[exemption]}`);
  console.log(violation ? `FAILED: ${violation}` : 'passed');
  return !violation;
}

async function runMany(from: number, runs: number, jobs: number, options: RunOptions): Promise<boolean> {
  const began = performance.now();
  const excused = new Map<string, number[]>(Object.keys(EXEMPTIONS).map((name) => [name, []]));
  let [done, failures, faults, events] = [0, 0, 0, 0];
  const count = ({ seed, verdict }: { seed: number; verdict: Verdict }) => {
    faults += verdict.faults.length;
    events += verdict.events;
    for (const exemption of verdict.exemptions) excused.get(exemption)?.push(seed);
    if (verdict.violation) failures++;
    if (verdict.violation) console.log(`seed ${seed}: ${verdict.violation} [${verdict.faults.join(', ')}]`);
    if (++done % 10_000 === 0 && done < runs) console.log(`${done} done`);
  };
  const work = (job: number) =>
    new Promise((resolve, reject) => {
      const share: Share = { from: from + job, to: from + runs, step: jobs, options };
      new Worker(new URL(import.meta.url), {
        workerData: share,
        resourceLimits: { maxYoungGenerationSizeMb: 192 },
      })
        .on('message', count)
        .on('error', reject)
        .on('exit', resolve);
    });
  await Promise.all(Array.from({ length: jobs }, (_, job) => work(job)));
  const seconds = (performance.now() - began) / 1000;
  const { user, system } = process.cpuUsage();
  console.log(`${done} schedules with ${faults} faults and ${events} events, of which ${failures} failed`);
  console.log(
    `${seconds.toFixed(1)} s, and ${((user + system) / 1000 / done).toFixed(1)} ms of CPU for each`,
  );
  for (const [name, seeds] of excused) {
    const examples = seeds.length > 0 ? ` (such as seed ${seeds.slice(0, 3).join(', ')})` : '';
    console.log(`${String(seeds.length).padStart(6)} excused: ${EXEMPTIONS[name]}${examples}`);
  }
  return failures === 0 && done === runs;
}

if (isMainThread) {
  const { values } = parseArgs({
    options: {
      seed: { type: 'string' },
      faults: { type: 'string' },
      setup: { type: 'string', default: '{}' },
      runs: { type: 'string', default: '100000' },
      from: { type: 'string', default: '1' },
      jobs: { type: 'string', default: String(availableParallelism()) },
    },
  });
  const options = {
    setup: JSON.parse(values.setup),
    faults: values.faults ? new RegExp(values.faults) : undefined,
  };
  const passed = await (values.seed === undefined
    ? runMany(Number(values.from), Number(values.runs), Number(values.jobs), options)
    : replaySeed(Number(values.seed), options));
  process.exitCode = passed ? 0 : 1;
} else {
  // Stacks take time to capture, and a replay of the seed has them.
  Error.stackTraceLimit = 0;
  const { from, to, step, options }: Share = workerData;
  for (let seed = from; seed < to; seed += step)
    parentPort?.postMessage({ seed, verdict: await run(seed, options) });
}
