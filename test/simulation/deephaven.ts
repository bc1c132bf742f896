/**
 * An in-memory Deephaven, which test/contract/deephaven.ts holds to the behaviour of the real one.
 *
 * A write waits for a thread, resolves its variable, and joins the queue of the next update cycle. The cycle
 * answers it when it begins, and reads show it when the cycle ends. A blink table answers at once, asks for no
 * cycle, and may miss one. Scripts and publishing share one serial queue, and no cycle begins during a script.
 */
import { Metadata, status } from '@grpc/grpc-js';
import { CHECKPOINTS } from '../../src/coordination/records.ts';
import type { Clock } from '../../src/core/clock.ts';
import type { DeephavenClient, Heap, OffsetSummary } from '../../src/deephaven/api.ts';
import { CallError, Fenced, Refusal, type RefusedRow } from '../../src/deephaven/errors.ts';
import { writeError } from '../../src/deephaven/write.ts';
import { javaTypeOf } from '../../src/table/arrow/index.ts';
import type { ColumnHeader, TableHeader } from '../../src/table/header.ts';
import type { PlainRow } from '../../src/table/rows.ts';
import { SimulatedClient } from './deephaven-client.ts';
import { SimulatedTable, type TableChange } from './deephaven-table.ts';

/** How requests reach the server and answers come back. */
export interface DeephavenNetwork {
  call<T>(
    name: string,
    onServer: (answer: (result: T) => void, fail: (error: unknown) => void) => void,
  ): Promise<T>;
  notify(callback: () => void): void;
}

/** Loses and delays nothing. */
export const directNetwork: DeephavenNetwork = {
  call: (_, onServer) => new Promise((resolve, reject) => queueMicrotask(() => onServer(resolve, reject))),
  notify: (callback) => queueMicrotask(callback),
};

export interface SimulatedDeephavenOptions {
  /** True by default. */
  readonly console?: boolean;
  /** From 0, the default, to 1: the chance that a cycle or a wait in a queue takes between 10 ms and 1 s. */
  readonly slowness?: number;
  readonly heapBytes?: number;
  /**
   * Resolves a write's variable before its wait for a thread, as the real server does. A write that waits longer
   * than another client's `unbind` and barrier then lands after them.
   */
  readonly resolvesOnArrival?: boolean;
  /** Called when the server answers a write with OK, whether or not the answer arrives. */
  readonly onWrite?: (table: SimulatedTable, change: TableChange, variable: string) => void;
}

/** Gives the reason if it refuses the row. */
export type Validator = (row: PlainRow) => string | undefined;

export interface TableVariable {
  readonly type: 'table';
  readonly table: SimulatedTable;
  /** The outermost comes first. Views of one input table share this array. */
  readonly validators: readonly Validator[];
  readonly filter?: (row: PlainRow) => boolean;
}

export type Variable =
  | TableVariable
  | { readonly type: 'offsets'; readonly offsets: Map<string, OffsetSummary> }
  /** What `unbind` leaves until a script deletes it, a script's None, and any other value. */
  | { readonly type: 'placeholder' | 'null' | 'other' };

export interface ServerSession {
  isOpen: boolean;
  /** The `fail` of each call that has no answer yet. */
  readonly unanswered: Set<(error: unknown) => void>;
  readonly watches: Set<{ changed(variable: string): void; ended(): void }>;
}

export interface WriteRequest extends TableChange {
  readonly variable: string;
  readonly columns: readonly ColumnHeader[];
}

const IDLE_CYCLE_MS = 1000;
const MAX_LISTED_REFUSALS = 100;
/** The chance, at each use of a shared ticket, that the server has just collected garbage. */
const COLLECTION_CHANCE = 0.01;
/** The same, at each look at a heap that is over half full. */
const TIGHT_COLLECTION_CHANCE = 0.2;

export function callError(method: string, code: status, details = ''): CallError {
  return new CallError(method, 'grpc://simulated', { code, details, metadata: new Metadata() });
}

