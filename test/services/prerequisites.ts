/** The few programs that must be on the machine beforehand. */
import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';

/** Its one line says how to get the program, so a stack would only hide that. */
export class MissingPrerequisite extends Error {
  constructor(message: string) {
    super(message);
    this.stack = message;
  }
}

export function findOnPath(program: string): string | undefined {
  return (process.env.PATH ?? '')
    .split(delimiter)
    .map((folder) => join(folder, program))
    .find((path) => existsSync(path));
}

/** What a program prints on either stream; empty if it is not there. */
export function outputOf(command: string, ...args: string[]): string {
  const { stdout, stderr } = spawnSync(command, args, { encoding: 'utf8' });
  return `${stdout ?? ''}${stderr ?? ''}`;
}

export function isAtLeast(version: string | undefined, minimum: string): boolean {
  return version !== undefined && version.localeCompare(minimum, 'en', { numeric: true }) >= 0;
}

function need(program: string, advice: string): string {
  const path = findOnPath(program);
  if (!path) throw new MissingPrerequisite(`${program} is missing: ${advice}.`);
  return path;
}

let knownJavaHome: string | undefined;

export function javaHome(): string {
  if (knownJavaHome) return knownJavaHome;
  const command = process.env.JAVA_HOME ? join(process.env.JAVA_HOME, 'bin', 'java') : 'java';
  const settings = outputOf(command, '-XshowSettings:properties', '-version');
  if (!isAtLeast(settings.match(/java\.specification\.version = (.+)/)?.[1], '17')) {
    throw new MissingPrerequisite(
      'Java 17 or later is missing: apt install default-jdk-headless, or brew install openjdk.',
    );
  }
  knownJavaHome = settings.match(/java\.home = (.+)/)[1];
  return knownJavaHome;
}

export function python(): string {
  const version = outputOf('python3', '-c', 'import ensurepip, sys; print(sys.version)');
  if (!isAtLeast(version.match(/^3\.\d+/)?.[0], '3.10')) {
    throw new MissingPrerequisite(
      'Python 3.10 or later, with venv, is missing: apt install python3-venv, or brew install python.',
    );
  }
  return 'python3';
}

export const java = () => join(javaHome(), 'bin', 'java');
export const maven = () => need('mvn', 'apt install maven, or brew install maven');
export const openssl = () => need('openssl', 'apt install openssl, or brew install openssl');
export const micromamba = () => need('micromamba', 'get it from https://mamba.readthedocs.io');
