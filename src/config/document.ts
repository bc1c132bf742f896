import {
  type Document,
  isMap,
  isNode,
  isScalar,
  isSeq,
  LineCounter,
  type Node,
  parseDocument,
  type Scalar,
  visit,
  type YAMLError,
} from 'yaml';
import { describeError } from '../core/errors.ts';
import { Numeral } from '../core/types.ts';
import { ConfigError, type KeyPath, type Problem } from './problems.ts';
import { type Environment, substitute } from './substitute.ts';

/** What comes along when a config is copied from a web page. */
const PASTED: readonly (readonly [RegExp, string])[] = [
  [/^```/m, 'is a Markdown fence; remove it'],
  [/^ *([\w.-]+:)?\u00a0/m, 'has a no-break space; type a plain one'],
];

/** A config file as plain values, which still knows the line of each key. */
export class ConfigDocument {
  readonly values: unknown;
  private readonly lines: LineCounter = new LineCounter();
  private readonly yaml: Document;
  private readonly variables: Map<string, string[]> = new Map();

  constructor(
    private readonly file: string,
    written: string,
    private readonly environment: Environment,
  ) {
    const text = written.replace(/\r\n?/g, '\n');
    // A pretty error quotes its line, which may hold a secret.
    this.yaml = parseDocument(text, {
      lineCounter: this.lines,
      merge: true,
      prettyErrors: false,
      stringKeys: true,
    });
    for (const [pattern, message] of PASTED) {
      const offset = text.search(pattern);
      if (offset >= 0) throw this.error([{ path: [], message, line: this.lineAt(offset) }]);
    }
    const [syntaxError] = [...this.yaml.errors, ...this.yaml.warnings];
    if (syntaxError) {
      throw this.error([
        { path: [], message: explain(syntaxError, text), line: this.lineAt(syntaxError.pos[0]) },
      ]);
    }
    keepNumbersAsWritten(this.yaml);
    const problems = this.curlyQuotes();
    this.values = this.substituteAll(this.toValues(), [], problems);
    if (problems.length > 0) throw this.error(problems);
  }

  error(problems: readonly Problem[]): ConfigError {
    return new ConfigError(
      this.file,
      problems.map((problem) => ({ ...problem, line: problem.line ?? this.lineOf(problem.path) })),
    );
  }

  /** The values that `${X}` put into the text at a key. */
  variablesAt(path: KeyPath): readonly string[] {
    return this.variables.get(JSON.stringify(path)) ?? [];
  }

  private substituteAll(value: unknown, path: KeyPath, problems: Problem[]): unknown {
    if (typeof value === 'string') {
      const used: string[] = [];
      this.variables.set(JSON.stringify(path), used);
      try {
        return substitute(value, this.environment, used);
      } catch (error) {
        problems.push({ path, message: describeError(error) });
      }
    }
    if (typeof value !== 'object' || value === null || value instanceof Numeral) return value;
    if (Array.isArray(value))
      return value.map((item, index) => this.substituteAll(item, [...path, index], problems));
    return Object.fromEntries(
      Object.entries(value)
        // As in Compose files, top-level `x-` keys exist to hold anchors.
        .filter(([key]) => path.length > 0 || !key.startsWith('x-'))
        .map(([key, item]) => [key, this.substituteAll(item, [...path, key], problems)]),
    );
  }

  /** Word processors put these in, and YAML would keep them as part of the value. */
  private curlyQuotes(): Problem[] {
    const problems: Problem[] = [];
    visit(this.yaml, {
      Scalar: (_key, { type, source, range }): void => {
        if (type !== 'PLAIN' || !/^[“”„‘’]/.test(source ?? '')) return;
        const message = 'has curly quotes; write straight ones';
        problems.push({ path: [], message, line: this.lineAt(range?.[0] ?? 0) });
      },
    });
    return problems;
  }

  private toValues(): unknown {
    try {
      const values: unknown = this.yaml.toJS({ maxAliasCount: 10_000 });
      // Refuses an alias inside its own anchor, which nothing could walk to its end.
      JSON.stringify(values);
      return values;
    } catch (error) {
      const [cause] = describeError(error).split(/[:\n]/);
      throw this.error([{ path: [], message: `${cause}; put quotes around text that starts with * or &` }]);
    }
  }

  /** The line of the deepest key on the path that the file has. */
  private lineOf(path: KeyPath): number {
    let node: unknown = this.yaml.contents;
    let offset = this.yaml.contents?.range?.[0] ?? 0;
    for (const step of path) {
      const pair = isMap(node)
        ? node.items.find(({ key }) => isScalar(key) && key.value === step)
        : undefined;
      node = isSeq(node) ? node.items[Number(step)] : pair?.value;
      const marker = pair?.key ?? node;
      if (!isNode(marker)) break;
      offset = (marker as Node).range?.[0] ?? offset;
    }
    return this.lineAt(offset);
  }

  private lineAt(offset: number): number {
    return this.lines.linePos(offset).line;
  }
}

function explain(error: YAMLError, text: string): string {
  if (text.includes('\0')) return 'is not UTF-8 text; save it as UTF-8';
  if (text.startsWith('${', error.pos[0] - 1))
    return `a \${VARIABLE} inside { } or [ ] needs quotes around it`;
  switch (error.code) {
    case 'TAB_AS_INDENT':
      return 'YAML is indented with spaces, not tabs';
    case 'DUPLICATE_KEY':
      return 'this key is given twice';
    case 'MULTIPLE_DOCS':
      return 'a second YAML document starts here; put all pipelines under one `pipelines`';
    case 'TAG_RESOLVE_FAILED':
      return 'put quotes around text that starts with !';
    default:
      // What follows a colon is the file's own text.
      return `is not valid YAML (${error.message.split(': ')[0]}); check the indentation, and quote text that has : # { or [ in it`;
  }
}

function keepNumbersAsWritten(yaml: Document): void {
  visit(yaml, {
    Scalar(_key: unknown, scalar: Scalar): void {
      if (typeof scalar.value !== 'number' || !scalar.source || String(scalar.value) === scalar.source)
        return;
      const isDecimal = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i.test(scalar.source);
      scalar.value = isDecimal ? new Numeral(scalar.source) : scalar.source;
    },
  });
}
