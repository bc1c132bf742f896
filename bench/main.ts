import { resolve } from 'node:path';
import { InvalidArgumentError, program } from 'commander';
import { MissingPrerequisite } from '../test/services/prerequisites.ts';
import { type Arena, startArena } from './arena.ts';
import type { Case } from './case.ts';
import { GROUPS } from './cases.ts';
import { Report } from './report.ts';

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
  .option('--pairs <count>', 'timed passes for each side, of which the median counts', positive, 3)
  .option('--against <folder>', 'another built checkout, which takes turns with this one in the start cases')
  .option('--profile', "writes CASE.cpuprofile of the bridge's last run, which slows it")
  .addHelpText('after', `\nGroups and their cases:\n${listing.join('\n')}`)
  .parse();
const { scale, pairs, against, profile } = program.opts();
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
  return all.filter((candidate) => named.includes(candidate));
}

const cases = select(program.args);
const report = new Report(scale, pairs);
let sharedArena: Promise<Arena> | undefined;

async function closeArena() {
  await sharedArena?.then(
    (arena) => arena.stop(),
    () => {},
  );
  sharedArena = undefined;
}

for (const { name, run } of cases) {
  const startedAt = Date.now();
  try {
    const outcome = await run({
      arena() {
        sharedArena ??= startArena();
        return sharedArena;
      },
      scaled: (amount) => Math.ceil(amount * scale),
      pairs,
      against: against && resolve(against),
      profileFile: profile && resolve(`${name}.cpuprofile`),
    });
    report.add(name, outcome);
  } catch (error) {
    if (error instanceof MissingPrerequisite) program.error(error.message);
    console.error(`${name} failed: ${error.message}`);
    report.addFailure(name, error);
    // A server that has seen a failure is no fair ground for the next case.
    await closeArena();
  }
  // On a terminal this would break up the table.
  if (!process.stdout.isTTY) console.error(`${name} took ${Math.round((Date.now() - startedAt) / 1000)} s.`);
}

// The servers end with this process.
process.stdout.write(report.conclusion(), () => process.exit(report.failed ? 1 : 0));
