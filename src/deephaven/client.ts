import { status } from '@grpc/grpc-js';
import { BridgeError } from '../core/errors.ts';
import type { Log } from '../core/log.ts';
import { holdsType } from '../core/types.ts';
import type { ColumnHeader, TableHeader } from '../table/header.ts';
import { mayHaveNullMaps, withEmptyMaps } from '../table/null-maps.ts';
import { type PlainRow, Rows, rowsFromObjects, rowsToObjects } from '../table/rows.ts';
import type { DeephavenClient, Heap, OffsetSummary, RowFilter, SharedToken, Upload } from './api.ts';
import { DeephavenConnection } from './connection.ts';
import { ScriptConsole } from './console.ts';
import { createTable, publishExactView } from './create.ts';
import { Fenced, hasStatus } from './errors.ts';
import { doGet, doGetFiltered } from './flight.ts';
import { arrowMapColumns, misstatesMaps, sendsMapsAsText } from './maps.ts';
import { aggregateOffsets, readOffsets, readSummary } from './offsets.ts';
import type { DeephavenOptions } from './options.ts';
import { scopeTicket } from './protocol.ts';
import { QueryScope } from './scope.ts';
import type { DeephavenSession } from './session.ts';
import { createToken } from './shared-tickets.ts';
import type { TableInfo } from './table-info.ts';
import { type Encodings, probeEncodings, type UploadedRows, upload } from './upload.ts';
import { type WriteMethod, write } from './write.ts';

/** A few megabytes of stubs on the server. */
const EXPORTS_PER_SESSION = 10_000;
const OUTAGES = ['DEEPHAVEN_UNAVAILABLE', 'DEEPHAVEN_TIMEOUT', 'DEEPHAVEN_DISCONNECTED', 'SESSION_ENDED'];

/** The gRPC client. `DeephavenClient` says what each call does. */
export class Deephaven implements DeephavenClient {
  readonly connection: DeephavenConnection;
  readonly console: ScriptConsole;
  readonly scope: QueryScope;
  /** Found out beside the first calls of a connection. */
  encodings: Promise<Encodings> = Promise.resolve({ dictionary: false, runEnd: false });
  /** Found out when first needed, since most tables have no maps. */
  private hasMapFault: boolean | undefined;

  constructor(
    options: DeephavenOptions,
    readonly log: Log,
    exportsPerSession: number = EXPORTS_PER_SESSION,
  ) {
    this.connection = new DeephavenConnection(options, log, exportsPerSession);
    this.console = new ScriptConsole(this.connection, options.setupValues);
    this.scope = new QueryScope(this.connection, this.console);
  }

  /** One attempt. Only refused credentials and unusable TLS files are fatal. */
  async connect(): Promise<void> {
    await this.connection.open();
    this.console.forget();
    this.hasMapFault = undefined;
    this.encodings = this.connection.use(probeEncodings);
    // A failure shows at the first upload.
    this.encodings.catch(() => {});
    await this.scope.unbindDrafts();
  }

  close(): Promise<void> {
    return this.connection.close();
  }

  async heap(): Promise<Heap> {
    const info = await this.connection.use((session) => session.call('GetHeapInfo', {}));
    return { maxBytes: info.maxBytes, usedBytes: info.totalBytes - info.freeBytes };
  }

  collectGarbage(signal: AbortSignal): Promise<boolean> {
    return this.console.collectGarbage(signal);
  }

  async acceptsDictionaries(): Promise<boolean> {
    return (await this.encodings).dictionary;
  }

  describe(variable: string): Promise<TableInfo | undefined> {
    return this.scope.describe(variable);
  }

  async sizeOf(variable: string): Promise<number | undefined> {
    const found = await this.scope.lookUp(variable);
    return typeof found === 'string' || found.isStatic ? undefined : found.size;
  }

  async createTable(header: TableHeader, variable: string = header.name): Promise<void> {
    // Without a Python console there is no choice, and the warning should name that cause.
    const canChoose = hasMaps(header.columns) && (await this.console.language()) === 'python';
    const mapsAsText = canChoose && (await this.misstatesMaps());
    return createTable(this.scope, this.console, this.log, header, variable, mapsAsText);
  }

  bind(variable: string, source: string): Promise<void> {
    return this.using(source, () => this.scope.bind(variable, source));
  }

  unbind(variables: readonly string[]): Promise<void> {
    return this.scope.unbind(variables);
  }

  watch(variables: readonly string[], onChange: () => void, signal: AbortSignal): Promise<void> {
    return this.scope.watch(variables, onChange, signal);
  }

  async createToken(id: string): Promise<SharedToken> {
    return createToken(this.connection.session(), id);
  }

  isSameTable(one: string, other: string): Promise<boolean> {
    return this.console.areEqual(one, other);
  }

  async sharesInputTable(one: string, other: string): Promise<boolean> {
    const sizes = await Promise.all([this.sizeOf(one), this.sizeOf(other)]);
    return !sizes.includes(undefined) && this.console.shareInputTable(one, other);
  }

  runSetup(table: string, script: string, signal: AbortSignal): Promise<void> {
    return this.console.runSetup(table, script, signal);
  }

