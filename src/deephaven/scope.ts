import { status } from '@grpc/grpc-js';
import { BridgeError } from '../core/errors.ts';
import { quoted, type ScriptConsole, variableIn } from './console.ts';
import { hasStatus } from './errors.ts';
import { scopeTicket, type TableDescription, type Ticket } from './protocol.ts';
import type { Export, Session } from './session.ts';
import type { Sessions } from './sessions.ts';
import { type TableInfo, tableInfo } from './table-info.ts';

export function emptyTable(session: Session, size: number): Promise<Export> {
  return session.export(({ ticket }) => session.call('EmptyTable', { result: ticket, size }));
}

export async function lookUp(
  session: Session,
  ticket: Ticket,
): Promise<TableDescription | 'missing' | 'no table'> {
  try {
    return await session.call('GetExportedTableCreationResponse', ticket);
  } catch (error) {
    if (hasStatus(error, status.NOT_FOUND)) return 'missing';
    if (hasStatus(error, status.FAILED_PRECONDITION)) return 'no table';
    throw error;
  }
}

/** The variables of the server's scripts. */
export class Scope {
  private readonly sessions: Sessions;
  private readonly console: ScriptConsole;

  constructor(sessions: Sessions, console: ScriptConsole) {
    this.sessions = sessions;
    this.console = console;
  }

  /** Undefined if the variable holds no table, for whatever reason. */
  async find(variable: string): Promise<TableInfo | undefined> {
    const found = await this.lookUp(variable);
    return typeof found === 'string' ? undefined : tableInfo(found);
  }

  /** Undefined if the name is free for a new table. */
  async describe(variable: string): Promise<TableInfo | undefined> {
    const found = await this.lookUp(variable);
    if (found !== 'no table') return found === 'missing' ? undefined : tableInfo(found);
    if (await this.holdsNull(variable)) return undefined;
    const message = `The variable ${variable} exists in Deephaven and is not a table; use another table name`;
    throw new BridgeError('NOT_A_TABLE', message, { retry: false });
  }

  lookUp(variable: string): ReturnType<typeof lookUp> {
    return this.sessions.use((session) => lookUp(session, scopeTicket(variable)));
  }

  /** Makes `variable` mean what `source` means now. */
  async bind(variable: string, source: string): Promise<void> {
    const request = { source: scopeTicket(source), result: scopeTicket(variable) };
    await this.sessions.use((session) => session.call('PublishFromTicket', request));
  }

  /** Gives a new export a name, and releases it. */
  async publish(variable: string, make: (session: Session) => Promise<Export>): Promise<void> {
    const { session, ticket, release } = await make(this.sessions.session());
    try {
      await session.call('PublishFromTicket', { source: ticket, result: scopeTicket(variable) });
    } finally {
      void release();
    }
  }

  /**
   * Makes one of the bridge's variables let go of its table, so that later writes through it fail. There is no
   * call that deletes a variable, but the IDE does not list one that holds a console.
   */
  async retire(variable: string): Promise<void> {
    if (!(await this.find(variable))) return;
    const language = await this.console.language();
    await this.publish(variable, (session) =>
      language ? this.console.start(session, language) : emptyTable(session, 0),
    );
  }

  /** Frees a user's name for a new table. Without a console, a table with no columns stays in its place. */
  async delete(variable: string): Promise<void> {
    await this.publish(variable, (session) => emptyTable(session, 0));
    const language = await this.console.language();
    if (!language) return;
    const name = quoted(variable);
    await this.console.run(
      language,
      language === 'python' ? `del globals()[${name}]` : `binding.variables.remove(${name})`,
    );
  }

  /** `orders = None` is a common way to delete a table. */
  private async holdsNull(variable: string): Promise<boolean> {
    const language = await this.console.language();
    if (!language) return false;
    const isNull = language === 'python' ? 'is None' : '== null';
    return this.console.holds(language, `${variableIn(language, variable)} ${isNull}`);
  }
}
