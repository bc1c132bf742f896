// The client of the simulated Deephaven. Only the functions that it hands to the network touch the server.
import { status } from '@grpc/grpc-js';
import { BridgeError, describeError } from '../../src/core/errors.ts';
import { typeText } from '../../src/core/types.ts';
import type { DeephavenClient, RowFilter, SharedToken, Upload } from '../../src/deephaven/api.ts';
import { disconnected, Fenced } from '../../src/deephaven/errors.ts';
import { requireLegalName } from '../../src/deephaven/fit.ts';
import type { TableInfo } from '../../src/deephaven/table-info.ts';
import { javaTypeOf } from '../../src/table/arrow/index.ts';
import type { ColumnHeader, TableHeader } from '../../src/table/header.ts';
import { positionNames } from '../../src/table/position-columns.ts';
import { type PlainRow, Rows, rowsFromObjects } from '../../src/table/rows.ts';
import {
  callError,
  type DeephavenNetwork,
  type ServerSession,
  type SimulatedDeephaven,
  type TableVariable,
  type Variable,
} from './deephaven.ts';
import { forEachPosition, summarize } from './deephaven-table.ts';

type Handler<T> = (
  answer: (result: T) => void,
  fail: (error: unknown) => void,
  session: ServerSession,
) => void;

const BIGINT_TYPES = new Set(['long', 'instant', 'time', 'duration']);

class SimulatedUpload implements Upload {
  isReleased = false;

  constructor(
    readonly session: ServerSession,
    readonly columns: readonly ColumnHeader[],
    readonly rows: readonly PlainRow[],
  ) {}

  async release() {
    this.isReleased = true;
  }
}

export class SimulatedClient implements DeephavenClient {
  private session: ServerSession | undefined;
  /** The last session, until the server has confirmed that it is closed. */
  private unclosed: ServerSession | undefined;
  /** The `reject` of each call under way. */
  private readonly running = new Set<(error: unknown) => void>();
  private hasConsole = false;

  constructor(
    private readonly server: SimulatedDeephaven,
    private readonly network: DeephavenNetwork,
  ) {}

  async connect() {
    this.cancelCalls();
    if (this.unclosed) await this.closeSession();
    const { server } = this;
    [this.session, this.hasConsole] = await this.send<[ServerSession, boolean]>('logIn', (answer) =>
      answer([server.openSession(), server.hasConsole]),
    );
    this.unclosed = this.session;
  }

  async close() {
    this.cancelCalls();
    if (this.unclosed) await this.closeSession().catch(() => {});
  }

  heap() {
    return this.ask('heap', () => this.server.heap());
  }

  async collectGarbage() {
    if (this.hasConsole) await this.serially('collectGarbage', () => this.server.collectGarbage());
    return this.hasConsole;
  }

  async acceptsDictionaries() {
    return false;
  }

  describe(name: string) {
    return this.ask('describe', (): TableInfo | undefined => {
      const variable = this.server.get(name);
      if (!variable || variable.type === 'placeholder') return undefined;
      if (variable.type === 'null' && this.server.hasConsole) return undefined;
      if (variable.type === 'offsets')
        return { kind: undefined, keys: [], columns: [], size: variable.offsets.size };
      if (variable.type !== 'table') {
        throw new BridgeError('NOT_A_TABLE', `The variable ${name} is not a table`, { retry: false });
      }
      const { kind, keys, columns } = variable.table.header;
      return {
        kind,
        keys: columns.map(({ name }) => name).filter((name) => keys.includes(name)),
        columns: columns.map(({ name, type }) => ({
          name,
          javaType: javaTypeOf(type),
          arrowType: typeText(type),
        })),
        size: this.server.visibleRows(variable).length,
        isReordered: kind !== 'append',
        isValidating: variable.validators.length > 0,
      };
    });
  }

  sizeOf(name: string) {
    return this.ask('sizeOf', () => {
      const variable = this.server.get(name);
      if (variable?.type === 'offsets') return variable.offsets.size;
      return variable?.type === 'table' ? this.server.visibleRows(variable).length : undefined;
    });
  }

  async createTable(header: TableHeader, variable = header.name) {
    for (const { name } of [header, ...header.columns]) requireLegalName(name);
    await this.serially('createTable', () => this.server.redefine(variable, { header }));
  }

  bind(variable: string, source: string) {
    return this.publish('bind', variable, () => {
      const value = this.server.get(source);
      if (!value) throw new Fenced(source);
      return value;
    });
  }

  async unbind(variables: readonly string[]) {
    const { server } = this;
    const existing = await this.ask('lookUp', () => variables.filter((name) => server.get(name)));
    await Promise.all(existing.map((name) => this.publish('unbind', name, () => ({ type: 'placeholder' }))));
    if (existing.length === 0 || !this.hasConsole) return;
    await this.serially('deleteVariables', () => {
      for (const name of existing) server.deleteVariable(name);
    });
  }

