import { readsLog } from '../config/plan.ts';
import { withAnySignal } from '../core/cancellation.ts';
import { BridgeError, hasCode } from '../core/errors.ts';
import type { Upload } from '../deephaven/api.ts';
import { Refusal } from '../deephaven/errors.ts';
import type { DeadLetters } from '../state/dead-letters.ts';
import type { Changes } from '../table/batch.ts';
import { KeyedState } from '../table/keyed/state.ts';
import type { Rows } from '../table/rows.ts';
import { Batcher } from './batcher.ts';
import { HEAVIEST_WRITE } from './budget/budget.ts';
import type { PipelineContext } from './context.ts';
import type { PendingBatch } from './pending-batch.ts';
import type { PositionStore } from './position-store.ts';
import { Refusals } from './refusals.ts';
import type { SourceBuffer } from './source-buffer.ts';
import type { Target } from './target.ts';

/** A sealed batch, whose uploads are under way. */
interface InFlightBatch {
  readonly batch: PendingBatch;
  readonly changes: Changes;
  /** What the adds take on the server, as a multiple of what one write should. */
  readonly weight: number;
  /** Also undefined if the server may have no room for the upload, which then waits until the rows are admitted. */
  readonly adds: Promise<Upload> | undefined;
  readonly deletes: Promise<Upload> | undefined;
}

/** Where one run of writes goes. */
interface Destination {
  readonly target: Target;
  /** The alias to write through. */
  readonly variable: string;
  readonly signal: AbortSignal;
  /** Ends a wait for room on the disk or in the table. */
  readonly pauseSignal: AbortSignal;
}

const MISSING_VALUES =
  'a change left out an unchanged value that the table does not have, so it is null; set REPLICA IDENTITY FULL on the source table';

/** Writes one source buffer's messages to one table, a batch at a time and in order. */
export class WriteLoop {
  private readonly refusals: Refusals = new Refusals();
  /** A message has asked to keep a value, so the table's rows must be remembered. */
  private keepsValues: boolean = false;

  constructor(
    private readonly context: PipelineContext,
    readonly buffer: SourceBuffer,
    readonly positions: PositionStore,
    private readonly deadLetters: Pick<DeadLetters, 'store'>,
  ) {}

  /**
   * Takes the table over, and writes until the buffer is closed. Whatever it throws, all that is not settled is
   * dropped. Unless that is Fenced, a write may still land, so the client must connect again before the next run.
   */
  async run(target: Target, outer: AbortSignal): Promise<void> {
    const { buffer, positions } = this;
    try {
      await withAnySignal([outer, buffer.closed], async (signal) => {
        await buffer.needsTable(signal);
        const variable = await positions.takeOver(target, signal);
        await buffer.announce(signal);
        // A queue may drop a message that it has delivered too often, so its source must not reconnect during a pause.
        const pauseSignal = readsLog(this.context.plan) ? signal : outer;
        for (;;) await this.writeFromSettled({ target, variable, signal, pauseSignal });
      });
    } catch (error) {
      if (!buffer.closed.aborted || error !== buffer.closed.reason) throw error;
    }
  }

  /** Resolves when a batch has changed nothing, and its messages must be mapped again. */
  private async writeFromSettled(destination: Destination): Promise<void> {
    const { buffer, positions } = this;
    const { target, signal } = destination;
    const cursors = positions.cursors();
    const state = cursors.length > 0 ? await this.loadKeyedState(destination) : undefined;
    signal.throwIfAborted();
    const batcher = new Batcher(this.context, target.table.header, cursors, this.refusals);
    const ended = new AbortController();
    const end = (): void => ended.abort(signal.reason);
    const prepareNext = async (): Promise<InFlightBatch> =>
      this.startUploads(await batcher.next(ended.signal), state, target);
    let current: InFlightBatch | undefined;
    let next = prepareNext();
    signal.addEventListener('abort', end);
    try {
      buffer.attach(positions, batcher, target.mapping);
      for (;;) {
        current = await next;
        // The next batch is uploaded while this one is added. If that fails, it shows when its turn comes.
        next = prepareNext();
        next.catch(() => {});
        if (!(await this.write(current, state, destination))) return;
        batcher.recycle();
        buffer.resume();
      }
    } finally {
      signal.removeEventListener('abort', end);
      end();
      batcher.stop();
      buffer.detach(positions);
      releaseUploads(current);
      next.then(releaseUploads, () => {});
    }
  }

  /** Reads back what merging and versions need to know, if anything does. */
  private async loadKeyedState({ target, variable }: Destination): Promise<KeyedState | undefined> {
    const { update, version } = target.mapping.table;
    const keepsValues = this.keepsValues || update === 'merge';
    if (!keepsValues && version === undefined) return undefined;
    const { client, header, checkpoints } = target.table;
    const state = new KeyedState(header, { version, keepsValues });
    // A read just after a write's answer can still lack its rows.
    await checkpoints.nextCycle();
    for await (const rows of client.read(variable, state.columns)) state.load(rows);
    return state;
  }

