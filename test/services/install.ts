/** Installs into the ignored folder .services/, on first use. */
import { existsSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import lockfile from 'proper-lockfile';
import { maven, micromamba, python } from './prerequisites.ts';
import { run } from './process.ts';

const ROOT = fileURLToPath(new URL('../../.services', import.meta.url));

interface Receipt {
  parts: string[];
  /** Set while a part is being added. Found set, it means that an install was interrupted. */
  unfinished?: boolean;
}

/** Adds `part` to the folder `name` unless it is there, one process at a time, and gives the folder. */
export async function install(
  name: string,
  part: string,
  steps: (folder: string) => Promise<unknown>,
): Promise<string> {
  const folder = join(ROOT, name);
  const receiptFile = `${folder}.json`;
  const read = (): Receipt =>
    existsSync(folder) && existsSync(receiptFile)
      ? JSON.parse(readFileSync(receiptFile, 'utf8'))
      : { parts: [], unfinished: true };
  const write = (receipt: Receipt) => {
    writeFileSync(`${receiptFile}.new`, JSON.stringify(receipt));
    renameSync(`${receiptFile}.new`, receiptFile);
  };
  const has = ({ parts, unfinished }: Receipt) => !unfinished && parts.includes(part);
  if (has(read())) return folder;

  mkdirSync(ROOT, { recursive: true });
  const unlock = await lockfile.lock(folder, {
    realpath: false,
    stale: 30_000,
    retries: { retries: 3600, factor: 1, minTimeout: 500 },
  });
  try {
    const receipt = read();
    if (has(receipt)) return folder;
    if (receipt.unfinished) rmSync(folder, { recursive: true, force: true });
    const parts = receipt.unfinished ? [] : receipt.parts;
    console.error(`Installing ${part} into .services/${name}`);
    write({ parts, unfinished: true });
    await steps(folder);
    write({ parts: [...parts, part] });
    return folder;
  } finally {
    await unlock();
  }
}

/** Gives the interpreter of a virtual environment that has these pinned packages. */
export async function pythonWith(...requirements: string[]): Promise<string> {
  const interpreter = join(ROOT, 'python', 'bin', 'python');
  for (const requirement of requirements) {
    await install('python', requirement, async (folder) => {
      if (!existsSync(interpreter)) await run(python(), ['-m', 'venv', folder]);
      await run(interpreter, ['-m', 'pip', 'install', '--quiet', requirement]);
    });
  }
  return interpreter;
}

/** Gives a prefix that has this pinned conda-forge package. */
export function condaWith(requirement: string, name = 'brokers'): Promise<string> {
  return install(name, requirement, (folder) => {
    const verb = existsSync(folder) ? 'install' : 'create';
    const channel = ['--override-channels', '--channel', 'conda-forge'];
    return run(micromamba(), [verb, '--yes', '--quiet', '--prefix', folder, ...channel, requirement]);
  });
}

/** Runs a goal of Maven's dependency plug-in. */
export function mavenDependency(goal: string, cwd: string, properties: Record<string, string>) {
  const definitions = Object.entries(properties).map(([key, value]) => `-D${key}=${value}`);
  const plugin = 'org.apache.maven.plugins:maven-dependency-plugin:3.8.1';
  return run(maven(), ['--batch-mode', '--quiet', `${plugin}:${goal}`, ...definitions], { cwd });
}