  watch(variables: readonly string[], onChange: () => void, signal: AbortSignal) {
    return new Promise<void>((resolve) => {
      if (signal.aborted) return resolve();
      let isOver = false;
      const end = () => {
        isOver = true;
        this.running.delete(end);
        signal.removeEventListener('abort', end);
        resolve();
      };
      this.running.add(end);
      signal.addEventListener('abort', end);
      const notify = () => this.network.notify(() => isOver || onChange());
      this.call<void>('watch', (answer, _, { watches }) => {
        const watch = {
          changed: (name: string) => (isOver ? watches.delete(watch) : variables.includes(name) && notify()),
          ended: () => this.network.notify(end),
        };
        watches.add(watch);
        if (this.server.hasConsole) notify();
        answer();
      }).catch(end);
    });
  }

  async createToken(id: string): Promise<SharedToken> {
    const { server, session } = this;
    await this.ask('createToken', () => {});
    const publish = (ticket: string) => {
      const tickets = server.sharedTickets();
      if (tickets.has(ticket)) return false;
      tickets.set(ticket, { id, session });
      return true;
    };
    return {
      publish: (ticket) => this.ask('publishTicket', () => publish(ticket), session),
      read: (ticket) => this.ask('readTicket', () => server.sharedTickets().get(ticket)?.id, session),
      release() {},
    };
  }

  async isSameTable(one: string, other: string) {
    const { server } = this;
    if (this.session && !this.hasConsole) return true;
    return this.serially(
      'isSameTable',
      () => server.get(one) !== undefined && server.get(one) === server.get(other),
    );
  }

  async sharesInputTable(one: string, other: string) {
    if (this.session && !this.hasConsole) return false;
    return this.serially('sharesInputTable', () => {
      const [first, second] = [this.server.get(one), this.server.get(other)];
      return first?.type === 'table' && second?.type === 'table' && first.validators === second.validators;
    });
  }

  async runSetup(table: string, script: string, signal: AbortSignal) {
    signal.throwIfAborted();
    if (this.session && !this.hasConsole) {
      throw new BridgeError('NO_CONSOLE', `table.setup of ${table} needs the server's console`, {
        retry: false,
      });
    }
    const running = this.call<void>('runSetup', (answer, fail, session) => {
      const { run, durationMs } = this.server.scriptOf(script);
      const runScript = () => {
        try {
          run(table);
          answer();
        } catch (error) {
          const message = `table.setup of ${table} failed: ${describeError(error)}`;
          fail(new BridgeError('SETUP_FAILED', message, { retry: false }));
        }
      };
      this.server.serially(session, runScript, durationMs);
    });
    await new Promise((resolve, reject) => {
      const abort = () => reject(signal.reason);
      signal.addEventListener('abort', abort);
      running.then(resolve, reject).finally(() => signal.removeEventListener('abort', abort));
    });
  }

  upload(rows: Rows) {
    const { headers, columns, length } = rows;
    const objects: PlainRow[] = [];
    for (let row = 0; row < length; row++) {
      const object: PlainRow = {};
      for (let index = 0; index < headers.length; index++)
        object[headers[index].name] = columns[index].get(row);
      objects.push(object);
    }
    return this.uploadObjects(headers, objects);
  }

  async add(variable: string, rows: Rows | Upload) {
    await this.write(variable, rows instanceof Rows ? await this.upload(rows) : rows, false);
  }

  async delete(variable: string, keys: Rows | Upload) {
    await this.write(variable, keys instanceof Rows ? await this.upload(keys) : keys, true);
  }

  async *read(variable: string, columns: readonly ColumnHeader[]) {
    const objects = await this.readObjects(variable, columns);
    if (objects.length > 0) yield rowsFromObjects(columns, objects);
  }

  async addObjects(variable: string, columns: readonly ColumnHeader[], rows: readonly PlainRow[], times = 1) {
    const upload = await this.uploadObjects(columns, project(rows, columns));
    for (let time = 0; time < times; time++) await this.write(variable, { ...upload } as Upload, false);
  }

  async deleteObjects(variable: string, columns: readonly ColumnHeader[], keys: readonly PlainRow[]) {
    await this.write(variable, await this.uploadObjects(columns, project(keys, columns)), true);
  }

  readObjects(variable: string, columns: readonly ColumnHeader[], filter?: RowFilter) {
    const passes = (row: PlainRow) => !filter || filter.values.includes(row[filter.column] as string);
    return this.ask('read', () =>
      project(this.server.visibleRows(this.tableIn(variable)).filter(passes), columns),
    );
  }

  trackOffsets(variable: string, table: string, prefix: string) {
    return this.publish('trackOffsets', variable, () => {
      const source = this.tableIn(table, prefix);
      const offsets = summarize(this.server.visibleRows(source), prefix);
      source.table.trackers.push({ prefix, offsets });
      return { type: 'offsets', offsets };
    });
  }

