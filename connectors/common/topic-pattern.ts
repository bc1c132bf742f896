import { describeError, settings, z } from '../../src/plugin.ts';

export type Captures = Readonly<Record<string, string>>;

/** How a broker spells its topics. `#` stands for any number of levels in all of them. */
export interface TopicSyntax {
  readonly separator: string;
  readonly oneLevel: string;
  /** Why the broker would refuse these levels, if it would. */
  problem?(levels: readonly Level[]): string | undefined;
}

export interface Level {
  /** `one` is any single level, `some` is one or more, and `any` is none or more. */
  readonly kind: 'literal' | 'one' | 'some' | 'any';
  /** The literal, or the capture's name. Empty for a plain wildcard. */
  readonly text: string;
}

const CAPTURE = /^\{([A-Za-z_]\w*)(\+?)\}$/;

/** A topic with wildcards and named captures: `plant/{site}/{device+}`. */
export class TopicPattern {
  readonly levels: readonly Level[];
  readonly names: readonly string[];
  private readonly separator: string;
  private readonly expression: RegExp;

  /** Throws an Error that says what is wrong with the text. */
  constructor(
    readonly text: string,
    syntax: TopicSyntax,
  ) {
    this.separator = syntax.separator;
    this.levels = text.split(syntax.separator).map((level) => parseLevel(level, syntax));
    this.names = this.levels.flatMap((level) => (level.kind !== 'literal' && level.text ? [level.text] : []));
    const repeated = this.names.find((name, index) => this.names.indexOf(name) !== index);
    const problem = repeated ? `captures {${repeated}} twice` : syntax.problem?.(this.levels);
    if (problem) throw new Error(problem);
    const levels = this.levels.map((level) => levelExpression(level, escaped(syntax.separator)));
    this.expression = new RegExp(`^${levels.join('')}$`, 's');
  }

  match(topic: string): Captures | undefined {
    // With a separator in front, the first level is like every other.
    const found = this.expression.exec(this.separator + topic);
    return found ? { ...found.groups } : undefined;
  }
}

function parseLevel(written: string, syntax: TopicSyntax): Level {
  if (written === '#') return { kind: 'any', text: '' };
  if (written === syntax.oneLevel) return { kind: 'one', text: '' };
  const capture = CAPTURE.exec(written);
  if (capture) return { kind: capture[2] ? 'some' : 'one', text: capture[1] };
  if (/[{}]/.test(written)) {
    throw new Error(`has "${written}", but a capture is a whole level with a plain name: {site} or {path+}`);
  }
  return { kind: 'literal', text: written };
}

function levelExpression({ kind, text }: Level, separator: string): string {
  if (kind === 'literal') return separator + escaped(text);
  if (kind === 'any') return `(?:${separator}.*)?`;
  return `${separator}(?${text ? `<${text}>` : ':'}${kind === 'one' ? `[^${separator}]*` : '.*'})`;
}

function escaped(literal: string): string {
  return literal.replace(/[\\^$.*+?()[\]{}|/]/g, '\\$&');
}

/** A setting that is text, which `parse` turns into a value or refuses by throwing. */
export function parsedText<Parsed>(parse: (written: string) => Parsed): z.ZodType<Parsed> {
  return settings.text.transform((written, context) => {
    try {
      return parse(written);
    } catch (error) {
      context.addIssue({ code: 'custom', message: describeError(error) });
      return z.NEVER;
    }
  });
}