  async upload(rows: Rows, table: string): Promise<UploadedRows> {
    // The table decides and not the config, since it keeps the export that it was created with.
    const mustEmpty = rows.columns.some(mayHaveNullMaps) && (await this.misstatesMaps());
    const sent = mustEmpty ? withEmptyMaps(rows, arrowMapColumns(await this.scope.find(table))) : rows;
    const encodings = await this.encodings;
    return upload(this.connection.session(), sent, encodings, this.log);
  }

  add(variable: string, rows: Rows | Upload): Promise<void> {
    return this.write('AddTableToInputTable', variable, rows);
  }

  delete(variable: string, keys: Rows | Upload): Promise<void> {
    return this.write('DeleteTableFromInputTable', variable, keys);
  }

  async *read(variable: string, columns: readonly ColumnHeader[]): AsyncIterable<Rows> {
    let view: string | undefined;
    try {
      const table = hasMaps(columns) ? await this.scope.find(variable) : undefined;
      if (table && sendsMapsAsText(table, columns)) {
        const present = columns.filter(({ name }) => table.columns.some((column) => column.name === name));
        view = await publishExactView(this.scope, this.console, variable, present);
      }
      yield* doGet(this.connection.session(), scopeTicket(view ?? variable), columns);
    } catch (error) {
      if (view && hasStatus(error, status.INVALID_ARGUMENT)) {
        const message = `The maps of ${variable} hold other types than the config has (${error.details}); change the config to match, or rebuild the table with dh-bridge reset`;
        throw new BridgeError('COLUMN_UNREADABLE', message, { retry: false, cause: error });
      }
      throw await this.fencedIfGone(variable, error);
    } finally {
      // After an outage this fails too, which must not hide the first error. The next `connect` catches up.
      if (view) await this.scope.unbind([view]).catch(() => {});
    }
  }

  async addObjects(
    variable: string,
    columns: readonly ColumnHeader[],
    rows: readonly PlainRow[],
    times: number = 1,
  ): Promise<void> {
    const uploaded = await this.upload(rowsFromObjects(columns, rows), variable);
    try {
      for (let time = 0; time < times; time++)
        await this.add(variable, { ...uploaded, release: async () => {} });
    } finally {
      void uploaded.release();
    }
  }

  async deleteObjects(
    variable: string,
    columns: readonly ColumnHeader[],
    keys: readonly PlainRow[],
  ): Promise<void> {
    await this.delete(variable, rowsFromObjects(columns, keys));
  }

  readObjects(variable: string, columns: readonly ColumnHeader[], filter?: RowFilter): Promise<PlainRow[]> {
    if (!filter) return allObjects(this.read(variable, columns));
    return this.using(variable, (session) =>
      allObjects(doGetFiltered(session, scopeTicket(variable), columns, filter)),
    );
  }

  trackOffsets(variable: string, table: string, prefix: string): Promise<void> {
    return this.using(table, () =>
      this.scope.publish(variable, (session) => aggregateOffsets(session, table, prefix)),
    );
  }

  trackedOffsets(variable: string, prefix: string): Promise<Map<string, OffsetSummary>> {
    return this.using(variable, (session) => readSummary(session, scopeTicket(variable), prefix));
  }

  summarizeOffsets(table: string, prefix: string): Promise<Map<string, OffsetSummary>> {
    return this.using(table, async (session) => {
      const { ticket, release } = await aggregateOffsets(session, table, prefix);
      return readSummary(session, ticket, prefix).finally(() => void release());
    });
  }

  readOffsets(table: string, prefix: string, firstRow: number): Promise<Map<string, number[]>> {
    return this.using(table, (session) => readOffsets(session, table, prefix, firstRow));
  }

  private async misstatesMaps(): Promise<boolean> {
    this.hasMapFault ??= await this.connection.use(misstatesMaps);
    return this.hasMapFault;
  }

  private async write(method: WriteMethod, variable: string, rows: Rows | Upload): Promise<void> {
    await write(
      method,
      variable,
      rows instanceof Rows ? await this.upload(rows, variable) : (rows as UploadedRows),
    );
  }

  /** Runs work that needs the variable to hold a table. */
  private async using<Result>(
    variable: string,
    work: (session: DeephavenSession) => Promise<Result>,
  ): Promise<Result> {
    try {
      return await this.connection.use(work);
    } catch (error) {
      throw await this.fencedIfGone(variable, error);
    }
  }

  /** Only a missing variable has a status of its own. One that holds no table, or a placeholder, fails obscurely. */
  private async fencedIfGone(variable: string, error: unknown): Promise<unknown> {
    const isOutage = error instanceof BridgeError && OUTAGES.includes(error.code);
    const isGone = hasStatus(error, status.NOT_FOUND) || (!isOutage && !(await this.scope.find(variable)));
    return isGone ? new Fenced(variable, error) : error;
  }
}

async function allObjects(read: AsyncIterable<Rows>): Promise<PlainRow[]> {
  const batches: PlainRow[][] = [];
  for await (const rows of read) batches.push(rowsToObjects(rows));
  return batches.flat();
}

function hasMaps(columns: readonly ColumnHeader[]): boolean {
  return columns.some(({ type }) => holdsType(type, 'map'));
}