  private startUploads(
    batch: PendingBatch,
    state: KeyedState | undefined,
    { table, capacity }: Target,
  ): InFlightBatch {
    const upload = (rows: Rows): Promise<Upload> | undefined => {
      const uploading = rows.length > 0 ? table.client.upload(rows, table.anchor) : undefined;
      uploading?.catch(() => {});
      return uploading;
    };
    const changes = batch.rows.reduce(lacksValues(batch, state) ? undefined : state);
    const weight = capacity.weigh(changes.adds);
    const adds = weight <= HEAVIEST_WRITE ? upload(changes.adds) : undefined;
    return { batch, changes, weight, adds, deletes: upload(changes.deletes) };
  }

  /** False if nothing was written, and the batch has to be built again. */
  private async write(
    inFlight: InFlightBatch,
    state: KeyedState | undefined,
    to: Destination,
  ): Promise<boolean> {
    const { batch, changes } = inFlight;
    const { target, variable, signal, pauseSignal } = to;
    const { table, capacity } = target;
    if (lacksValues(batch, state)) {
      this.keepsValues = true;
      return false;
    }
    const admitted = await capacity.admit(
      changes.adds,
      batch.mapped > 1 ? 1 : changes.adds.length,
      pauseSignal,
    );
    if (admitted < changes.adds.length) {
      this.refusals.shrink(batch, admitted / changes.adds.length);
      return false;
    }
    // A table resumes after its own rows, so no later row may land before these are on disk.
    if (batch.letters.length > 0) {
      const letters = batch.letters.map((letter) => ({ ...letter, tableEpoch: table.epoch }));
      await this.context.status.retryWhilePaused(
        'storage',
        () => this.deadLetters.store(letters),
        pauseSignal,
      );
    }
    const [adds, deletes] = await Promise.all([inFlight.adds, inFlight.deletes]);
    signal.throwIfAborted();
    this.positions.beginWrite?.();
    if (changes.adds.length > 0 && !(await this.add(adds ?? changes.adds, inFlight, to))) return false;
    if (deletes) await table.client.delete(variable, deletes);
    capacity.noteDeletes(changes.deletes);
    await this.positions.settle(batch, changes, pauseSignal);
    this.refusals.noteSuccess(batch);
    // A batch that is too heavy has to be mapped twice, so those that come near it grow no further.
    if (inFlight.weight > 1 / HEAVIEST_WRITE) this.refusals.cap(batch, 1 / inFlight.weight);
    await this.buffer.acknowledge();
    this.count(inFlight);
    await this.positions.checkpoint(target);
    return true;
  }

  /** False if the table refused the rows. */
  private async add(
    adds: Rows | Upload,
    { batch, changes }: InFlightBatch,
    to: Destination,
  ): Promise<boolean> {
    const tryAdd = (rows: Rows | Upload): Promise<Refusal | undefined> =>
      to.target.table.client.add(to.variable, rows).then(
        () => undefined,
        (error: unknown) => (error instanceof Refusal ? error : Promise.reject(error)),
      );
    const refusal = await tryAdd(adds).catch((cause: unknown) => {
      if (!hasCode(cause, 'WRITE_CANCELLED') || !this.refusals.noteCancellation(batch, changes)) throw cause;
      const message = 'Deephaven broke off a write, which will be tried in smaller parts';
      throw new BridgeError('BATCH_SPLIT', message, { retry: true, cause });
    });
    if (refusal) await this.refusals.noteRefusal(refusal, batch, changes, tryAdd);
    return refusal === undefined;
  }

  private count({ batch, changes }: InFlightBatch): void {
    const { status, runtime, plan } = this.context;
    const { counts } = status;
    counts.messages += batch.messages;
    counts.rows += changes.adds.length;
    counts.deletes += changes.deletes.length;
    counts.deadLetters += batch.letters.length;
    counts.skipped += batch.messages - batch.mapped - batch.letters.length;
    counts.missingValues += changes.missingValues;
    if (changes.missingValues > 0) plan.log.warn(MISSING_VALUES, { count: changes.missingValues });
    status.noteProgress();
    runtime.observer.acknowledged(plan.name, (runtime.clock.now() - batch.began) / 1000);
    if (batch.letters.length === 0) return;
    const pipeline = plan.name;
    runtime.observer.rejected(
      batch.letters.map(({ position, column, reason, time }) => ({
        pipeline,
        position,
        column,
        reason,
        time,
      })),
    );
  }
}

function lacksValues(batch: PendingBatch, state: KeyedState | undefined): boolean {
  return batch.rows.keepsValues && !state?.keepsValues;
}

function releaseUploads(inFlight: InFlightBatch | undefined): void {
  for (const upload of [inFlight?.adds, inFlight?.deletes])
    upload?.then((unused) => unused.release()).catch(() => {});
}
