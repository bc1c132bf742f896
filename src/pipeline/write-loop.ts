import { readsLog } from '../config/plan.ts';
import { withAnySignal } from '../core/cancellation.ts';
import { BridgeError, hasCode } from '../core/errors.ts';
import type { Upload } from '../deephaven/api.ts';
import { Refusal } from '../deephaven/errors.ts';
import type { DeadLetters } from '../state/dead-letters.ts';
import type { Changes } from '../table/batch.ts';
import { DeletedVersions } from '../table/keyed/deleted-versions.ts';
import type { KeyedState } from '../table/keyed/state.ts';
import type { Rows } from '../table/rows.ts';
import { Batcher } from './batcher.ts';
import { HEAVIEST_WRITE } from './budget/budget.ts';
import type { PipelineContext } from './context.ts';
import { KeyedWrites } from './keyed-writes.ts';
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
  private readonly keyed: KeyedWrites;

  constructor(
    private readonly context: PipelineContext,
    readonly buffer: SourceBuffer,
    readonly positions: PositionStore,
    private readonly deadLetters: Pick<DeadLetters, 'store'>,
    deletedVersions: DeletedVersions = new DeletedVersions(context.runtime.clock),
  ) {
    this.keyed = new KeyedWrites(deletedVersions, context.plan.log);
  }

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

  /** Resolves when the messages that are not settled must be mapped again. */
  private async writeFromSettled(destination: Destination): Promise<void> {
    const { buffer, positions } = this;
    const { target, variable, signal } = destination;
    const cursors = positions.cursors();
    const mapping = positions.mapping ? await positions.mapping(target) : target.mapping;
    const state =
      cursors.length > 0 ? await this.keyed.load(target, variable, positions.truncates?.(target)) : undefined;
    signal.throwIfAborted();
    this.keyed.begin(target, cursors);
    const needsOrigins = (): boolean => this.keyed.comparesTimes;
    const batcher = new Batcher(this.context, target.table.header, cursors, this.refusals, needsOrigins);
    const ended = new AbortController();
    const end = (): void => ended.abort(signal.reason);
    const prepareNext = async (): Promise<InFlightBatch> =>
      this.startUploads(await batcher.next(ended.signal), state, target);
    let current: InFlightBatch | undefined;
    let next = prepareNext();
    signal.addEventListener('abort', end);
    try {
      buffer.attach(positions, batcher, mapping);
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

  private startUploads(batch: PendingBatch, state: KeyedState | undefined, target: Target): InFlightBatch {
    const { table, capacity } = target;
    const upload = (rows: Rows): Promise<Upload> | undefined => {
      const uploading = rows.length > 0 ? table.client.upload(rows, table.anchor) : undefined;
      uploading?.catch(() => {});
      return uploading;
    };
    const changes = this.keyed.reduce(target, batch, state);
    const weight = capacity.weigh(changes.adds);
    const adds = weight <= HEAVIEST_WRITE ? upload(changes.adds) : undefined;
    return { batch, changes, weight, adds, deletes: upload(changes.deletes) };
  }

  /** False if all that is not settled has to be built again, as when nothing was written. */
  private async write(
    inFlight: InFlightBatch,
    state: KeyedState | undefined,
    to: Destination,
  ): Promise<boolean> {
    const { batch, changes } = inFlight;
    const { target, signal, pauseSignal } = to;
    const { table, capacity } = target;
    if (this.keyed.lacksState(target, batch.rows, state)) {
      this.keyed.require(batch.rows);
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
    const deletesFirst =
      deletes !== undefined && (await this.keyed.deletesFirst(target, batch.rows, changes));
    signal.throwIfAborted();
    this.positions.beginWrite?.();
    if (deletes && deletesFirst) await this.delete(deletes, inFlight, to);
    if (changes.adds.length > 0 && !(await this.add(adds ?? changes.adds, inFlight, to))) return false;
    if (deletes && !deletesFirst) await this.delete(deletes, inFlight, to);
    capacity.noteDeletes(changes.deletes);
    await this.positions.settle(batch, changes, pauseSignal);
    const goesOn = this.keyed.noteSettled(target, batch, state);
    this.refusals.noteSuccess(batch);
    // A batch that is too heavy has to be mapped twice, so those that come near it grow no further.
    if (inFlight.weight > 1 / HEAVIEST_WRITE) this.refusals.cap(batch, 1 / inFlight.weight);
    await this.buffer.acknowledge();
    this.count(inFlight);
    await this.positions.checkpoint(target);
    return goesOn;
  }

  private async delete(upload: Upload, { batch, changes }: InFlightBatch, to: Destination): Promise<void> {
    if (batch.rows.deletesScopes) await this.positions.beginScopeDelete?.(changes, to.pauseSignal);
    to.signal.throwIfAborted();
    await to.target.table.client.delete(to.variable, upload);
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
    if (!refusal) return true;
    this.keyed.noteRefusal();
    await this.refusals.noteRefusal(refusal, batch, changes, tryAdd);
    return false;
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

function releaseUploads(inFlight: InFlightBatch | undefined): void {
  for (const upload of [inFlight?.adds, inFlight?.deletes])
    upload?.then((unused) => unused.release()).catch(() => {});
}
