import { status } from '@grpc/grpc-js';
import { randomId, systemClock } from '../core/clock.ts';
import { BridgeError } from '../core/errors.ts';
import { maskFragments } from '../core/mask-fragments.ts';
import type { DeephavenConnection } from './connection.ts';
import { hasStatus, oneLine } from './errors.ts';
import { scopeTicket, type Ticket } from './protocol.ts';
import { type CallLimits, type DeephavenSession, NO_TIME_LIMIT } from './session.ts';

const MAX_ERROR_LENGTH = 1500;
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
  private known: Promise<Language | undefined> | undefined;
  private readonly consoles: WeakMap<DeephavenSession, Ticket> = new WeakMap();
  /** The server's reason, once `language` has given none. */
  private whyAbsent = '';

  constructor(
    private readonly connection: DeephavenConnection,
    private readonly setupValues: readonly string[] = [],
  ) {}

  /** After a reconnect, the server may have another console, or none. */
  forget(): void {
    this.known = undefined;
  }

  language(): Promise<Language | undefined> {
    this.known ??= this.discover().catch((error: unknown) => {
      this.forget();
      throw error;
    });
    return this.known;
  }

  /** Gives the script's error, or nothing if it ran to its end. */
  async run(language: Language, code: string, limits?: CallLimits): Promise<string | undefined> {
    const { error } = await this.connection.use(async (session) =>
      session.call('ExecuteCommand', { console: await this.start(session, language), code }, limits),
    );
    return error ? scriptError(error) : undefined;
  }

  async runSetup(table: string, script: string, signal: AbortSignal): Promise<void> {
    const language = await this.language();
    if (!language) {
      const cause = `table.setup of ${table} needs the server's console: ${this.whyAbsent}`;
      throw new BridgeError('NO_CONSOLE', `${cause}. Enable the console, or remove table.setup`, {
        retry: false,
      });
    }
    const failure = await this.run(language, script, { timeout: NO_TIME_LIMIT, signal });
    if (failure === undefined) return;
    const message = `table.setup of ${table} failed in ${language}: ${maskFragments(failure, this.setupValues)}`;
    throw new BridgeError('SETUP_FAILED', message, { retry: false });
  }

  /** Does nothing without a console. */
  async deleteVariables(variables: readonly string[]): Promise<void> {
    const language = await this.language();
    if (!language) return;
    const lines = variables.map((name) =>
      language === 'python'
        ? `globals().pop(${quoted(name)}, None)`
        : `binding.variables.remove(${quoted(name)})`,
    );
    await this.run(language, lines.join('\n'));
  }

  /** False without a console. A large heap can take longer than any call should. */
  async collectGarbage(signal: AbortSignal): Promise<boolean> {
    const language = await this.language();
    if (!language) return false;
    const system = language === 'python' ? "__import__('jpy').get_type('java.lang.System')" : 'System';
    return (await this.run(language, `${system}.gc()`, { timeout: NO_TIME_LIMIT, signal })) === undefined;
  }

  /** False without a console. */
  async isNull(variable: string): Promise<boolean> {
    const language = await this.language();
    const test = language === 'python' ? 'is None' : '== null';
    return language !== undefined && this.holds(language, [variable], ([value]) => `${value} ${test}`);
  }

  /** True without a console. */
  async areEqual(one: string, other: string): Promise<boolean> {
    const language = await this.language();
    return !language || this.holds(language, [one, other], (values) => values.join(' == '));
  }

  /** False without a console. */
  async shareInputTable(one: string, other: string): Promise<boolean> {
    const language = await this.language();
    const attribute = `${language === 'python' ? '.j_table' : ''}.getAttribute('InputTable')`;
    const condition = (values: string[]): string => values.map((value) => value + attribute).join(' == ');
    return language !== undefined && this.holds(language, [one, other], condition);
  }

  /**
   * Whether the variables exist and meet a condition. A script can give no value back, and one that fails prints
   * an error in every user's console. So it says no by setting a variable.
   */
  private async holds(
    language: Language,
    variables: readonly string[],
    condition: (values: string[]) => string,
  ): Promise<boolean> {
    const flag = `_bridge_untrue_${randomId(systemClock)}`;
    const setFlag = `${variableIn(language, flag)} = 1`;
    const test = condition(variables.map((name) => variableIn(language, name)));
    const names = variables.map(quoted).join(', ');
    const failure = await this.run(
      language,
      language === 'python'
        ? `if not (globals().keys() >= {${names}} and ${test}): ${setFlag}`
        : `if (!(binding.variables.keySet().containsAll([${names}]) && ${test})) ${setFlag}`,
    );
    if (failure !== undefined) {
      throw new BridgeError('SCRIPT_FAILED', `Deephaven could not test ${test}: ${failure}`, { retry: true });
    }
    if ((await this.connection.use((session) => session.lookUp(scopeTicket(flag)))) === 'missing')
      return true;
    await this.deleteVariables([flag]);
    return false;
  }

  private async start(session: DeephavenSession, language: Language): Promise<Ticket> {
    const ticket =
      this.consoles.get(session) ??
      (await session.exportForGood((result) => session.call('StartConsole', { result, language })));
    this.consoles.set(session, ticket);
    return ticket;
  }

  private async discover(): Promise<Language | undefined> {
    for (const language of LANGUAGES) {
      try {
        await this.connection.use((session) => this.start(session, language));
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