/** All that a restart forgets. */
class Memory {
  readonly variables = new Map<string, Variable>();
  readonly sessions = new Set<ServerSession>();
  readonly tickets = new Map<string, { id: string; session: ServerSession }>();
  readonly serialQueue: { session?: ServerSession; scriptMs: number; run(): void }[] = [];
  isInScript = false;
  /** Keyed and append writes that wait for a cycle. */
  queued: { table: SimulatedTable; request: WriteRequest; answer(): void }[] = [];
  /** An entry for each blink write that waits for a cycle. */
  buffered: SimulatedTable[] = [];
  /** When the next cycle begins, if one is scheduled. */
  nextCycle: { at: number } | undefined;
  isInCycle = false;
  blinkWasLate = false;
  cycles = 0;
  lastCycleEnd = 0;
  /** The most that tables and others have held since the last collection. What they hold no more is garbage. */
  peakBytes = 0;
  otherBytes = 0;
}

export class SimulatedDeephaven {
  hasConsole: boolean;
  slowness: number;
  heapBytes: number;
  isRunning = true;
  private memory = new Memory();
  private readonly scripts = new Map<string, { run(table: string): void; durationMs: number }>();

  constructor(
    private readonly clock: Clock,
    private readonly options: SimulatedDeephavenOptions = {},
  ) {
    this.hasConsole = options.console ?? true;
    this.slowness = options.slowness ?? 0;
    this.heapBytes = options.heapBytes ?? 2 ** 31;
  }

  client(network: DeephavenNetwork = directNetwork): DeephavenClient {
    return new SimulatedClient(this, network);
  }

  // What an operator or a script can do. Each takes effect at once.

  stop(): void {
    for (const session of this.memory.sessions) this.closeSession(session, status.UNAVAILABLE);
    this.memory = new Memory();
    this.isRunning = false;
  }

  start(): void {
    this.isRunning = true;
  }

  /** As when tokens expire. */
  endSessions(): void {
    for (const session of this.memory.sessions) this.closeSession(session);
  }

  /** Binds the name to a new, empty table, by default like the one that it has. `watch` misses a quiet change. */
  redefine(name: string, { header = this.table(name)?.header, quietly = false } = {}): void {
    if (header) this.set(name, { type: 'table', table: new SimulatedTable(header), validators: [] }, quietly);
  }

  deleteVariable(name: string, { quietly = false } = {}): void {
    this.set(name, undefined, quietly);
  }

  /** Binds the name to None, or to some other value that is no table. */
  assign(name: string, type: 'null' | 'other'): void {
    this.set(name, { type });
  }

  /** Binds the name to a validating wrapper. Other variables of the table still bypass it. */
  setValidator(name: string, validator: Validator): void {
    const old = this.get(name);
    if (old?.type === 'table') this.set(name, { ...old, validators: [validator, ...old.validators] });
  }

  /** Binds the name to a view that shows only some rows. */
  setFilter(name: string, filter: (row: PlainRow) => boolean): void {
    const old = this.get(name);
    if (old?.type === 'table') this.set(name, { ...old, filter });
  }

  /** Says what a `setup` with this text does, also after restarts. It fails if `run` throws. Others do nothing. */
  defineScript(text: string, run: (table: string) => void, durationMs = 0): void {
    this.scripts.set(text, { run, durationMs });
  }

  /** A user's slow script, which holds up cycles, publishing and other scripts. */
  runLongScript(durationMs: number): void {
    if (this.isRunning) this.serially(undefined, () => {}, durationMs);
  }

  /** What users' own tables and objects hold. */
  setOtherBytes(bytes: number): void {
    this.memory.peakBytes = Math.max(this.memory.peakBytes, this.liveBytes());
    this.memory.otherBytes = bytes;
  }

  /** Also frees the shared tickets of closed sessions. It happens by chance too. */
  collectGarbage(): void {
    this.memory.peakBytes = 0;
    const { tickets } = this.memory;
    for (const [name, { session }] of tickets) if (!session.isOpen) tickets.delete(name);
  }

  // What a test can see.

  /** The same object for as long as the variable means the same input table. */
  table(name: string): SimulatedTable | undefined {
    const variable = this.get(name);
    return variable?.type === 'table' ? variable.table : undefined;
  }

