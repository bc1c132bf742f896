import { randomId, systemClock } from '../core/clock.ts';
import { BridgeError } from '../core/errors.ts';
import type { DeephavenConnection } from './connection.ts';
import type { ScriptConsole } from './console.ts';
import { scopeTicket } from './protocol.ts';
import { type DeephavenSession, type Export, NO_TIME_LIMIT } from './session.ts';
import { type TableInfo, tableInfo } from './table-info.ts';

/** The variables of the server's scripts. */
export class QueryScope {
  /** Those that may still be bound. */
  private readonly drafts: Set<string> = new Set();

  constructor(
    private readonly connection: DeephavenConnection,
    private readonly console: ScriptConsole,
  ) {}

  /** A name for a passing table. The caller unbinds it or, after an outage, `unbindDrafts` does. */
  newDraft(): string {
    const draft = `_bridge_draft_${randomId(systemClock)}`;
    this.drafts.add(draft);
    return draft;
  }

  async unbindDrafts(): Promise<void> {
    await this.unbind([...this.drafts]);
    this.drafts.clear();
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
    // `orders = None` is a common way to delete a table.
    if (await this.console.isNull(variable)) return undefined;
    const message = `The variable ${variable} exists in Deephaven and is not a table; use another table name`;
    throw new BridgeError('NOT_A_TABLE', message, { retry: false });
  }

  lookUp(variable: string): ReturnType<DeephavenSession['lookUp']> {
    return this.connection.use((session) => session.lookUp(scopeTicket(variable)));
  }

  /** Makes `variable` mean what `source` means now. */
  async bind(variable: string, source: string): Promise<void> {
    const request = { source: scopeTicket(source), result: scopeTicket(variable) };
    await this.connection.use((session) => session.call('PublishFromTicket', request));
  }

  /** Gives a new export one name or several, and releases it. */
  async publish(
    variables: string | readonly string[],
    make: (session: DeephavenSession) => Promise<Export>,
  ): Promise<void> {
    const { session, ticket, release } = await make(this.connection.session());
    const publish = (variable: string): Promise<unknown> =>
      session.call('PublishFromTicket', { source: ticket, result: scopeTicket(variable) });
    try {
      await Promise.all([variables].flat().map(publish));
    } finally {
      void release();
    }
  }

  /**
   * No call deletes a variable, so each is first overwritten with a placeholder: a table without columns. That
   * stops writes without waiting for the update graph's lock, and makes the server let go of the table, which
   * deleting alone does not. Where there is a console, a script then deletes the placeholders.
   */
  async unbind(variables: readonly string[]): Promise<void> {
    const found = await Promise.all(variables.map((variable) => this.lookUp(variable)));
    const existing = variables.filter((_, index) => found[index] !== 'missing');
    if (existing.length === 0) return;
    await this.publish(existing, (session) =>
      session.export(({ ticket }) => session.call('EmptyTable', { result: ticket, size: 0 })),
    );
    await this.console.deleteVariables(existing);
    for (const variable of existing) this.drafts.delete(variable);
  }

  async watch(variables: readonly string[], onChange: () => void, signal: AbortSignal): Promise<void> {
    let session: DeephavenSession | undefined;
    try {
      const hasConsole = (await this.console.language()) !== undefined;
      session = this.connection.session();
      let isFirst = true;
      for await (const changes of session.stream('ListFields', {}, { timeout: NO_TIME_LIMIT, signal })) {
        const fields = [...changes.created, ...changes.updated, ...changes.removed];
        if (hasConsole && (isFirst || fields.some(({ name }) => variables.includes(name)))) onChange();
        isFirst = false;
      }
    } catch {
      // The stream ends with its session. If that was an outage, the caller's next call meets it too.
    }
    if (session?.wasRotated && !signal.aborted) await this.watch(variables, onChange, signal);
  }
}
