// What the runtime asks of Deephaven. The gRPC client and the simulated server pass the same contract tests.
import type { ColumnHeader, TableHeader } from '../table/header.ts';
import type { PlainRow, Rows } from '../table/rows.ts';
import type { TableInfo } from './table-info.ts';

/** Rows that wait on the server for their Add or Delete, which releases them. */
export interface Upload {
  /** Idempotent, and never rejects. */
  release(): Promise<void>;
}

export interface Heap {
  /** The most that it can grow to. */
  readonly maxBytes: number;
  /** With the garbage that has not been collected yet. */
  readonly usedBytes: number;
}

/** The rows in which a string column has one of these values. */
export interface RowFilter {
  readonly column: string;
  readonly values: readonly string[];
}

/** The offsets in one partition's rows. */
export interface OffsetSummary {
  readonly highest: number;
  /** That of the newest row. It is lower once a log has been cut or replaced. */
  readonly last: number;
}

/**
 * An id that can be published under shared tickets, which are names that all sessions see. A ticket stays taken
 * while the token's session lasts, and for an unknown time after. The calls fail once that session has ended.
 */
export interface SharedToken {
  /** False if the ticket is taken. */
  publish(ticket: string): Promise<boolean>;
  /** The id of the token under a ticket, whoever published it. */
  read(ticket: string): Promise<string | undefined>;
  /** Says that no more calls follow. The tickets stay taken. */
  release(): void;
}

/**
 * No call retries by itself: after any failure, call `connect`.
 * A call that reads or writes a table through a variable that no longer holds one throws Fenced.
 */
export interface DeephavenClient {
  /** Closes every session that this client had, so that no late write can start, and logs in afresh. */
  connect(): Promise<void>;
  /** Also cancels the calls under way. Never rejects. */
  close(): Promise<void>;
  heap(): Promise<Heap>;
  /** Has the server collect all its garbage, which stops it meanwhile. False without a console. */
  collectGarbage(signal: AbortSignal): Promise<boolean>;
  /** Whether uploads can send a repeated string once, so that the server stores it once. */
  acceptsDictionaries(): Promise<boolean>;

  /** Undefined if the name is free for a new table. A variable that holds something else is a fatal error. */
  describe(variable: string): Promise<TableInfo | undefined>;
  /** Undefined unless the variable holds a ticking table. */
  sizeOf(variable: string): Promise<number | undefined>;
  /** Creates an input table. The variable, by default the table's name, appears only once it is complete. */
  createTable(header: TableHeader, variable?: string): Promise<void>;
  /** Makes `variable` mean what `source` means now. */
  bind(variable: string, source: string): Promise<void>;
  /** Frees these variables, if they exist. A write through one that starts later throws Fenced. */
  unbind(variables: readonly string[]): Promise<void>;
  /**
   * Calls back at once, and whenever a script or a client changes one of the variables, until the signal or
   * the session ends. It misses what background threads do, and without a console it never calls. Never rejects.
   */
  watch(variables: readonly string[], onChange: () => void, signal: AbortSignal): Promise<void>;

  /** The id is made of letters and digits. No script holds up this call or the token's. */
  createToken(id: string): Promise<SharedToken>;

  /** Exact, but it runs a script, which stops the update graph for a moment. True without a console. */
  isSameTable(one: string, other: string): Promise<boolean>;
  /** Whether both are ticking views of one input table. False without a console. */
  sharesInputTable(one: string, other: string): Promise<boolean>;
  /** Runs a table's `setup`. A script that fails, or a server with no console, is a fatal error. */
  runSetup(table: string, script: string, signal: AbortSignal): Promise<void>;

  /** `table` is any variable that holds the table that the rows are for. They must stay as they are until this settles. */
  upload(rows: Rows, table: string): Promise<Upload>;
  /** Throws Refusal or Fenced if nothing was applied. After any other error the write may still land. */
  add(variable: string, rows: Rows | Upload): Promise<void>;
  /** Takes the key columns only. Throws as `add` does. */
  delete(variable: string, keys: Rows | Upload): Promise<void>;
  /** One snapshot. */
  read(variable: string, columns: readonly ColumnHeader[]): AsyncIterable<Rows>;

  /**
   * The same three for small tables, with values as in `rowsToObjects`. A missing variable throws Fenced.
   * With `times`, one upload is added that often, each time after the answer to the last.
   */
  addObjects(
    variable: string,
    columns: readonly ColumnHeader[],
    rows: readonly PlainRow[],
    times?: number,
  ): Promise<void>;
  deleteObjects(variable: string, columns: readonly ColumnHeader[], keys: readonly PlainRow[]): Promise<void>;
  readObjects(variable: string, columns: readonly ColumnHeader[], filter?: RowFilter): Promise<PlainRow[]>;

  /** Publishes a running summary of a blink table's position columns, which covers the rows from now on. */
  trackOffsets(variable: string, table: string, prefix: string): Promise<void>;
  /** What a variable of `trackOffsets` has seen, by `topic/partition`. Rows with no position are left out. */
  trackedOffsets(variable: string, prefix: string): Promise<Map<string, OffsetSummary>>;
  /** The same for all rows of an append table. */
  summarizeOffsets(table: string, prefix: string): Promise<Map<string, OffsetSummary>>;
  /** The offset of each row of an append table from `firstRow` on, in table order, by `topic/partition`. */
  readOffsets(table: string, prefix: string, firstRow: number): Promise<Map<string, number[]>>;
}