  /** With the acknowledged writes that reads do not show yet. For a blink table, every row that it has had. */
  rows(name: string): PlainRow[] | undefined {
    return this.table(name)?.rows();
  }

  /** What a collection would leave. The checkpoints are left out, so that a heap can be tiny. */
  liveBytes(): number {
    const tables = new Set(this.variableNames().map((name) => this.table(name)));
    let bytes = this.memory.otherBytes;
    for (const table of tables) if (table && table.header.name !== CHECKPOINTS.name) bytes += table.heapBytes;
    return bytes;
  }

  variableNames(): string[] {
    return [...this.memory.variables.keys()];
  }

  // What the client's requests run.

  heap(): Heap {
    const { memory } = this;
    // Even requests allocate, and the less is free, the sooner that leads to a collection.
    const isTight = memory.peakBytes > this.heapBytes / 2;
    if (isTight && this.clock.random() < TIGHT_COLLECTION_CHANCE) this.collectGarbage();
    memory.peakBytes = Math.max(memory.peakBytes, this.liveBytes());
    if (isTight) memory.peakBytes = Math.min(this.heapBytes, memory.peakBytes + this.heapBytes / 200);
    return { maxBytes: this.heapBytes, usedBytes: memory.peakBytes };
  }

  openSession(): ServerSession {
    const session: ServerSession = { isOpen: true, unanswered: new Set(), watches: new Set() };
    this.memory.sessions.add(session);
    return session;
  }

  closeSession(session: ServerSession, code = status.CANCELLED): void {
    session.isOpen = false;
    this.memory.sessions.delete(session);
    for (const fail of session.unanswered) fail(callError('a call', code, 'the session ended'));
    for (const watch of session.watches) watch.ended();
    session.watches.clear();
  }

  get(name: string): Variable | undefined {
    return this.memory.variables.get(name);
  }

  set(name: string, value: Variable | undefined, quietly = false): void {
    const { variables, sessions } = this.memory;
    if (!this.isRunning || variables.get(name) === value) return;
    if (value) variables.set(name, value);
    else variables.delete(name);
    if (quietly || !this.hasConsole) return;
    for (const { watches } of sessions) for (const watch of watches) watch.changed(name);
  }

  visibleRows({ table, filter }: TableVariable): readonly PlainRow[] {
    const { cycles, lastCycleEnd } = this.memory;
    // Cycles with nothing to do are not simulated, but they do empty a blink table.
    const rows = table.visibleRows(
      this.clock.monotonic() - lastCycleEnd < IDLE_CYCLE_MS ? cycles : cycles + 1,
    );
    return filter ? rows.filter(filter) : rows;
  }

  sharedTickets(): Memory['tickets'] {
    if (this.clock.random() < COLLECTION_CHANCE) this.collectGarbage();
    return this.memory.tickets;
  }

  scriptOf(text: string) {
    return this.scripts.get(text) ?? { run() {}, durationMs: 0 };
  }

  /** Runs work in the queue of scripts and publishing, unless its session has ended before its turn. */
  serially(session: ServerSession | undefined, run: () => void, scriptMs = 0): void {
    if (this.memory.serialQueue.push({ session, scriptMs, run }) === 1) this.takeSerialTurn();
  }

  write(
    session: ServerSession,
    request: WriteRequest,
    answer: () => void,
    fail: (error: unknown) => void,
  ): void {
    const onArrival = this.get(request.variable);
    this.after(this.delay(), () => {
      if (!session.isOpen) return;
      const variable = this.options.resolvesOnArrival ? onArrival : this.get(request.variable);
      if (variable?.type !== 'table') return fail(new Fenced(request.variable));
      const error = misfit(variable.table.header, request) ?? this.refusal(variable, request);
      if (error) return fail(error);
      if (request.rows.length === 0) return answer();
      const { table } = variable;
      if (table.header.kind === 'blink') {
        this.memory.buffered.push(table);
        this.acknowledge(table, request, answer);
      } else {
        this.memory.queued.push({ table, request, answer });
      }
      this.scheduleCycle();
    });
  }

