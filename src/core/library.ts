// Failures of libraries. Those that no input is to blame for stop the pipeline, and never make a dead letter.
import { createRequire } from 'node:module';
import { BridgeError, describeError } from './errors.ts';

export const require: NodeJS.Require = createRequire(import.meta.url);

/** In the words of V8, Node and zlib. */
const OUT_OF_MEMORY = /^(Array buffer allocation failed|Failed to allocate memory|insufficient memory)/;

/** For a package that is loaded on first use, since most pipelines never need it. */
export function loadLibrary<Library>(name: string, load: (name: string) => Library = require): Library {
  try {
    return load(name);
  } catch (error) {
    const message = `the package ${name} cannot be loaded, so install the bridge again on this machine: ${describeError(error)}`;
    throw new BridgeError('LIBRARY_UNAVAILABLE', message, { retry: false, cause: error });
  }
}

export function outOfMemory(task: string, cause?: unknown): BridgeError {
  const message = `ran out of memory while ${task}; give the process more, or lower the limits on sizes`;
  return new BridgeError('OUT_OF_MEMORY', message, { retry: false, cause });
}

/** Says what a library found wrong with its input. Throws if it failed for another reason. */
export function inputProblem(error: unknown, task: string): string {
  if (error instanceof BridgeError) throw error;
  const problem = describeError(error);
  if (OUT_OF_MEMORY.test(problem)) throw outOfMemory(task, error);
  return problem;
}
