import type { Log } from '../core/log.ts';
import type { ColumnHeader, TableHeader } from '../table/header.ts';
import { Rows } from '../table/rows.ts';
import { ScriptConsole } from './console.ts';
import { createInputTable } from './create.ts';
import { requireFit } from './fit.ts';
import { doGet } from './flight.ts';
import { once } from './once.ts';
import type { DeephavenOptions } from './options.ts';
import { scopeTicket } from './protocol.ts';
import { Scope } from './scope.ts';
import { Sessions } from './sessions.ts';
import type { TableInfo } from './table-info.ts';
import { type Encodings, probeEncodings, type Upload, upload } from './upload.ts';
import { type WriteMethod, write } from './write.ts';

/** A few megabytes of stubs on the server. */
const EXPORTS_PER_SESSION = 10_000;

/** One pipeline's client. No call retries by itself: after any failure, call `reconnect`. */
export class Deephaven {
  readonly log: Log;
  readonly sessions: Sessions;
  readonly console: ScriptConsole;
  readonly scope: Scope;
  private accepted: Encodings = { dictionary: false, runEnd: false };

  constructor(options: DeephavenOptions, log: Log, exportsPerSession: number = EXPORTS_PER_SESSION) {
    this.log = log;
    this.sessions = new Sessions(options, log, exportsPerSession);
    this.console = new ScriptConsole(this.sessions);
    this.scope = new Scope(this.sessions, this.console);
  }

  get encodings(): Encodings {
    return this.accepted;
  }

  /** One attempt. Only refused credentials and unusable TLS files are fatal. */
  async connect(): Promise<void> {
    await this.sessions.open();
    this.console.forget();
    this.accepted = await this.sessions.use(probeEncodings);
  }

  /** Closes every session that this client had, so that no late write can start, and logs in afresh. */
  reconnect(): Promise<void> {
    return this.connect();
  }

  /** Also cancels the calls under way. Never rejects. */
  close(): Promise<void> {
    return this.sessions.close();
  }

  /** The rows must stay as they are until this settles. */
  async upload(rows: Rows): Promise<Upload> {
    return upload(this.sessions.session(), rows, this.accepted, this.log);
  }

  /** Throws Refusal or Fenced if nothing was applied. After any other error the write may still land. */
  addToInputTable(variable: string, rows: Rows | Upload): Promise<void> {
    return this.write('AddTableToInputTable', variable, rows);
  }

  /** Takes the key columns only. Throws as `addToInputTable` does. */
  deleteFromInputTable(variable: string, keys: Rows | Upload): Promise<void> {
    return this.write('DeleteTableFromInputTable', variable, keys);
  }

  /** Undefined if there is no such variable. One that holds something else than a table is a fatal error. */
  describe(variable: string): Promise<TableInfo | undefined> {
    return this.scope.describe(variable);
  }

  /** One snapshot. */
  async *read(variable: string, columns: readonly ColumnHeader[]): AsyncIterable<Rows> {
    yield* doGet(this.sessions.session(), scopeTicket(variable), columns);
  }

  /** The most that the server's heap can grow to. */
  async heapBytes(): Promise<number> {
    return (await this.sessions.use((session) => session.call('GetHeapInfo', {}))).maxBytes;
  }

  /** Creates one of the bridge's own tables, once among racing processes, or checks its fit. */
  async ensureTable(header: TableHeader): Promise<void> {
    const find = (): Promise<TableInfo | undefined> => this.describe(header.name);
    const info = await once(this.sessions, header.name, {
      find,
      make: async () => {
        if (!(await find()))
          await this.scope.publish(header.name, (session) => createInputTable(session, header));
        return find();
      },
    });
    requireFit(header, info);
  }

  private async write(method: WriteMethod, variable: string, rows: Rows | Upload): Promise<void> {
    await write(method, variable, rows instanceof Rows ? await this.upload(rows) : rows);
  }
}
