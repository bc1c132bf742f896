import { type Plan, readsLog } from '../config/plan.ts';
import { formatMember, type GroupMember } from '../coordination/membership.ts';
import { raceAndCancel, withAnySignal } from '../core/cancellation.ts';
import { randomId } from '../core/clock.ts';
import { BridgeError } from '../core/errors.ts';
import { retry } from '../core/retry.ts';
import type { AssignmentSpec, Intake, QueueSpec } from '../core/source.ts';
import type { PipelineStatus } from '../core/status.ts';
import { KeyedRecovery } from '../recovery/keyed-recovery.ts';
import { LogRecovery } from '../recovery/log-recovery.ts';
import type { QueueRecovery } from '../recovery/queue-recovery.ts';
import { SharedRecovery } from '../recovery/shared-recovery.ts';
import type { DeadLetters } from '../state/dead-letters.ts';
import { createContext, openDeadLetters, type PipelineContext, type Runtime } from './context.ts';
import { LogBuffer } from './log-buffer.ts';
import { LogPositions } from './log-positions.ts';
import type { MemoryPool } from './memory-pool.ts';
import { QueueBuffer } from './queue-buffer.ts';
import { QueuePosition } from './queue-position.ts';
import { Snapshots, takesSnapshots } from './snapshots.ts';
import type { SourceBuffer } from './source-buffer.ts';
import { TableWriter } from './table-writer.ts';

/** A server is taken to run this long after it was last seen: longer than a tick, and shorter than a restart. */
const SEEN_FOR_MS = 1500;

/** One table, with the kind of recovery that its source needs. */
interface Table {
  readonly writer: TableWriter;
  readonly logs?: LogRecovery;
  readonly snapshots?: Snapshots;
  readonly queue?: QueueRecovery;
}

/** One source and its tables. Each reconnects by itself, and the buffer between them outlasts the tables' faults. */
export class Pipeline {
  private readonly context: PipelineContext;
  private readonly startedAt: number;
  private tables: readonly Table[] = [];
  private buffer: SourceBuffer | undefined = undefined;
  /** Nothing will be written any more, so a source must not wait for a drain. */
  private connection: AbortController | undefined = undefined;
  private isHalted: boolean = false;

  constructor(plan: Plan, runtime: Runtime, pool?: MemoryPool) {
    this.context = createContext(plan, runtime, pool);
    this.startedAt = runtime.clock.now();
  }

  status(): PipelineStatus {
    const { plan, status } = this.context;
    return status.snapshot(
      plan.name,
      plan.mapping.table.name,
      this.buffer?.backlog() ?? { lag: 0, waiting: 0 },
    );
  }

  /** Runs until `stop` is aborted and the source has drained. A failure shows in the status. */
  async run(stop: AbortSignal): Promise<void> {
    const { plan, runtime, status } = this.context;
    let deadLetters: DeadLetters | undefined;
    try {
      deadLetters = await status.retryWhilePaused('storage', () => openDeadLetters(runtime, plan), stop);
      this.tables = [this.createTable(deadLetters)];
      await raceAndCancel([
        (signal) =>
          withAnySignal([stop, signal], (either) => this.runSource(either)).finally(async () => {
            // The writers' sessions end with this task.
            if (!signal.aborted && stop.aborted)
              for (const { snapshots } of this.tables) await snapshots?.finish();
          }),
        ...this.tables.map(
          ({ writer }) =>
            (signal: AbortSignal) =>
              writer.run(signal).finally(() => this.halt()),
        ),
      ]);
    } catch (error) {
      if (error !== stop.reason) status.fail(error);
    } finally {
      await deadLetters?.close().catch(() => {});
    }
  }

  private createTable(deadLetters: DeadLetters): Table {
    const { context } = this;
    const { plan, runtime: host, status } = context;
    const options = {
      host,
      status,
      log: plan.log,
      directory: plan.journalDirectory,
      restoreMs: plan.table.restoreMs,
    };
    const disconnect = (reason: unknown): void => {
      void this.buffer?.close('lost');
      this.connection?.abort(reason);
    };
    if (readsLog(plan))
      return {
        writer: new TableWriter(context, deadLetters, undefined, disconnect),
        logs: new LogRecovery(options, deadLetters),
        snapshots: takesSnapshots(plan) ? new Snapshots(plan, host) : undefined,
      };
    const queue =
      plan.mapping.table.kind === 'keyed' ? new KeyedRecovery(options) : new SharedRecovery(options);
    return { writer: new TableWriter(context, deadLetters, queue, disconnect), queue };
  }

