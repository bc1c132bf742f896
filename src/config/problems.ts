import type { z } from 'zod';
import { BridgeError } from '../core/errors.ts';
import { didYouMean } from '../core/suggest.ts';

export type KeyPath = readonly PropertyKey[];

export interface Problem {
  readonly path: KeyPath;
  readonly message: string;
  /** Given when no key leads to the place, as in a syntax error. */
  readonly line?: number;
}

/** Every mistake in a config, one line for each: `file:line: key: what would be right`. */
export class ConfigError extends BridgeError {
  readonly lines: readonly string[];

  constructor(
    file: string,
    readonly problems: readonly Problem[],
  ) {
    const lines = problems
      .toSorted((a, b) => (a.line ?? 0) - (b.line ?? 0))
      .map(({ path, message, line }) =>
        [line === undefined ? file : `${file}:${line}`, keyText(path), message].filter(Boolean).join(': '),
      );
    super('CONFIG_INVALID', lines.join('\n'), { retry: false });
    this.lines = lines;
  }
}

export function keyText(path: KeyPath): string {
  return path
    .map((step) => (typeof step === 'number' ? `[${step}]` : `.${String(step)}`))
    .join('')
    .replace(/^\./, '');
}

const SHAPES: Readonly<Record<string, string>> = {
  object: 'a block of `key: value` lines',
  record: 'a block of `key: value` lines',
  array: 'a list',
  string: 'text',
  number: 'a whole number',
  int: 'a whole number',
  boolean: 'true or false',
};

/** Zod's error map. It never repeats the value, which may be a secret. */
export function describeIssue(issue: z.core.$ZodRawIssue): string | undefined {
  switch (issue.code) {
    case 'invalid_type': {
      if (issue.input === undefined) return 'is required';
      const shape = SHAPES[issue.expected] ?? issue.expected;
      return issue.input === null ? `is empty; it must be ${shape}` : `must be ${shape}`;
    }
    case 'invalid_value':
      return chooseFrom(issue.input, issue.values.map(String));
    case 'too_small':
      return `must be at least ${issue.minimum}`;
    case 'too_big':
      return `must be at most ${issue.maximum}`;
    default:
      return undefined;
  }
}

export function chooseFrom(written: unknown, choices: readonly string[]): string {
  const rule = `must be one of ${choices.join(', ')}`;
  return written === undefined ? `is required, and ${rule}` : rule + didYouMean(String(written), choices);
}

export function problemsOf(error: z.ZodError): Problem[] {
  return error.issues.flatMap((issue) => {
    if (issue.code === 'invalid_key') return [{ path: issue.path, message: issue.issues[0].message }];
    if (issue.code !== 'unrecognized_keys') return [{ path: issue.path, message: issue.message }];
    // Zod does not list the known keys, so `section` passes them in the issue's message.
    const known = /^[\w ]+$/.test(issue.message) ? issue.message.split(' ') : [];
    return issue.keys.map((key) => ({
      path: [...issue.path, key],
      message: `is not an option here${didYouMean(key, known) || listOptions(known)}`,
    }));
  });
}

function listOptions(known: readonly string[]): string {
  return known.length === 0 ? '' : `; the options are ${known.join(', ')}`;
}
