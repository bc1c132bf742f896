import type { Position } from '../core/message.ts';
import { truncateProblemIn } from '../mapping/truncates.ts';
import type { QueueConsumer, QueueRecovery } from '../recovery/queue-recovery.ts';
import type { Changes } from '../table/batch.ts';
import { Rows } from '../table/rows.ts';
import type { PendingBatch } from './pending-batch.ts';
import type { PositionStore, StreamCursor } from './position-store.ts';
import type { Target } from './target.ts';

/** Where one table stands in one connection's messages. A message is settled once its rows are in the journal too. */
export class QueuePosition implements PositionStore {
  next: Position = 0;

  constructor(
    private readonly consumer: QueueConsumer,
    private readonly recovery: Pick<QueueRecovery, 'takeOver' | 'append'> &
      Partial<Pick<QueueRecovery, 'reportLoss'>>,
  ) {}

  takeOver({ table, mapping }: Target, signal: AbortSignal): Promise<string> {
    return this.recovery.takeOver(table, this.consumer, signal, mapping.columns);
  }

  cursors(): StreamCursor[] {
    return [{ name: this.consumer.name, next: this.next }];
  }

  beginScopeDelete(changes: Changes, signal: AbortSignal): Promise<void> {
    return this.recovery.append({ ...changes, adds: new Rows(changes.adds.headers) }, signal);
  }

  async settle({ ends, letters }: PendingBatch, changes: Changes, signal: AbortSignal): Promise<void> {
    const truncate = letters.find(truncateProblemIn);
    if (truncate) this.recovery.reportLoss?.(truncate.reason);
    await this.recovery.append(changes, signal);
    this.next = ends[0];
  }

  /** A blink table answers before its rows are applied, so it needs this for back pressure. */
  async checkpoint({ table }: Target): Promise<void> {
    if (table.header.kind === 'blink') await table.checkpoints.nextCycle();
  }
}