  private halt(): Promise<void> | undefined {
    this.isHalted = true;
    return this.buffer?.close('lost');
  }

  private runSource(signal: AbortSignal): Promise<never> {
    const { status, runtime } = this.context;
    const onFailure = (error: unknown): void => status.pause('source', error);
    return retry(() => this.connectSource(signal), { onFailure, signal, clock: runtime.clock });
  }

  private async connectSource(signal: AbortSignal): Promise<never> {
    const { plan, status } = this.context;
    // Deliveries that wait out a long outage time out, and use up the broker's limit on attempts.
    for (const { writer } of this.tables) await writer.ready(signal);
    const connection = new AbortController();
    this.connection = connection;
    for (const { queue } of this.tables) await queue?.prepareConnection();
    connection.signal.throwIfAborted();
    try {
      await withAnySignal([signal, connection.signal], (either) =>
        plan.source.run(this.intake(connection), either),
      );
    } catch (error) {
      connection.signal.throwIfAborted();
      // A standby that has taken the journal takes the broker's session too, which the source would call a mistake.
      for (const { queue } of this.tables) await queue?.checkLock();
      throw error;
    } finally {
      await this.buffer?.close('lost');
      status.resume('outage');
    }
    connection.signal.throwIfAborted();
    signal.throwIfAborted();
    throw new BridgeError('SOURCE_ENDED', 'the connection to the broker ended', { retry: true });
  }

  private intake(connection: AbortController): Intake {
    const { status } = this.context;
    return {
      open: (spec) => this.adopt(this.openQueue(spec, connection)),
      assign: (spec) => this.adopt(this.assignLogs(spec, connection)),
      room: async () => this.buffer?.room(),
      memberMetadata: () => formatMember(this.member()),
      reportOutage: status.pauser('outage'),
      reportLoss: (reason) => {
        for (const { queue } of this.tables)
          queue ? queue.reportLoss(reason) : status.setLoss('source', reason);
      },
      reportSubscription: async (report) => {
        for (const { queue } of this.tables) await queue?.reportSubscription(report);
      },
    };
  }

  private openQueue(spec: QueueSpec, connection: AbortController): QueueBuffer {
    // Positions begin again on each connection, and dead letters need them unique.
    const name = `${spec.name}#${randomId(this.context.runtime.clock).slice(0, 8)}`;
    const consumer = { name, confirm: async (): Promise<void> => spec.confirm?.() };
    const stores = this.tables.map(({ queue }) => new QueuePosition(consumer, queue ?? wrongKindOfSource()));
    return new QueueBuffer(this.context, stores, connection, spec);
  }

  private assignLogs(spec: AssignmentSpec, connection: AbortController): LogBuffer {
    const stores = this.tables.map(
      ({ logs, snapshots }) =>
        new LogPositions(this.context, spec, logs ?? wrongKindOfSource(), this.member(), snapshots),
    );
    return new LogBuffer(this.context, stores, connection, spec);
  }

  private adopt<Buffer extends SourceBuffer>(buffer: Buffer): Buffer {
    void this.buffer?.close('lost');
    this.buffer = buffer;
    if (this.isHalted) void buffer.close('lost');
    for (const [index, { writer }] of this.tables.entries()) writer.follow(buffer, buffer.stores[index]);
    this.context.status.resume('source');
    return buffer;
  }

  private member(): GroupMember {
    const { plan, runtime } = this.context;
    const { lastSeen } = this.tables[0].writer;
    return {
      server: lastSeen?.server.epoch ?? '',
      seenAt: lastSeen ? Math.min(runtime.clock.now(), lastSeen.at + SEEN_FOR_MS) : 0,
      startedAt: this.startedAt,
      tables: plan.mapping.table.name,
      serverSince: lastSeen?.server.since,
    };
  }
}

function wrongKindOfSource(): never {
  const message = 'a source sets positionColumnPrefix if it calls assign, and not if it calls open';
  throw new BridgeError('SOURCE_CONTRACT', message, { retry: false });
}