  trackedOffsets(name: string) {
    return this.ask('trackedOffsets', () => {
      const variable = this.server.get(name);
      if (variable?.type !== 'offsets') throw new Fenced(name);
      return new Map(variable.offsets);
    });
  }

  summarizeOffsets(table: string, prefix: string) {
    return this.ask('summarizeOffsets', () =>
      summarize(this.server.visibleRows(this.tableIn(table, prefix)), prefix),
    );
  }

  readOffsets(table: string, prefix: string, firstRow: number) {
    return this.ask('readOffsets', () => {
      const found = new Map<string, number[]>();
      const rows = this.server.visibleRows(this.tableIn(table, prefix)).slice(firstRow);
      forEachPosition(rows, prefix, (stream, offset) => {
        if (!found.has(stream)) found.set(stream, []);
        found.get(stream).push(offset);
      });
      return found;
    });
  }

  /** With a prefix, the table must have those position columns. */
  private tableIn(name: string, prefix?: string): TableVariable {
    const variable = this.server.get(name);
    if (variable?.type !== 'table') throw new Fenced(name);
    const has = (wanted: string) => variable.table.header.columns.some(({ name }) => name === wanted);
    if (prefix === undefined || positionNames(prefix).every(has)) return variable;
    throw callError('Aggregate', status.INVALID_ARGUMENT, 'Details Logged w/ID');
  }

  private uploadObjects(columns: readonly ColumnHeader[], rows: readonly PlainRow[]) {
    return this.call<Upload>('upload', (answer, _, session) =>
      answer(new SimulatedUpload(session, columns, rows)),
    );
  }

  private write(variable: string, given: Upload, isDelete: boolean) {
    const upload = given as SimulatedUpload;
    const { session, columns, rows, isReleased } = upload;
    upload.isReleased = true;
    const name = isDelete ? 'delete' : 'add';
    const onServer: Handler<void> = (answer, fail) => {
      if (isReleased) fail(callError(name, status.FAILED_PRECONDITION, 'the upload was released'));
      else this.server.write(session, { variable, columns, rows, isDelete }, answer, fail);
    };
    return this.call(name, onServer, session);
  }

  /** The value is worked out when the request arrives, and the variable is set in its turn. */
  private publish(name: string, variable: string, make: () => Variable) {
    return this.call<void>(name, (answer, _, session) => {
      const value = make();
      this.server.serially(session, () => answer(this.server.set(variable, value)));
    });
  }

  private serially<T>(name: string, run: () => T) {
    return this.call<T>(name, (answer, _, session) => this.server.serially(session, () => answer(run())));
  }

  private ask<T>(name: string, compute: () => T, session = this.session) {
    return this.call<T>(name, (answer) => answer(compute()), session);
  }

  private call<T>(name: string, onServer: Handler<T>, session = this.session): Promise<T> {
    if (!session || session !== this.session) return Promise.reject(disconnected());
    return this.send(name, (answer, fail) => {
      if (!session.isOpen) return fail(callError(name, status.UNAUTHENTICATED));
      const { unanswered } = session;
      const failOnce = (error: unknown) => unanswered.delete(failOnce) && fail(error);
      unanswered.add(failOnce);
      try {
        onServer((result) => unanswered.delete(failOnce) && answer(result), failOnce, session);
      } catch (error) {
        // Any other error is a fault of the simulation, which must not pass for an outage.
        if (!(error instanceof BridgeError)) throw error;
        failOnce(error);
      }
    });
  }

  private send<T>(
    name: string,
    onServer: (answer: (result: T) => void, fail: (error: unknown) => void) => void,
  ) {
    return new Promise<T>((resolve, reject) => {
      const { running } = this;
      running.add(reject);
      this.network
        .call<T>(name, (answer, fail) => {
          if (this.server.isRunning) onServer(answer, fail);
          else fail(callError(name, status.UNAVAILABLE, 'ECONNREFUSED'));
        })
        .then(
          (result) => running.delete(reject) && resolve(result),
          (error) => running.delete(reject) && reject(error),
        );
    });
  }

  private async closeSession() {
    const { unclosed } = this;
    await this.send<void>('closeSession', (answer) => answer(this.server.closeSession(unclosed)));
    if (this.unclosed === unclosed) this.unclosed = undefined;
  }

  private cancelCalls() {
    this.session = undefined;
    for (const reject of this.running) reject(disconnected());
    this.running.clear();
  }
}

/** Copies rows with just these columns, and with values as the real client gives them. */
function project(rows: readonly PlainRow[], columns: readonly ColumnHeader[]): PlainRow[] {
  return rows.map((row) => {
    const copy: PlainRow = {};
    for (const { name, type } of columns) {
      const value = row[name] ?? null;
      copy[name] = typeof value === 'number' && BIGINT_TYPES.has(type.name) ? BigInt(value) : value;
    }
    return copy;
  });
}