  private refusal({ validators }: TableVariable, { rows, isDelete, variable }: WriteRequest): unknown {
    for (const validate of isDelete ? [] : validators) {
      const refused: RefusedRow[] = [];
      for (const [row, values] of rows.entries()) {
        const reason = validate(values);
        if (reason !== undefined) refused.push({ row, reason });
      }
      if (refused.length === 0) continue;
      if (refused.length <= MAX_LISTED_REFUSALS) return new Refusal(refused[0].reason, refused);
      const code = this.clock.random() < 0.5 ? status.CANCELLED : status.RESOURCE_EXHAUSTED;
      return writeError(
        callError('AddTableToInputTable', code, 'the trailer is too large'),
        variable,
        rows.length,
      );
    }
    return undefined;
  }

  private acknowledge(table: SimulatedTable, request: WriteRequest, answer: () => void): void {
    table.acknowledged.push(request);
    this.options.onWrite?.(table, request, request.variable);
    answer();
  }

  private takeSerialTurn(): void {
    const { memory } = this;
    const { session, scriptMs, run } = memory.serialQueue[0];
    this.after(this.delay(), () => {
      const isDropped = session?.isOpen === false;
      memory.isInScript = !isDropped && scriptMs > 0;
      this.after(isDropped ? 0 : scriptMs, () => {
        if (!isDropped) run();
        memory.isInScript = false;
        memory.serialQueue.shift();
        if (memory.serialQueue.length > 0) this.takeSerialTurn();
        this.scheduleCycle();
      });
    });
  }

  private scheduleCycle(): void {
    const { memory, clock } = this;
    if (memory.isInCycle || memory.isInScript || memory.queued.length + memory.buffered.length === 0) return;
    const waitMs = (1 - clock.random()) * (memory.queued.length > 0 ? 1 : IDLE_CYCLE_MS);
    const next = { at: clock.monotonic() + waitMs };
    if (memory.nextCycle && (memory.queued.length === 0 || memory.nextCycle.at <= next.at)) return;
    memory.nextCycle = next;
    this.after(waitMs, () => {
      if (memory.nextCycle !== next) return;
      memory.nextCycle = undefined;
      if (!memory.isInScript) this.runCycle();
    });
  }

  private runCycle(): void {
    const { memory } = this;
    const { queued, buffered } = memory;
    // A cycle takes each table's writes at a moment of its own, so a blink write can miss the cycle of a later one.
    const late = memory.buffered.length > 0 && !memory.blinkWasLate && this.clock.random() < 0.5;
    memory.blinkWasLate = late;
    memory.queued = [];
    if (!late) memory.buffered = [];
    memory.isInCycle = true;
    for (const { table, request, answer } of queued) this.acknowledge(table, request, answer);
    this.after(this.delay() + 2 * (1 - this.clock.random()), () => {
      memory.cycles++;
      for (const { table } of queued) table.commit(memory.cycles);
      if (!late) for (const table of buffered) table.commit(memory.cycles);
      memory.isInCycle = false;
      memory.lastCycleEnd = this.clock.monotonic();
      this.scheduleCycle();
    });
  }

  private delay(): number {
    return this.slowness > 0 && this.clock.random() < this.slowness ? 10 ** (1 + 2 * this.clock.random()) : 0;
  }

  /** With no delay it runs at once. A restart cancels it. */
  private after(delayMs: number, run: () => void): void {
    const { memory } = this;
    if (delayMs === 0) run();
    else this.clock.schedule(delayMs, () => memory === this.memory && run());
  }
}

/** Columns must match by name and Java type, in any order. */
function misfit(header: TableHeader, { variable, columns, isDelete }: WriteRequest): unknown {
  if (isDelete && header.kind === 'append') return new Fenced(variable);
  const wanted = isDelete ? header.columns.filter(({ name }) => header.keys.includes(name)) : header.columns;
  const fits = (column: ColumnHeader) =>
    wanted.some(({ name, type }) => name === column.name && javaTypeOf(type) === javaTypeOf(column.type));
  if (columns === wanted || (columns.length === wanted.length && columns.every(fits))) return undefined;
  return isDelete
    ? callError('DeleteTableFromInputTable', status.INVALID_ARGUMENT, 'Details Logged w/ID')
    : new Fenced(variable);
}
