import { NO_TIME_LIMIT } from '../caller.ts';
import type { Deephaven } from '../client.ts';

/** Hears when a script or another client changes some variables. It misses what background threads do. */
export class FieldWatch {
  private readonly client: Deephaven;
  private readonly variables: ReadonlySet<string>;
  private readonly onChange: () => void;
  private readonly closed = new AbortController();
  private listening = false;
  private changed = false;

  constructor(client: Deephaven, variables: readonly string[], onChange: () => void) {
    this.client = client;
    this.variables = new Set(variables);
    this.onChange = onChange;
  }

  /** Whether a variable may have changed since the last call. */
  takeChange(): boolean {
    if (!this.listening) void this.listen();
    const { changed } = this;
    this.changed = false;
    return changed;
  }

  close(): void {
    this.closed.abort();
  }

  /** The first answer lists every variable, which covers what happened while nobody was listening. */
  private async listen(): Promise<void> {
    const limits = { timeout: NO_TIME_LIMIT, signal: this.closed.signal };
    this.listening = true;
    try {
      for await (const changes of this.client.sessions.session().stream('ListFields', {}, limits)) {
        const fields = [...changes.created, ...changes.updated, ...changes.removed];
        if (!fields.some(({ name }) => this.variables.has(name))) continue;
        this.changed = true;
        this.onChange();
      }
    } catch {
      // The stream ends with its session. If that was an outage, the next check meets it too.
    } finally {
      this.listening = false;
    }
  }
}
