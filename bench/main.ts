import { resolve } from 'node:path';
import { InvalidArgumentError, program } from 'commander';
import { MissingPrerequisite } from '../test/services/prerequisites.ts';
import { type Arena, startArena } from './arena.ts';
import type { Case } from './case.ts';
import { GROUPS } from './cases.ts';
import { type Result, report, summary } from './report.ts';

function positive(text: string): number {
  if (!(Number(text) > 0)) throw new InvalidArgumentError('It must be a positive number.');
  return Number(text);
}

const listing = Object.entries(GROUPS).map(
  ([group, cases]) => `  ${group}: ${cases.map(({ name }) => name).join(' ')}`,
);
program
  .name('npm run bench --')
  .description('Measures the built bridge beside its peers, checks every table, and prints Markdown.')
  .argument('[names...]', 'cases or groups; by default all')
  .option('--scale <factor>', 'multiplies every count of messages', positive, 1)
  .option('--runs <count>', 'timed runs for each side of a Kafka case, of which the best counts', positive)
  .option('--profile', "writes CASE.cpuprofile of the bridge's last run, which slows it")
  .addHelpText('after', `\nGroups and their cases:\n${listing.join('\n')}`)
  .parse();
const { scale, runs, profile } = program.opts();
if (process.platform !== 'linux') program.error('The benchmark reads /proc, so it needs Linux.');

function select(names: string[]): Case[] {
  const all = Object.values(GROUPS).flat();
  if (names.length === 0) return all;
  const named = names.flatMap(
    (name) =>
      GROUPS[name] ??
      all.find((candidate) => candidate.name === name) ??
      program.error(`There is no case or group "${name}". There are:\n${listing.join('\n')}`),
  );
  return all.filter(({ name }) => named.some((chosen) => chosen.name === name || chosen.beside === name));
}

const results: Result[] = [];
let sharedArena: Promise<Arena> | undefined;

async function closeArena() {
  await sharedArena?.then(
    (arena) => arena.stop(),
    () => {},
  );
  sharedArena = undefined;
}

for (const { name, beside, run } of select(program.args)) {
  const startedAt = Date.now();
  try {
    const outcome = await run({
      arena() {
        sharedArena ??= startArena();
        return sharedArena;
      },
      scaled: (amount) => Math.ceil(amount * scale),
      runs,
      profileFile: profile && resolve(`${name}.cpuprofile`),
    });
    const reference = results.find((result) => result.name === beside)?.race?.bridge;
    // Only its rate compares: it read other messages.
    if (reference)
      outcome.race.rivals.push({
        name: beside,
        measurement: { rate: reference.rate, tooShort: reference.tooShort },
      });
    results.push({ name, ...outcome });
    console.error(`${summary(results.at(-1))} (took ${Math.round((Date.now() - startedAt) / 1000)} s)`);
  } catch (error) {
    if (error instanceof MissingPrerequisite) program.error(error.message);
    console.error(`${name} failed: ${error.message}`);
    results.push({ name, failure: error.message.split('\n')[0] });
    // A server that has seen a failure is no fair ground for the next case.
    await closeArena();
  }
}

// The servers end with this process.
process.stdout.write(`${report(results, scale)}\n`, () =>
  process.exit(results.some(({ failure }) => failure) ? 1 : 0),
);
