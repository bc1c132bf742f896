import { didYouMean } from '../core/suggest.ts';

const ROOTS = ['value', 'key', 'item', 'envelope', 'headers', 'topic', 'meta'] as const;
const META_NAMES = ['partition', 'offset', 'timestamp', 'received', 'item_key', 'branch'] as const;

type PathRoot = (typeof ROOTS)[number];
export type MetaName = (typeof META_NAMES)[number];
/** A member's name or an element's index. */
export type PathStep = string | number;

/** A place in a message. Under `headers` and `meta` there is one step, and under `topic` at most one. */
export interface Path {
  readonly root: PathRoot;
  readonly steps: readonly PathStep[];
}

const STEP = /\.([^.[\]"]+)|\.?\[(?:(\d{1,9})|"((?:[^"\\]|\\.)*)"|'([^']*)')\]/y;

/** Throws a SyntaxError that says what would be right. */
export function parsePath(written: string): Path {
  const [first] = written.split(/[.[]/, 1);
  const root = ROOTS.find((name) => name === first);
  if (!root) {
    const field = written.replace(/^\$?\.?/, '');
    const guess = didYouMean(first, ROOTS) || `; for a field of the message, write value.${field}`;
    throw new SyntaxError(`a path starts with one of ${ROOTS.join(', ')}${guess}`);
  }
  const steps = parseSteps(written, root.length);
  if (root === 'headers') {
    if (steps.length === 0) throw new SyntaxError('needs the name of a header, as in headers.trace-id');
    return { root, steps: [steps.join('.')] };
  }
  if (root === 'topic' && (steps.length > 1 || typeof steps[0] === 'number')) {
    throw new SyntaxError('must be topic, or topic.NAME for a part that the source captures as {NAME}');
  }
  if (root === 'meta' && !META_NAMES.some((name) => name === steps.join('.'))) {
    const guess = didYouMean(steps.join('.'), META_NAMES);
    throw new SyntaxError(`meta has only ${META_NAMES.join(', ')}${guess}`);
  }
  return { root, steps };
}

function parseSteps(written: string, start: number): PathStep[] {
  const steps: PathStep[] = [];
  for (let at = start; at < written.length; at = STEP.lastIndex) {
    STEP.lastIndex = at;
    const match = STEP.exec(written);
    if (!match) {
      const hint = /^\[\*?\]/.test(written.slice(at))
        ? 'to get a row for each element, use explode'
        : 'write .name for a field, [0] for an element, or ["any.name"]';
      throw new SyntaxError(`the path cannot be read from ${JSON.stringify(written.slice(at))} on; ${hint}`);
    }
    const [, name, index, doubleQuoted, singleQuoted] = match;
    steps.push(index ? Number(index) : (name ?? singleQuoted ?? doubleQuoted.replace(/\\(.)/g, '$1')));
  }
  return steps;
}

/** Spells a path as the config does. */
export function pathText(path: Path): string {
  return path.root + path.steps.map(stepText).join('');
}

function stepText(step: PathStep): string {
  if (typeof step === 'number') return `[${step}]`;
  return /^[^.[\]"\s]+$/.test(step) ? `.${step}` : `["${step.replace(/["\\]/g, '\\$&')}"]`;
}
