import { status } from '@grpc/grpc-js';
import { BridgeError } from '../core/errors.ts';
import type { Limits } from './caller.ts';
import { hasStatus, oneLine } from './errors.ts';
import type { Export, Session } from './session.ts';
import type { Sessions } from './sessions.ts';

const MAX_ERROR_LENGTH = 1500;
const UNTRUE = 'dh-bridge found that a variable has changed';
const LANGUAGES = ['python', 'groovy'] as const;
export type Language = (typeof LANGUAGES)[number];

/** A string literal, which means the same in both languages. Text that could be read as code is refused. */
export function quoted(text: string): string {
  if (!/^[\w$+/=]*$/.test(text)) throw new Error(`${JSON.stringify(text)} cannot be put in a script`);
  return `'${text}'`;
}

/** An expression for a variable, which also works for names that the language reserves, such as `from`. */
export function variableIn(language: Language, name: string): string {
  return language === 'python' ? `globals()[${quoted(name)}]` : `binding.variables[${quoted(name)}]`;
}

/** Leaves out the server's own stack, and the start of a long traceback, whose cause comes last. */
function scriptError(report: string): string {
  const withoutStack = report.replace(/^\s+(at |\.\.\. \d+ more).*$/gm, '');
  return oneLine(withoutStack.replace(/^.*Error in Python interpreter:/, '')).slice(-MAX_ERROR_LENGTH);
}

/** The server's script console, if it has one. */
export class ScriptConsole {
  private readonly sessions: Sessions;
  private known: { language?: Language } | undefined;
  /** The server's reason, once `language` has given none. */
  whyAbsent = '';

  constructor(sessions: Sessions) {
    this.sessions = sessions;
  }

  /** The next server may differ. */
  forget(): void {
    this.known = undefined;
  }

  async language(): Promise<Language | undefined> {
    this.known ??= { language: await this.discover() };
    return this.known.language;
  }

  /** Gives the script's error, or nothing if it ran to its end. */
  async run(language: Language, code: string, limits?: Limits): Promise<string | undefined> {
    const { session, ticket, release } = await this.start(this.sessions.session(), language);
    try {
      const { error } = await session.call('ExecuteCommand', { console: ticket, code }, limits);
      return error ? scriptError(error) : undefined;
    } finally {
      void release();
    }
  }

  /** Whether a condition is true. A script can give no value back, but it can fail. */
  async holds(language: Language, condition: string): Promise<boolean> {
    // Not `assert`: in Groovy that throws a Java Error, which shuts the whole server down.
    const code =
      language === 'python'
        ? `if not (${condition}): raise Exception('${UNTRUE}')`
        : `if (!(${condition})) throw new RuntimeException('${UNTRUE}')`;
    const failure = await this.run(language, code);
    if (failure === undefined) return true;
    if (failure.includes(UNTRUE) || failure.includes('KeyError')) return false;
    throw new BridgeError('SCRIPT_FAILED', `Deephaven could not test ${condition}: ${failure}`, {
      retry: true,
    });
  }

  start(session: Session, language: Language): Promise<Export> {
    return session.export(({ ticket }) => session.call('StartConsole', { result: ticket, language }));
  }

  private async discover(): Promise<Language | undefined> {
    for (const language of LANGUAGES) {
      try {
        void (await this.start(this.sessions.session(), language)).release();
        return language;
      } catch (error) {
        if (!hasStatus(error, status.FAILED_PRECONDITION, status.PERMISSION_DENIED, status.UNIMPLEMENTED)) {
          throw error;
        }
        this.whyAbsent = error.details;
      }
    }
    return undefined;
  }
}
