/** npm run chaos -- [kafka] [rabbitmq] [mqtt] [careless] [outages] [--seed N] [--scale X] [--rounds N] */
import { writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { startDeephaven } from '../services/deephaven.ts';
import { runCarelessly } from './careless.ts';
import { runChaos, violations } from './chaos.ts';
import { measureOutages } from './outages.ts';

const MESSAGES = { kafka: 5_000_000, rabbitmq: 200_000, mqtt: 200_000 };
const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    seed: { type: 'string', default: '1' },
    scale: { type: 'string', default: '1' },
    rounds: { type: 'string', default: '2' },
  },
});
const [seed, scale, rounds] = [values.seed, values.scale, values.rounds].map(Number);
const problems: string[] = [];
const deephaven = await startDeephaven({ heap: '6g' });
const say = (line: string) => console.log(`  ${new Date().toISOString().slice(11, 23)} ${line}`);

async function faults(broker: string) {
  const messages = Math.round(MESSAGES[broker] * scale);
  const result = await runChaos(deephaven, {
    broker,
    seed,
    messages,
    rounds,
    gapMs: 3000,
    pauseMs: 13_000,
    say,
  });
  console.log(`${result.confirmed} messages confirmed, ${result.faults} faults`);
  console.table(result.verdicts);
  const found = violations(broker, result);
  if (found.length > 0) {
    const file = join(tmpdir(), `chaos-${broker}-${seed}.log`);
    writeFileSync(file, result.log);
    console.log(`The bridges' logs are in ${file}`);
  }
  return found;
}

async function careless() {
  const verdict = await runCarelessly(deephaven, seed);
  console.table({ append: verdict });
  return verdict.lost > 0 ? [] : ['acknowledging early lost nothing, so the comparison proves nothing'];
}

async function outages() {
  const result = await measureOutages(deephaven, {
    seed,
    messages: 3_000_000 * scale,
    freezeMs: 120_000 * scale,
  });
  console.log(result);
  const { lost, invented, repeated } = result.verdict;
  return [
    result.crashSeconds > 15 && 'rows took over 15 s to flow after a crash',
    result.peakMegabytes > 300 && 'memory passed 300 MB',
    !result.stayedInGroup && 'the group was left',
    lost + invented + repeated > 0 && 'the table is wrong',
  ].filter(Boolean);
}

const parts = { kafka: faults, rabbitmq: faults, mqtt: faults, careless, outages };
for (const part of positionals.length > 0 ? positionals : Object.keys(parts)) {
  console.log(`\n${part}`);
  problems.push(...(await parts[part](part)).map((problem) => `${part}: ${problem}`));
}
console.log(problems.length > 0 ? `\nFailed:\n${problems.join('\n')}` : '\nPassed');
process.exit(problems.length > 0 ? 1 : 0);
